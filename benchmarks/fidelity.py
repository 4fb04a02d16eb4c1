"""Whether what is plain in the raw data is in the result, at its full size.

Each effect is planted many times, at the size that its measurement on the raw data gives the wanted
z, and is then measured in the same way on the result.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

import napari_noise2vst as n2v
from napari_noise2vst.specimen import cells
from scoring import Image
from verdicts import Verdicts, heading, row

PHOTONS, READ_NOISE = (2, 20, 200), 1.0
Random = np.random.Generator


@dataclass(frozen=True)
class Planted:
    """(frames, side, side) parts of one tile. They are relative to the ground's brightness."""

    effect: Image
    weights: Image  # Of the measurement, which is linear.
    ground: Image | float = 1.0


def _offsets(random: Random, side: int, spread: float = 3) -> Image:
    return np.indices((side, side)) - side / 2 + random.uniform(-spread, spread, (2, 1, 1))


def _over_its_ground(shape: Image, window: Image) -> Image:
    """The weights that fit a shape's height, and a flat ground, by least squares."""
    return (shape - shape[window].mean()) * window


def spot(width: float, is_in_a_nucleus: bool, random: Random) -> Planted:
    far = np.hypot(*_offsets(random, 48 if is_in_a_nucleus else 32))[None]
    shape = np.exp(-0.5 * (far / width) ** 2)
    nucleus = 0.2 + 0.8 / (1 + np.exp(np.hypot(*_offsets(random, 48)) - 19))
    return Planted(
        shape, _over_its_ground(shape, far < 4 + 2 * width), nucleus if is_in_a_nucleus else 1
    )


def _disc(random: Random, area: float) -> tuple[Image, Image]:
    """A round cell, and the weights of its mean less that of a ring around it."""
    radius = (area / np.pi) ** 0.5
    beyond = np.hypot(*_offsets(random, 2 * round(radius) + 30))[None] - radius
    inside, ring = beyond < 0, (beyond > 3) & (beyond <= 9)
    return 1 / (1 + np.exp(2 * beyond)), inside / inside.sum() - ring / ring.sum()


def cell(area: float, random: Random) -> Planted:
    return Planted(*_disc(random, area))


def filament(random: Random) -> Planted:
    (y, x), angle = _offsets(random, 48), random.uniform(0, np.pi)
    along, across = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
    shape = np.exp(-0.5 * (across / 1.3) ** 2 - (along / 12) ** 8)[None]
    return Planted(shape, _over_its_ground(shape, (abs(across) < 6) & (abs(along) < 12)[None]))


def step(frames: int, lasts: int, random: Random) -> Planted:
    """A bright spot steps aside by a fraction of a pixel, and comes back."""
    (y, x), start = _offsets(random, 24), random.integers(3, frames - lasts - 2)
    shape, is_aside = np.exp(-(y**2 + x**2) / 3.4), np.arange(frames)[:, None, None] - start
    course = 1.0 * ((is_aside >= 0) & (is_aside < lasts))
    return Planted(course * shape * x, (course - course.mean()) * shape * x, 1 + 12 * shape)


