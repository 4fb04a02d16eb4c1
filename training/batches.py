"""Training batches, drawn from pools of exposures that are renewed as they are used."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from colours import colour_image
from detectors import MARGIN, exposed
from draws import Draws, between, happens, index, log_between
from effects import Effects
from napari_noise2vst.networks.gate import OTHER_SAMPLES, RINGS, as_candidates, finer_than_colour
from napari_noise2vst.networks.layers import halved
from napari_noise2vst.noise.bad_pixels import filled
from patterns import patterned
from scenes import drawings, scenes
from series import series

SCENE_SIZE, SCENES_AT_ONCE = 160, 23
PLANE_CROP, PLANES_PER_BATCH, USES_OF_A_PLANE = 128, 6, 3
SERIES_CROP, SERIES_PER_BATCH, USES_OF_A_SERIES = 88, 8, 32
FRAMES, TWO_AXES_SHARE = 28, 0.12
COLOUR_CROP, COLOURS_PER_BATCH = 80, 6
BRIGHT_SHARE, UNDERSAMPLED_SHARE, MASKED_SHARE = 0.1, 0.08, 0.08
Teacher = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    noisy: Tensor
    clean: Tensor
    target: Tensor  # What the result is drawn towards.
    correlation: Tensor
    missing: Tensor  # 1 where a pixel was filled in.
    measurements: Tensor  # (N, K, H, W): weights that measure what was planted.
    differences: Tensor | None = None
    counts: Tensor | None = None
    has_one_axis: bool = True  # With neighbours along two, the network gets no features of a gate.


def library_of(count: int) -> Tensor:
    """About `count` scenes; one in sixteen is a pixel-sharp drawing."""
    makers = [drawings if n % 16 == 15 else scenes for n in range(-(-count // SCENES_AT_ONCE))]
    return torch.cat([make(SCENES_AT_ONCE, SCENE_SIZE).half() for make in makers])


def _crop(library: Tensor, side: int) -> Tensor:
    top, left = index(SCENE_SIZE - side + 1), index(SCENE_SIZE - side + 1)
    crop = library[index(len(library)), top : top + side, left : left + side].float()
    return crop.rot90(index(4)).flip(index(2))


def _flips() -> list[int]:
    return [axis for axis in (-1, -2) if happens(0.5)]


def _masked(noisy: Tensor) -> tuple[Tensor, Tensor]:
    """A (1, side, side) plane as the network gets it, and which pixels it lacked: mostly none."""
    d = Draws(1, noisy.shape[-1])
    if not happens(MASKED_SHARE):
        return noisy, torch.zeros_like(noisy)
    kind, (y, x) = between(0, 1), d.grid()
    if kind < 0.35:
        missing = d.white() > between(0, 2.2)
    elif kind < 0.6:  # Thresholded by its own brightness.
        level = d.blurred(noisy, d.uniform(0.7, 4))
        missing = level < level.quantile(between(0.1, 0.6))
    elif kind < 0.85:
        missing = d.smooth(1, 15) > between(0, 1.5)
    else:
        missing = (y < between(-20, 30)) | (x + happens(0.5) * d.normal() * y < between(-20, 30))
    return filled(noisy.where(~missing, noisy.min()), missing), missing.float()


def _undersampled(library: Tensor, side: int) -> Tensor:
    """Four scenes side by side, binned, as a weak lens or a binning camera gives."""
    rows = [torch.cat([_crop(library, side) for _ in "xx"], 1) for _ in "yy"]
    return halved(torch.cat(rows))


def planes(library: Tensor, effects: Effects, pool_size: int, teacher: Teacher) -> Iterator[Batch]:
    side = PLANE_CROP + 2 * MARGIN

    def lit() -> Tensor:
        other = _crop(library, side)
        if happens(UNDERSAMPLED_SHARE):
            return _undersampled(library, side)[None] * log_between(1, 60)
        if happens(BRIGHT_SHARE):
            return patterned(_crop(library, side)[None] * log_between(3, 60), other, often=10)
        return patterned(_crop(library, side)[None], other)

    def fresh() -> list[tuple[Tensor, ...]]:
        noisy, clean, correlation = exposed(torch.stack([lit() for _ in range(PLANES_PER_BATCH)]))
        target = teacher(noisy, clean, correlation)
        return list(zip(torch.cat([noisy, clean, target], 1), correlation, strict=True))

    def example(images: Tensor, correlation: Tensor) -> tuple[Tensor, ...]:
        planted, measurements = effects.drawn(1, 0, PLANE_CROP, correlation)
        noisy, clean, target = (images.flip(_flips()) + planted).split(1)
        noisy, missing = _masked(noisy)
        return noisy, clean, target, correlation, missing, measurements

    pool = [one for _ in range(pool_size) for one in fresh()]
    while True:
        pool = pool[PLANES_PER_BATCH:] + fresh()
        for _ in range(USES_OF_A_PLANE):
            chosen = [example(*pool[index(len(pool))]) for _ in range(PLANES_PER_BATCH)]
            yield Batch(*map(torch.stack, zip(*chosen, strict=True)))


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


def _example(
    effects: Effects, noisy: Tensor, clean: Tensor, correlation: Tensor, present: Tensor
) -> list[Tensor]:
    """One plane of a part of the series, with the means of its neighbours."""
    length = FRAMES if happens(0.65) else int(log_between(2, 20))
    first = index(FRAMES - length + 1)
    centre = (index(length) + index(length) + index(2)) // 2 if happens(0.7) else index(length)
    distance = torch.arange(length) - centre
    rings = torch.stack([(distance >= low) & (distance <= high) for low, high in RINGS]).float()
    frames, weights = (part[first : first + length].float() for part in (noisy, present))
    planted, measurements = effects.drawn(length, centre, SERIES_CROP, correlation)
    frames = frames + planted
    shape = (len(RINGS), SERIES_CROP, SERIES_CROP)
    counts = (rings @ weights.flatten(1)).view(shape)
    means = (rings @ (frames * weights).flatten(1)).view(shape) / counts.clamp(min=1)
    own, missing = _masked(frames[centre, None])
    truth = clean[first + centre, None] + planted[centre]
    parts = [own, truth, missing, measurements, means, counts]
    flips = _flips()
    return [*(part.flip(flips) for part in parts), correlation]


def stacks(library: Tensor, effects: Effects, pool_size: int) -> Iterator[Batch]:
    def fresh() -> tuple[Tensor, ...]:
        side = SERIES_CROP + 2 * MARGIN
        light = patterned(series(FRAMES, side, lambda: _crop(library, side)), _crop(library, side))
        noisy, clean, correlation = exposed(light[None])
        return noisy[0].clone(), clean[0].clone(), correlation[0], _present()

    pool = [fresh() for _ in range(pool_size)]
    while True:
        pool = [*pool[1:], fresh()]
        for _ in range(USES_OF_A_SERIES // SERIES_PER_BATCH):
            chosen = [_example(effects, *pool[index(len(pool))]) for _ in range(SERIES_PER_BATCH)]
            noisy, clean, *rest, means, counts, correlation = map(
                torch.stack, zip(*chosen, strict=True)
            )
            yield Batch(
                noisy,
                clean,
                clean,
                correlation,
                *rest,
                *as_candidates(means - noisy, counts),
                not happens(TWO_AXES_SHARE),
            )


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
        chosen = [example(*pool[index(len(pool))]) for _ in range(COLOURS_PER_BATCH)]
        samples, clean, correlation = map(torch.stack, zip(*chosen, strict=True))
        noisy, others = samples[:, :1], samples[:, 1:]
        counts = (torch.rand(*shape, 1, 1) > 0.06).float().expand(*shape, COLOUR_CROP, COLOUR_CROP)
        yield Batch(
            noisy,
            clean,
            clean,
            correlation,
            *torch.zeros(2, *noisy.shape),
            *as_candidates(finer_than_colour(others - noisy), counts),
        )
