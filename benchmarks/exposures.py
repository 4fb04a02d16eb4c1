"""Scenes, patterns and detectors at 0.01 to 20,000 photons: is any result worse than raw?"""

import numpy as np
from scipy import ndimage

import napari_noise2vst as n2v
from napari_noise2vst.specimen import cells
from scoring import Image
from verdicts import Verdicts, heading, row

Case = tuple[str, str, str, float, int]
SIDE = 160
Y, X = np.indices((SIDE, SIDE))


def points(random: np.random.Generator, share: float, width: float) -> Image:
    return ndimage.gaussian_filter(1.0 * (random.random((SIDE, SIDE)) < share), width)


def undersampled(random: np.random.Generator) -> Image:
    """Grainy cells through a weak lens."""
    by = random.choice([2, 4])
    field = cells(2 * SIDE, seed=random.integers(99))[0].sum(0)
    field *= np.exp(ndimage.gaussian_filter(random.normal(size=field.shape), 1))
    small = field.reshape(-1, by, 2 * SIDE // by, by).mean((1, 3))
    return 0.01 + np.pad(small, (0, SIDE - len(small)), "symmetric")


SCENES = {
    "cells": lambda random: cells(SIDE, seed=random.integers(99))[0].sum(0),
    "blobs": lambda random: (
        ndimage.gaussian_filter(1.0 * (points(random, 0.5, 3) > 0.5), 1.2) + 0.05
    ),
    "beads": lambda random: points(random, 0.002, 1.5) + 1e-5,
    "sharp spots": lambda random: points(random, 0.004, 0.5) + 0.01,
    "undersampled cells": undersampled,
    "dense spots": lambda random: (
        points(random, 10 ** random.uniform(-1.5, -0.4), random.uniform(0.55, 1)) + 0.02
    ),
    "flat": lambda random: np.ones((SIDE, SIDE)),
}
PATTERNS = {
    "none": lambda scene, random: scene,
    "stripes": lambda scene, random: (
        scene * (1 + 0.8 * np.cos(random.uniform(0.3, 2) * Y + random.uniform(1, 2.2) * X))
    ),
    "mosaic": lambda scene, random: scene * np.array([[0.45, 1], [1, 0.25]])[Y % 2, X % 2],
    "offset lines": lambda scene, random: np.where(Y % 2, np.roll(scene, 1, 1), scene),
}
DETECTORS = {
    "counter": lambda counts, random: counts,
    "camera": lambda counts, random: np.rint(2 * counts + random.normal(0, 3, counts.shape)) / 2,
    "analogue": lambda counts, random: (
        random.gamma(counts * 3.0) / 3 + random.normal(0, 0.02, counts.shape)
    ),
}


def exposure(
    scene: str, pattern: str, detector: str, photons: float, seed: int = 0
) -> tuple[Image, Image, int]:
    """The noisy image, its truth, and the detector's offset."""
    random = np.random.default_rng(seed)
    truth = PATTERNS[pattern](SCENES[scene](random), random)
    truth *= photons / np.quantile(truth, 0.999)
    offset = 0 if detector == "counter" else 100
    return offset + DETECTORS[detector](random.poisson(truth), random), offset + truth, offset


def cases(count: int, seed: int = 0) -> list[Case]:
    random = np.random.default_rng(seed)
    kinds = zip(
        *(random.choice(list(one), count).tolist() for one in (SCENES, PATTERNS, DETECTORS)),
        strict=True,
    )
    return [(*kind, 10 ** random.uniform(-2, 4.3), number) for number, kind in enumerate(kinds)]


def judged(case: Case) -> tuple[float, bool]:
    """The result's error over the raw image's, and whether its light is within 2%."""
    noisy, truth, offset = exposure(*case)
    result, noise = n2v.denoise(noisy), np.sqrt(np.mean((noisy - truth) ** 2))
    moved = abs(result.mean(dtype=float) - noisy.mean())
    return np.sqrt(np.mean((result - truth) ** 2)) / noise, moved <= 0.02 * abs(
        noisy.mean() - offset
    ) + 0.002 * noise


if __name__ == "__main__":
    verdicts, drawn = Verdicts(), cases(1000)
    errors, kept = np.array(list(map(judged, drawn))).T
    heading("Scene", "Cases", "Over 2% worse than raw", "Largest error, raw = 1", "Light moved")
    for scene in SCENES:
        chosen = np.array([case[0] == scene for case in drawn])
        worse, moved = np.sum(errors[chosen] > 1.02), np.sum(kept[chosen] == 0)
        row(scene, chosen.sum(), worse, f"{errors[chosen].max():.2f}", moved)
    for case, error in zip(drawn, errors, strict=True):
        if error > 1.02:
            print(f"{error:.3f}", case)
    verdicts.check("cases over 2% worse than raw", np.sum(errors > 1.02), most=3)
    verdicts.check("the largest error", errors.max(), most=1.2)
    verdicts.check("cases that move the light", np.sum(kept == 0), most=0)
    verdicts.exit()
