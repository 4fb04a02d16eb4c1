"""What awkward values cost on real images, and the fit against a transform that knows the truth."""

from pathlib import Path

import numpy as np
import torch

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.support.progress import finish
from verdicts import Verdicts

IMAGES = ("Confocal_FISH_1", "Confocal_BPAE_R_1", "TwoPhoton_MICE_1", "WideField_BPAE_G_1")
PEAK_PHOTONS = 30


def awkward(data: Path, verdicts: Verdicts) -> None:
    random = np.random.default_rng(0)
    hot = random.random((512, 512)) < 2e-4
    hole = random.random((512, 512)) < 0.005
    hole[200:280, 150:300] = True
    border = np.pad(np.zeros((450, 440), bool), ((20, 42), (60, 12)), constant_values=True)
    nowhere = np.zeros_like(hot)
    losses: dict[str, list[float]] = {}
    for name in IMAGES:
        pair = scoring.load(data, name)
        image = pair.noisy.astype(np.uint16)
        plain = n2v.denoise(image)
        for case, (result, spoiled) in {
            "hot pixels": (n2v.denoise(np.where(hot, 65535, image)), hot),
            "offset of 32768": (n2v.denoise(image + 32768) - 32768, nowhere),
            "gain of 0.001": (n2v.denoise(np.float32(0.001) * image) * 1000, nowhere),
            "NaN mask": (n2v.denoise(np.where(hole, np.nan, image)), hole),
            "zero border": (n2v.denoise(np.where(border, 0, image)), border),
        }.items():
            losses.setdefault(case, []).append(
                pair.score(plain, ~spoiled) - pair.score(result, ~spoiled)
            )
    for case, figures in losses.items():
        verdicts.check(f"{case}, worst loss in dB", max(figures), most=0.15)


def anscombe(counts: scoring.Image) -> scoring.Image:
    """The built-in network between Anscombe's transform and its unbiased inverse."""
    stabilised = torch.from_numpy(scoring.anscombe(counts)).float()[None]
    denoiser = finish(load_denoiser("builtin", "cpu"))
    result = denoiser(stabilised, Correlation(), torch.stack(stabilised.aminmax()))
    return scoring.from_anscombe(result[0].numpy())


def poisson(data: Path, verdicts: Verdicts, recipes: list[str]) -> None:
    random = np.random.default_rng(0)
    scores: dict[str, list[float]] = {}
    for path in sorted((data / "set12").glob("*.png")):
        light = scoring.read_png(path) / 255 * PEAK_PHOTONS
        counts = random.poisson(light)
        results = {recipe: n2v.denoise(counts, recipe=recipe) for recipe in recipes}
        for method, result in {"known": anscombe(counts), **results}.items():
            scores.setdefault(method, []).append(scoring.psnr(result, light, PEAK_PHOTONS))
    for recipe in recipes:
        verdicts.check(
            f"Set12 with Poisson noise, {recipe} recipe",
            np.mean(scores[recipe]),
            least=np.mean(scores["known"]) - 0.1,
        )


if __name__ == "__main__":
    options = scoring.arguments(__doc__, paper="also run the paper's recipe, which takes minutes")
    verdicts = Verdicts()
    awkward(options.data, verdicts)
    poisson(options.data, verdicts, ["fast", "paper"] if options.paper else ["fast"])
    verdicts.exit()
