"""The estimated noise against the true one, by what each gains in the result."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

import napari_noise2vst as n2v
import scoring
from exposures import SCENES
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.noise.estimate import estimate_noise
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.specimen import cells
from napari_noise2vst.support.progress import finish
from napari_noise2vst.vst.refinement import Refinement
from scoring import Image, psnr
from verdicts import Verdicts, heading, row

READ_NOISE = 1.5
GENERATED = {  # A scene, its photons, and the blur that the detector adds.
    "dim cells": ("cells", 5, 0),
    "blurred cells": ("cells", 30, 0.7),
    "bright undersampled cells": ("undersampled cells", 3000, 0),
    "sharp spots": ("sharp spots", 300, 0),
    "dense spots": ("dense spots", 1000, 0),
}
REAL = ("Confocal_FISH_1", "TwoPhoton_MICE_1", "WideField_BPAE_G_1", "WideField_BPAE_R_1")
_Y, _X = np.indices((256, 256))
UNEVEN: dict[str, Callable[[], tuple[Image | float, Image | float]]] = {  # A haze, and a factor.
    "subtracted background": lambda: (200 * np.exp(-(np.hypot(_Y - 60, _X - 200) ** 2) / 9e3), 1.0),
    "flat-fielded": lambda: (0.0, np.exp(-(np.hypot(_Y - 128, _X - 128) ** 2) / 1.5e4)),
    "stitched": lambda: (0.0, np.where((_Y < 110) ^ (_X < 150), 1, 0.2)),
}


def with_the_true_noise(noisy: Image, truth: Image) -> Image:
    """Denoised under the model that the difference from `truth` shows."""
    noise, order = (noisy - truth).astype(float), np.argsort(truth, axis=None)
    slope, base = np.polyfit(
        truth.ravel(), noise.ravel() ** 2, 1, w=1 / (truth - truth.min() + noise.std()).ravel()
    )
    levels = truth.ravel()[order[[0, -1]]] + [0, 1e-6]
    variances = (slope * levels + base).clip(0.01 * noise.var())
    unit = noise / np.sqrt(np.interp(truth, levels, variances))
    y, x = (
        tuple(float(np.mean(unit * np.roll(unit, lag, axis)) / unit.var()) for lag in (1, 2))
        for axis in (0, 1)
    )
    estimate = estimate_noise(noisy[None])
    model = n2v.NoiseModel(levels, variances, slope, Correlation(y, x))
    refinement = Refinement(
        replace(estimate, model=model), finish(load_denoiser("builtin", "cpu")), 0
    )
    job = Job(Stack.of(noisy), Settings())
    job.transforms[0] = replace(refinement.start, bias=refinement.bias(refinement.score()))
    (produced,) = job.produce()
    return produced.piece.pixels


def _behind(noisy: Image, truth: Image) -> float:
    return psnr(with_the_true_noise(noisy, truth), truth, 1) - psnr(n2v.denoise(noisy), truth, 1)


def behind_the_true_noise(
    scene: str, photons: float, blur: float, seeds: Iterable[int]
) -> list[float]:
    """In dB, for each draw of the noise."""
    light = SCENES[scene](np.random.default_rng(0))
    light, found = light * photons / np.quantile(light, 0.999), []
    for random in map(np.random.default_rng, seeds):
        noisy = random.poisson(light) + random.normal(0, READ_NOISE, light.shape)
        found.append(_behind(*(ndimage.gaussian_filter(one, blur) for one in (noisy, light))))
    return found


def behind_in_crops(noisy: Image, clean: Image, side: int) -> list[float]:
    truth = np.polyval(np.polyfit(clean.ravel(), noisy.ravel(), 1), clean)
    corners = np.random.default_rng(0).integers(0, len(noisy) - side + 1, (10, 2))
    return [
        _behind(noisy[at], truth[at])
        for at in (np.s_[y : y + side, x : x + side] for y, x in corners)
    ]


def behind_knowing_the_field(kind: str, seed: int) -> float:
    """In dB, behind denoising before the background is subtracted or the field is evened out."""
    random, (haze, factor) = np.random.default_rng(seed), UNEVEN[kind]()
    truth = 3 + 40 * cells(256, seed=seed)[0].sum(0)
    counts = random.poisson(truth * factor + haze) + random.normal(0, 1, truth.shape)
    first, last = (n2v.denoise(counts) - haze) / factor, n2v.denoise((counts - haze) / factor)
    return psnr(first, truth, 1) - psnr(last, truth, 1)


def main(data: Path, verdicts: Verdicts) -> None:
    found = {name: behind_the_true_noise(*case, range(10)) for name, case in GENERATED.items()}
    for pair in (scoring.load(data, name) for name in REAL):
        found[pair.name] = behind_in_crops(pair.noisy, pair.truth, 384)
    pulses = (data / "pairs" / f"mitochondria_confocal_{kind}.png" for kind in ("noisy", "gt"))
    found["mitochondria_confocal"] = behind_in_crops(*map(scoring.read_png, pulses), 512)
    heading("Image", "dB behind the true noise, mean of ten", "The worst")
    for name, behind in found.items():
        row(name, f"{np.mean(behind):z.2f}", f"{max(behind):z.2f}")
    verdicts.check("dB behind the true noise, at worst", max(map(max, found.values())), most=0.5)
    for kind in UNEVEN:
        behind = np.mean([behind_knowing_the_field(kind, seed) for seed in range(5)])
        verdicts.check(f"{kind}, dB behind denoising first", behind, most=1)


if __name__ == "__main__":
    checked = Verdicts()
    main(scoring.arguments(__doc__).data, checked)
    checked.exit()
