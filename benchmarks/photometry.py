"""Can intensities be measured after denoising? On simulated scenes whose truth is known."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.optimize import least_squares

import napari_noise2vst as n2v
from napari_noise2vst.specimen import cells
from verdicts import heading, row

Floats = NDArray[np.float64]
READ_NOISE, BACKGROUND = 1.0, 10.0
DEVIATION = np.sqrt(BACKGROUND + READ_NOISE**2)
PITCH, HALF_WINDOW = 32, 6


def exposed(photons: Floats) -> Floats:
    random = np.random.default_rng(0)
    return random.poisson(photons) + random.normal(0, READ_NOISE, photons.shape)


def _denoised_as_one_image(tiles: Floats) -> Floats:
    count, side = round(len(tiles) ** 0.5), tiles.shape[1]
    mosaic = tiles.reshape(count, count, side, side).swapaxes(1, 2).reshape(count * side, -1)
    result = n2v.denoise(exposed(mosaic))
    return result.reshape(count, side, count, side).swapaxes(1, 2).reshape(tiles.shape)


def _offsets(count: int, side: int, spread: float) -> Floats:
    """Each tile's pixels, as Y and X from a point near its middle."""
    grid = np.indices((side, side)) - side // 2
    return grid[:, None] + np.random.default_rng(1).uniform(-spread, spread, (2, count**2, 1, 1))


def _spot(height: float, width: float, y: Floats, x: Floats) -> Floats:
    return height * np.exp(-(y**2 + x**2) / (2 * width**2))


def spots(width: float, height: float, count: int = 24) -> tuple[float, float]:
    """The percent of their light and of their width that spots keep; `height` is in deviations."""
    y, x = _offsets(count, PITCH, 4)
    truth = _spot(height * DEVIATION, width, y, x)
    near = np.maximum(abs(y), abs(x)) < HALF_WINDOW + 0.5
    found = (_denoised_as_one_image(BACKGROUND + truth) - BACKGROUND)[near]
    fitted = least_squares(lambda p: _spot(*p, y[near], x[near]) - found, (found.max() / 2, width))
    return 100 * found.sum() / truth[near].sum(), 100 * abs(fitted.x[1]) / width


def cell_contrast(area: float, height: float, count: int = 10) -> float:
    """The percent that round cells keep of their mean above a ring 3 to 9 pixels outside them."""
    radius = (area / np.pi) ** 0.5
    beyond = np.hypot(*_offsets(count, 2 * round(radius) + 36, 6)) - radius
    truth = BACKGROUND + gaussian_filter(height * DEVIATION * (beyond < 0), (0, 1, 1))
    kept, true = (
        one[beyond < 0].mean() - one[(beyond > 3) & (beyond <= 9)].mean()
        for one in (_denoised_as_one_image(truth), truth)
    )
    return 100 * kept / true


def calibration(errors: Floats, sigma: Floats, raw_noise: Floats) -> tuple[float, float]:
    """The percent of errors within twice `sigma`, and the log likelihood that it gains per pixel
    over the best fixed multiple of the raw noise."""
    fixed = raw_noise * np.sqrt(np.mean((errors / raw_noise) ** 2))
    ours, theirs = (np.mean(np.log(one) + (errors / one) ** 2 / 2) for one in (sigma, fixed))
    return 100 * np.mean(np.abs(errors) < 2 * sigma), theirs - ours


def bands() -> None:
    heading("Photons", "Bias, %", "Bias, noise deviations")
    truth = 0.5 + 60 * np.stack([cells(512, seed=seed)[0] for seed in range(2)])
    result = n2v.denoise(exposed(truth), axes="PCYX")
    for low, high in itertools.pairwise((0.5, 1, 4, 16, 64, 128)):
        band = (truth >= low) & (truth < high)
        level, bias = truth[band].mean(), (result - truth)[band].mean()
        row(
            f"{low:g} to {high:g}",
            f"{100 * bias / level:+.1f}",
            f"{bias / np.sqrt(level + READ_NOISE**2):+.2f}",
        )


def flat_fields() -> None:
    heading("Photons", "Noise left, %", "Highest bump, noise deviations")
    for photons in (0.5, 5, 5000):
        noisy = exposed(np.full((512, 512), photons))
        left = (n2v.denoise(noisy) - photons) / noisy.std()
        row(f"{photons:g}", f"{100 * left.std():.1f}", f"{left.max():.2f}")


if __name__ == "__main__":
    heights = (1, 2, 3, 5, 8, 30)
    heading("Spot's width", *(f"Peak of {height}" for height in heights))
    for width in (0.5, 0.8, 1.3, 2):
        row(f"{width:g}", *("{:.0f} ({:.0f})".format(*spots(width, height)) for height in heights))
    heights = (0.25, 0.5, 1, 2, 4)
    heading("Cell's area", *(f"Contrast of {height}" for height in heights))
    for area in (100, 300, 1000):
        row(area, *(f"{cell_contrast(area, height):.0f}" for height in heights))
    bands()
    flat_fields()
