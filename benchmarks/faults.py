"""Inputs that were once denoised wrongly, and the dim nuclei, against their right values."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

import napari_noise2vst as n2v
import scoring
from scoring import Image
from verdicts import Verdicts

LARGEST_ERRORS = {
    "few_photons": ("CYX", 0.5),
    "photomultiplier": ("YX", 0.5),
    "gain_changed": ("TYX", 0.35),
    "beads": ("YX", 1.02),
    "bayer": ("YX", 0.95),
    "structured_light": ("YX", 0.95),
    "bidirectional_scan": ("YX", 0.95),
    "registered": ("TYX", 0.7),
}


def load(data: Path, name: str) -> tuple[Image, Image]:
    with np.load(data / "faults" / f"{name}.npz") as file:
        return file["noisy"], file["truth"].astype(float)


def error(result: Image, noisy: Image, truth: Image) -> float:
    """In the worst plane, the result's RMS error over the noisy input's."""
    after, before = (np.mean((one - truth) ** 2, (-2, -1)) for one in (result, noisy))
    return float(np.sqrt(after / before).max())


def light_of_spots(result: Image, truth: Image) -> float:
    """The percent that is kept, in 13 x 13 pixels around each."""
    background = truth.min()
    peaks = (truth == ndimage.maximum_filter(truth, 9)) & (truth > (background + truth.max()) / 2)
    near = ndimage.maximum_filter(peaks, 13)
    return float(100 * (result - background)[near].sum() / (truth - background)[near].sum())


def dim_nuclei(pair: scoring.Pair, result: Image) -> float:
    """The percent of their contrast in the raw image that the dimmest third of the nuclei keep."""
    smooth = ndimage.gaussian_filter(pair.truth.astype(float), 1.5)
    labels, _ = ndimage.label(smooth > threshold_otsu(smooth))
    contrasts = []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        near = tuple(slice(max(0, side.start - 10), side.stop + 10) for side in box)
        inside = labels[near] == label
        distance = ndimage.distance_transform_edt(~inside)
        around = (distance > 3) & (distance <= 9) & (labels[near] == 0)
        if 100 <= inside.sum() <= 900 and around.any():
            images = (pair.truth[near], pair.noisy[near], result[near])
            contrasts.append([one[inside].mean() - one[around].mean() for one in images])
    _, raw, kept = np.mean(sorted(contrasts)[: len(contrasts) // 3], 0)
    return float(100 * kept / raw)


def main(data: Path, verdicts: Verdicts) -> None:
    found = {}
    for name, (axes, most) in LARGEST_ERRORS.items():
        noisy, truth = load(data, name)
        found[name] = n2v.denoise(noisy, axes=axes), noisy, truth
        verdicts.check(f"{name}, error", error(*found[name]), most=most)
    noisy, truth = load(data, "bleaching")
    found["bleaching"] = n2v.denoise(noisy, axes="TYX"), noisy, truth
    for name, offset, most in (
        ("few_photons", 0, 2),
        ("bleaching", 0, 2),
        ("photomultiplier", 100, 3),
    ):
        after, before = (one.mean((-2, -1), dtype=float) - offset for one in found[name][:2])
        verdicts.check(
            f"{name}, change of a plane's light, %",
            100 * np.abs(after / before - 1).max(),
            most=most,
        )
    result, _, truth = found["beads"]
    verdicts.check(
        "beads, change of the background", abs((result - truth)[truth < 1.01].mean()), most=0.1
    )
    for name, least in (("sharp_spots", 85), ("faint_spots", 80)):
        noisy, truth = load(data, name)
        verdicts.check(
            f"{name}, % of the light kept", light_of_spots(n2v.denoise(noisy), truth), least=least
        )
    masks, _ = load(data, "masks")
    verdicts.check("masks, pixels changed", np.sum(n2v.denoise(masks, axes="CYX") != masks), most=0)
    noisy, _ = load(data, "ten_channels_last")
    differing = np.sum(n2v.denoise(noisy) != n2v.denoise(noisy, axes="YXC"))
    verdicts.check("ten_channels_last, pixels that differ from axes='YXC'", differing, most=0)
    nuclei = scoring.load(data, "nuclei_migration16")
    verdicts.check(
        "contrast of the dimmest nuclei, % kept",
        dim_nuclei(nuclei, n2v.denoise(nuclei.noisy)),
        least=75,
    )


if __name__ == "__main__":
    checked = Verdicts()
    main(scoring.arguments(__doc__).data, checked)
    checked.exit()
