"""Can intensities be measured after denoising? On simulated scenes whose truth is known."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

import napari_noise2vst as n2v
from napari_noise2vst.specimen import cells
from verdicts import heading, row

Floats = NDArray[np.float64]
READ_NOISE, SPOT_WIDTH, BACKGROUND = 1.0, 1.3, 10.0
PITCH, HALF_WINDOW = 32, 6
random = np.random.default_rng(0)


def exposed(photons: Floats) -> Floats:
    return random.poisson(photons) + random.normal(0, READ_NOISE, photons.shape)


def bands() -> None:
    heading("Photons", "Bias, %", "Bias, noise deviations")
    truth = 0.5 + 60 * np.stack([cells(512, seed=seed)[0] for seed in range(2)])
    result = n2v.denoise(exposed(truth), axes="TCYX")
    for low, high in itertools.pairwise((0.5, 1, 2, 4, 8, 16, 32, 64, 128)):
        band = (truth >= low) & (truth < high)
        level, bias = truth[band].mean(), (result - truth)[band].mean()
        row(
            f"{low:g} to {high:g}",
            f"{100 * bias / level:+.1f}",
            f"{bias / np.sqrt(level + READ_NOISE**2):+.2f}",
        )


def _spot(height: float, width: float, y: Floats, x: Floats) -> Floats:
    return height * np.exp(-(y**2 + x**2) / (2 * width**2))


def _measure(windows: Floats, y: Floats, x: Floats) -> tuple[float, float]:
    """The spots' mean light above the background, and the width of one Gaussian fitted to all."""
    above = windows - BACKGROUND
    fitted = least_squares(
        lambda p: (_spot(*p, y, x) - above).ravel(), (above.max() / 2, SPOT_WIDTH)
    )
    return above.sum((1, 2)).mean(), abs(fitted.x[1])


def spots() -> None:
    heading("Peak over noise", "Integrated intensity, %", "Width, %")
    deviation, count = np.sqrt(BACKGROUND + READ_NOISE**2), 24
    for ratio in (1, 2, 3, 5, 10, 30):
        grid = np.indices((PITCH, PITCH)) - PITCH // 2
        y, x = grid[:, None] + random.uniform(-0.5, 0.5, (2, count**2, 1, 1))
        truth = BACKGROUND + _spot(ratio * deviation, SPOT_WIDTH, y, x)
        mosaic = truth.reshape(count, count, PITCH, PITCH).swapaxes(1, 2).reshape(count * PITCH, -1)
        result = n2v.denoise(exposed(mosaic)).reshape(count, PITCH, count, PITCH).swapaxes(1, 2)
        near = (slice(None), *[slice(PITCH // 2 - HALF_WINDOW, PITCH // 2 + HALF_WINDOW + 1)] * 2)
        found, true = (
            _measure(one.reshape(truth.shape)[near], y[near], x[near]) for one in (result, truth)
        )
        row(
            f"{ratio}",
            f"{100 * (found[0] / true[0] - 1):+.0f}",
            f"{100 * (found[1] / true[1] - 1):+.0f}",
        )


def flat_fields() -> None:
    heading(
        "Photons",
        "Noise left, %",
        "Highest bump, noise deviations",
        "Grid pattern, noise deviations",
    )
    for photons in (0.5, 5, 50, 5000):
        noisy = exposed(np.full((512, 512), photons))
        left = (n2v.denoise(noisy) - photons) / noisy.std()
        grid = left.reshape(64, 8, 64, 8).mean((0, 2)).std()
        row(f"{photons:g}", f"{100 * left.std():.1f}", f"{left.max():.2f}", f"{grid:.4f}")


if __name__ == "__main__":
    bands()
    spots()
    flat_fields()
