"""Training batches, drawn from pools of exposures that are renewed as they are used."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from colours import colour_image
from detectors import MARGIN, exposed
from draws import Draws, between, happens, log_between
from napari_noise2vst.networks.gate import OTHER_SAMPLES, RINGS, as_candidates, finer_than_colour
from patterns import patterned
from scenes import drawings, scenes
from series import series

SCENE_SIZE, SCENES_AT_ONCE = 160, 23
PLANE_CROP, PLANES_PER_BATCH, USES_OF_A_PLANE = 128, 6, 3
SERIES_CROP, SERIES_PER_BATCH, USES_OF_A_SERIES = 88, 8, 32
FRAMES = 28
COLOUR_CROP, COLOURS_PER_BATCH = 80, 6
Teacher = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    noisy: Tensor
    clean: Tensor
    target: Tensor  # What the result is drawn towards.
    correlation: Tensor
    differences: Tensor | None = None
    counts: Tensor | None = None


def library_of(count: int) -> Tensor:
    """About `count` scenes; one in sixteen is a pixel-sharp drawing."""
    makers = [drawings if n % 16 == 15 else scenes for n in range(-(-count // SCENES_AT_ONCE))]
    return torch.cat([make(SCENES_AT_ONCE, SCENE_SIZE).half() for make in makers])


def _index(count: int) -> int:
    return int(torch.randint(count, ()))


def _crop(library: Tensor, side: int) -> Tensor:
    top, left = _index(SCENE_SIZE - side + 1), _index(SCENE_SIZE - side + 1)
    crop = library[_index(len(library)), top : top + side, left : left + side].float()
    return crop.rot90(_index(4)).flip(_index(2))


def _flips() -> list[int]:
    return [axis for axis in (-1, -2) if happens(0.5)]


def planes(
    library: Tensor, pool_size: int, bright_share: float, teacher: Teacher | None
) -> Iterator[Batch]:
    def lit(scene: Tensor, other: Tensor) -> Tensor:
        if bright_share and happens(bright_share):
            return patterned(scene * log_between(3, 60), other, often=10)
        return patterned(scene, other)

    def fresh() -> list[tuple[Tensor, ...]]:
        side = PLANE_CROP + 2 * MARGIN
        crops = [_crop(library, side) for _ in range(PLANES_PER_BATCH)]
        light = torch.stack([lit(crop[None], crops[0].mT) for crop in crops])
        noisy, clean, correlation = exposed(light)
        target = teacher(noisy, clean, correlation) if teacher else clean
        return list(zip(noisy, clean, target, correlation, strict=True))

    pool = [one for _ in range(pool_size) for one in fresh()]
    while True:
        pool = pool[PLANES_PER_BATCH:] + fresh()
        for _ in range(USES_OF_A_PLANE):
            chosen = [pool[_index(len(pool))] for _ in range(PLANES_PER_BATCH)]
            *images, correlation = map(torch.stack, zip(*chosen, strict=True))
            flips = _flips()
            yield Batch(*(part.flip(flips) for part in images), correlation)


def _present() -> Tensor:
    """Which pixels the neighbours have: shifts, blank rows and blank planes take some away."""
    d = Draws(FRAMES, SERIES_CROP)
    present = torch.ones(FRAMES, SERIES_CROP, SERIES_CROP, dtype=torch.bool)
    if happens(0.15):
        for line in d.grid():
            moved = line + log_between(1, 16) * d.uniform(-1, 1)
            present &= (moved >= 0) & (moved < SERIES_CROP)
    if happens(0.05):
        present &= (d.grid()[0] - d.uniform(0, SERIES_CROP)).abs() > d.chance(0.3) * d.uniform(
            0, 20
        )
    if happens(0.05):
        present &= Draws(1, SERIES_CROP).smooth(2, 10) < between(1, 2.5)
    return present & ~d.chance(happens(0.1) * between(0, 0.5))


def _example(noisy: Tensor, clean: Tensor, correlation: Tensor, present: Tensor) -> list[Tensor]:
    """One plane of a part of the series, with the means of its neighbours."""
    length = FRAMES if happens(0.65) else int(log_between(2, 20))
    first = _index(FRAMES - length + 1)
    centre = (_index(length) + _index(length) + _index(2)) // 2 if happens(0.7) else _index(length)
    distance = torch.arange(length) - centre
    rings = torch.stack([(distance >= low) & (distance <= high) for low, high in RINGS]).float()
    frames, weights = (part[first : first + length].float() for part in (noisy, present))
    shape = (len(RINGS), SERIES_CROP, SERIES_CROP)
    counts = (rings @ weights.flatten(1)).view(shape)
    means = (rings @ (frames * weights).flatten(1)).view(shape) / counts.clamp(min=1)
    parts = [
        frames[centre, None],
        clean[first + centre, None].float(),
        means,
        counts,
    ]
    flips = _flips()
    return [*(part.flip(flips) for part in parts), correlation]


def stacks(library: Tensor, pool_size: int) -> Iterator[Batch]:
    def fresh() -> tuple[Tensor, ...]:
        side = SERIES_CROP + 2 * MARGIN
        light = patterned(series(FRAMES, side, lambda: _crop(library, side)), _crop(library, side))
        noisy, clean, correlation = exposed(light[None])
        return noisy[0].clone(), clean[0].clone(), correlation[0], _present()

    pool = [fresh() for _ in range(pool_size)]
    while True:
        pool = [*pool[1:], fresh()]
        for _ in range(USES_OF_A_SERIES // SERIES_PER_BATCH):
            chosen = [_example(*pool[_index(len(pool))]) for _ in range(SERIES_PER_BATCH)]
            noisy, clean, means, counts, correlation = map(torch.stack, zip(*chosen, strict=True))
            yield Batch(noisy, clean, clean, correlation, *as_candidates(means - noisy, counts))


def colours(library: Tensor, pool_size: int) -> Iterator[Batch]:
    def fresh() -> tuple[Tensor, ...]:
        side = COLOUR_CROP + 2 * MARGIN
        light = log_between(1, 4) * colour_image(side, lambda: _crop(library, side))
        return tuple(part[0].clone() for part in exposed(light[None]))

    def example(noisy: Tensor, clean: Tensor, correlation: Tensor) -> tuple[Tensor, ...]:
        order, flips = torch.randperm(3), _flips()
        return noisy[order].flip(flips), clean[order[:1]].flip(flips), correlation

    pool = [fresh() for _ in range(pool_size)]
    shape = (COLOURS_PER_BATCH, OTHER_SAMPLES)
    while True:
        pool = [*pool[1:], fresh()]
        chosen = [example(*pool[_index(len(pool))]) for _ in range(COLOURS_PER_BATCH)]
        samples, clean, correlation = map(torch.stack, zip(*chosen, strict=True))
        noisy, others = samples[:, :1], samples[:, 1:]
        counts = (torch.rand(*shape, 1, 1) > 0.06).float().expand(*shape, COLOUR_CROP, COLOUR_CROP)
        yield Batch(
            noisy,
            clean,
            clean,
            correlation,
            *as_candidates(finer_than_colour(others - noisy), counts),
        )
