"""PSNR, SSIM and mean intensity on real images, one at a time under defaults."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
from skimage.metrics import structural_similarity

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.vst import fast
from verdicts import Verdicts, heading, row

FOUR_CAPTURES = {"Confocal_FISH": 32.88, "Confocal_MICE": 38.27}
# What version 0.2.0 scored, which gave no light back.
NOISIEST = {"w2s_001_0": 30.58, "w2s_001_1": 30.03, "w2s_001_2": 34.07, "nuclei_migration16": 39.73}


def closed_form_alone(pair: scoring.Pair) -> float:
    with patch.object(fast, "MOST_ROUNDS", 0):
        return pair.score(n2v.denoise(pair.noisy))


def defaults(data: Path, verdicts: Verdicts) -> None:
    reference = scoring.reference(data)
    fmd = sorted(path.stem for path in (data / "fmd" / "raw").glob("*.png"))
    scores, similarity, drift, concerned = {}, {}, {}, []
    for name in dict.fromkeys([*reference, *fmd]):
        pair = scoring.load(data, name)
        result = n2v.denoise(pair.noisy, vst := n2v.fit(pair.noisy))
        scores[name] = pair.score(result)
        drift[name] = 100 * abs(result.mean(dtype=float) / pair.noisy.mean() - 1)
        if pair.is_fmd:
            concerned += [name] * bool(n2v.report(pair.noisy, result, vst)[0].concerns)
            similarity[name] = structural_similarity(
                result.clip(0, 255), pair.truth, data_range=255
            )

    def mean(figures: dict[str, float], names: list[str]) -> float:
        return float(np.mean([figures[name] for name in names]))

    heading("Image", "Raw", "Ours", "Closed form alone", "Authors' code", "Best blur")
    for name, given in reference.items():
        figures = (
            given["noisy"],
            scores[name],
            closed_form_alone(scoring.load(data, name)),
            given["authors_code"],
            given["best_gaussian"],
        )
        row(name, *(f"{figure:.2f}" for figure in figures))
    heading("Microscope", "Images", "PSNR", "SSIM")
    for microscope in ("Confocal", "TwoPhoton", "WideField", ""):
        names = [name for name in fmd if name.startswith(microscope)]
        row(
            f"{microscope or 'All'}",
            f"{len(names)}",
            f"{mean(scores, names):.2f}",
            f"{mean(similarity, names):.3f}",
        )

    widefield = [name for name in reference if name.startswith("WideField")]
    scanned = [name for name in reference if name.startswith(("Confocal", "TwoPhoton"))]
    verdicts.check("nine confocal and two-photon", mean(scores, scanned), least=35.0)
    verdicts.check("three widefield", mean(scores, widefield), least=34.6)
    for kind, target in FOUR_CAPTURES.items():
        verdicts.check(
            f"{kind}, 4 captures", mean(scores, [f"{kind}_{n}" for n in "1234"]), least=target
        )
    for name, before in NOISIEST.items():
        verdicts.check(name, scores[name], least=before - 0.7)
    verdicts.check(f"FMD images that raise a concern {concerned}", len(concerned), most=0)
    verdicts.check("largest change in mean intensity, %", max(drift.values()), most=0.5)


def published(data: Path, verdicts: Verdicts, recipes: list[str]) -> None:
    fish = scoring.load(data, "Confocal_FISH_1")
    for recipe in recipes:
        score = fish.score(n2v.denoise(fish.noisy, recipe=recipe, denoiser="ffdnet"))
        least, most = (32.65, 32.85) if recipe == "paper" else (32.55, np.inf)
        verdicts.check(f"{fish.name}, {recipe} recipe, ffdnet", score, least=least, most=most)
    pairs = [scoring.load(data, f"WideField_BPAE_{colour}_1") for colour in "BGR"]
    scores = [pair.score(n2v.denoise(pair.noisy, denoiser="ffdnet")) for pair in pairs]
    print(f"       three widefield, ffdnet: {np.mean(scores):.2f}")


if __name__ == "__main__":
    options = scoring.arguments(__doc__, paper="also run the paper's recipe, which takes minutes")
    verdicts = Verdicts()
    defaults(options.data, verdicts)
    published(options.data, verdicts, ["fast", "paper"] if options.paper else ["fast"])
    verdicts.exit()
