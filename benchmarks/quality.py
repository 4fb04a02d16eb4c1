"""PSNR, SSIM and mean intensity on real images, one at a time under defaults."""

from pathlib import Path

import numpy as np
from skimage.metrics import structural_similarity

import napari_noise2vst as n2v
import scoring
from verdicts import Verdicts, heading, row

FOUR_CAPTURES = {"Confocal_FISH": 32.88, "Confocal_MICE": 38.27, "TwoPhoton_MICE": 34.46}


def defaults(data: Path, verdicts: Verdicts) -> None:
    reference = scoring.reference(data)
    fmd = sorted(path.stem for path in (data / "fmd" / "raw").glob("*.png"))
    scores, similarity, drift = {}, {}, {}
    for name in dict.fromkeys([*reference, *fmd]):
        pair = scoring.load(data, name)
        result = n2v.denoise(pair.noisy)
        scores[name] = pair.score(result)
        drift[name] = 100 * abs(result.mean(dtype=float) / pair.noisy.mean() - 1)
        if pair.is_fmd:
            similarity[name] = structural_similarity(
                result.clip(0, 255), pair.truth, data_range=255
            )

    def mean(figures: dict[str, float], names: list[str]) -> float:
        return float(np.mean([figures[name] for name in names]))

    heading("Image", "Raw", "Ours", "Authors' code", "Best blur")
    for name, given in reference.items():
        figures = (given["noisy"], scores[name], given["authors_code"], given["best_gaussian"])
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

    authors = {name: given["authors_code"] for name, given in reference.items()}
    widefield = [name for name in reference if name.startswith("WideField")]
    scanned = [name for name in reference if name.startswith(("Confocal", "TwoPhoton"))]
    others = [name for name in reference if name not in widefield]
    verdicts.check(
        "nine confocal and two-photon", mean(scores, scanned), least=mean(authors, scanned) - 0.25
    )
    verdicts.check("three widefield", mean(scores, widefield), least=34.5)
    for kind, target in FOUR_CAPTURES.items():
        verdicts.check(
            f"{kind}, 4 captures", mean(scores, [f"{kind}_{n}" for n in "1234"]), least=target
        )
    verdicts.check(
        "the 13 rows that are not widefield", mean(scores, others), least=mean(authors, others)
    )
    margins = {
        name: scores[name] - max(authors[name], given["best_gaussian"])
        for name, given in reference.items()
    }
    worst = min(margins, key=margins.__getitem__)
    verdicts.check(f"worst row ({worst}) against the better reference", margins[worst], least=-0.3)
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
