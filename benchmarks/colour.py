"""RGB images and raw mosaics: photographs under photon noise, and one from a phone."""

from pathlib import Path

import numpy as np
import torch

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.noise.mosaics import PHASES
from napari_noise2vst.support.progress import finish
from scoring import Image
from verdicts import Verdicts

PHOTONS = 30  # For white.


def kodak(data: Path) -> list[tuple[Image, Image]]:
    """Each picture's counts, and their expectation."""
    pairs = []
    for path in sorted((data / "colour").glob("kodim*.png")):
        light = scoring.read_png(path) / 255 * PHOTONS
        pairs.append((np.random.default_rng(int(path.stem[-2:])).poisson(light), light))
    return pairs


def score(result: Image, light: Image) -> float:
    return scoring.psnr(result.clip(0, PHOTONS), light, PHOTONS)


def knowing_the_noise(counts: Image) -> Image:
    """The colour FFDNet between Anscombe's transform and its unbiased inverse."""
    stabilised = torch.from_numpy(scoring.anscombe(counts)).float().permute(2, 0, 1)
    denoiser = finish(load_denoiser("ffdnet", "cpu", is_rgb=True))
    result = denoiser(stabilised, Correlation(), torch.stack(stabilised.aminmax()))
    return scoring.from_anscombe(result.permute(1, 2, 0).numpy())


def as_mosaic(rgb: Image) -> Image:
    y, x = np.indices(rgb.shape[:2])
    return rgb[y, x, y % 2 + x % 2]


def phases_apart(mosaic: Image) -> Image:
    result = np.empty(mosaic.shape)
    for phase in PHASES:
        result[phase] = n2v.denoise(mosaic[phase])
    return result


def photographs(data: Path, verdicts: Verdicts) -> None:
    pairs = kodak(data)
    apart, together = (
        np.mean([score(n2v.denoise(counts, axes=axes), light) for counts, light in pairs])
        for axes in ("YXC", "YXS")
    )
    verdicts.check(f"Kodak (as three channels, {apart:.2f})", together, least=30.2)
    mosaics = [(as_mosaic(counts), as_mosaic(light)) for counts, light in pairs]
    apart, together = (
        np.mean([score(method(counts), light) for counts, light in mosaics])
        for method in (phases_apart, n2v.denoise)
    )
    verdicts.check(
        f"as mosaics, dB over the phases apart ({apart:.2f})", together - apart, least=0.5
    )


def phone(data: Path, verdicts: Verdicts) -> None:
    noisy, truth = (
        scoring.read_png(data / "colour" / f"sidd_{kind}.png") for kind in ("noisy", "gt")
    )
    found = scoring.psnr(n2v.denoise(noisy, axes="YXS").clip(0, 255), truth, 255)
    print(f"       SIDD's raw mean lies {truth.mean() - noisy.mean():.1f} below its truth's")
    verdicts.check(f"SIDD (raw, {scoring.psnr(noisy, truth, 255):.2f})", found, least=27)


def published(pairs: list[tuple[Image, Image]], recipe: str, verdicts: Verdicts) -> None:
    known = np.mean([score(knowing_the_noise(counts), light) for counts, light in pairs])
    ours = np.mean(
        [
            score(n2v.denoise(counts, axes="YXS", denoiser="ffdnet", recipe=recipe), light)
            for counts, light in pairs
        ]
    )
    verdicts.check(
        f"ffdnet, {recipe} recipe, dB behind the known transform ({known:.2f})",
        known - ours,
        most=0.1,
    )


if __name__ == "__main__":
    options = scoring.arguments(__doc__, paper="also run the paper's recipe, which takes minutes")
    checked = Verdicts()
    photographs(options.data, checked)
    phone(options.data, checked)
    published(kodak(options.data), "fast", checked)
    if options.paper:
        published(kodak(options.data)[:1], "paper", checked)
    checked.exit()