def transient(frames: int, decay: float, sign: int, area: int, random: Random) -> Planted:
    """A cell that fires; with a negative `sign`, a part of one that is bleached and recovers."""
    (shape, inside), start = _disc(random, area), random.integers(4, frames // 2)
    age = np.arange(frames)[:, None, None] - start
    course = sign * (age >= 0) * np.exp(-age.clip(0) / decay)
    return Planted(course * shape, (course - course.mean()) * (inside > 0), 1 + shape * (sign > 0))


EFFECTS: dict[str, Callable[[Random], Planted]] = {
    **{
        f"Height of a spot, width {width}": partial(spot, width, False) for width in (0.7, 1.3, 2.5)
    },
    "The same in a nucleus, width 1.3": partial(spot, 1.3, True),
    "Height of a filament, 24 pixels long": filament,
    **{f"Contrast of a cell of {area:,} pixels": partial(cell, area) for area in (100, 300, 1000)},
    **{
        f"Position, for {lasts} of {frames} frames": partial(step, frames, lasts)
        for frames, lasts in ((24, 1), (24, 6), (64, 3))
    },
    **{
        f"{name} of {area} pixels, decay of {decay} in {frames} frames": partial(
            transient, frames, decay, sign, area
        )
        for name, sign, area, frames, decay in (
            ("Calcium event", 1, 100, 24, 1),
            ("Calcium event", 1, 100, 24, 4),
            ("Calcium event", 1, 100, 64, 8),
            ("FRAP", -1, 100, 24, 6),
            ("FRAP", -1, 500, 24, 3),
            ("FRAP", -1, 100, 64, 5),
            ("FRAP", -1, 100, 120, 10),
        )
    },
}


def _exposed(light: Image, random: Random) -> Image:
    return random.poisson(light.clip(0)) + random.normal(0, READ_NOISE, light.shape)


def kept(name: str, photons: float, z: float = 6, seed: int = 0) -> tuple[float, float]:
    """The percent of an effect's raw size that the result has, and its error over the raw one."""
    random = np.random.default_rng(seed)
    frames, side, _ = EFFECTS[name](random).effect.shape
    count = 12 if frames == 1 else 7
    tiles = [EFFECTS[name](random) for _ in range(count**2)]
    effect, weights, ground = (
        np.array([np.broadcast_to(getattr(one, part), one.effect.shape) for one in tiles])
        for part in ("effect", "weights", "ground")
    )

    def measured(images: Image) -> Image:
        return (images * weights).sum((1, 2, 3), keepdims=True)

    light = ground = photons * ground
    for _ in range(5):  # An effect brings noise of its own.
        error = np.sqrt(measured(weights * (light + READ_NOISE**2)))
        light = ground + effect * z * error / measured(effect)
    noisy = _exposed(light, random)
    field = noisy.reshape(count, count, frames, side, side).transpose(2, 0, 3, 1, 4)
    result = n2v.denoise(field.reshape(frames, count * side, -1), axes="TYX").reshape(field.shape)
    result = result.transpose(1, 3, 0, 2, 4).reshape(noisy.shape)
    raw, shown = (measured(one - ground) / error for one in (noisy, result))
    return 100 * shown.mean() / raw.mean(), np.sqrt(
        np.mean((shown - z) ** 2) / np.mean((raw - z) ** 2)
    )


def colocalisation(photons: float, seed: int = 0) -> tuple[float, float]:
    """The errors of Pearson's and Manders' coefficients on the result, over those on raw images."""
    random, errors = np.random.default_rng(seed), []

    def coefficients(one: Image, other: Image) -> Image:
        is_there = other > photons * 0.4
        return np.array([np.corrcoef(one.flat, other.flat)[0, 1], one[is_there].sum() / one.sum()])

    for share in (0, 0.3, 0.6, 0.9):
        first, second = (cells(256, seed=seed + n)[0, 1:].sum(0) for n in (0, 1))
        light = photons * (0.1 + np.array([first, share * first + (1 - share) * second]))
        light = ndimage.gaussian_filter(light, (0, 0.5, 0.5))
        noisy = _exposed(light, random)
        found = (coefficients(*one) for one in (noisy, n2v.denoise(noisy, axes="CYX")))
        errors.append([one - coefficients(*light) for one in found])
    raw, shown = np.sqrt(np.mean(np.square(errors), 0))
    return tuple(shown / raw)


if __name__ == "__main__":
    verdicts, figures = Verdicts(), []
    heading("Effect, at a z of 6", *(f"{photons} photons" for photons in PHOTONS))
    for effect_name in (name for name in EFFECTS if "".join(sys.argv[1:]) in name):
        figures += (own := [kept(effect_name, photons) for photons in PHOTONS])
        row(effect_name, *("{:.0f} ({:.2f})".format(*one) for one in own))
    ratios = [colocalisation(photons) for photons in PHOTONS]
    row("Pearson's and Manders' coefficients", *("({:.2f}, {:.2f})".format(*r) for r in ratios))
    verdicts.check("the least that is kept, %", min(share for share, _ in figures), least=85)
    worst = max(*(error for _, error in figures), *np.ravel(ratios))
    verdicts.check("the largest error over the raw one", worst, most=1.1)
    verdicts.exit()
