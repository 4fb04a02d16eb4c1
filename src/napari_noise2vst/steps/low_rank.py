"""What the frames of a recording share: their mean, and in each patch a few maps with traces.

A component counts if it stands above the Marchenko-Pastur edge, where noise alone ends. Its map
gathers the light of all frames and is then denoised as an image. This is related to penalised
matrix decomposition (Buchanan et al., 2018) and FastHyDe (Zhuang and Bioucas-Dias, 2018).
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import CELL, add_blocks, cell_sums
from napari_noise2vst.support.progress import stop_if_signalled

STEP, SIDE = 16, 32  # Of the patches.
_BINS = (SIDE // CELL) ** 2
_MOST = 16  # Components in a patch. What needs more is left to the neighbours.
_BEYOND_EDGE = 1.12
_SLOW = 4  # Frames that are summed first, since a specimen changes more slowly than noise.
_SHRINK = (2.0, 1.1)  # From the fastest on, changes of a trace under so many deviations go.
_PLAINLY_FAST = 1.1  # The power of those changes, over that of a component which chance makes.
_MAPS_AT_ONCE = 256


def _window(like: Tensor) -> Tensor:
    taper = torch.sin(torch.pi * (torch.arange(SIDE).to(like) + 0.5) / SIDE).square()
    return torch.outer(taper, taper)


@dataclass(frozen=True)
class Components:
    """Of frames whose sides are multiples of `STEP`, in units of their noise."""

    maps: Tensor  # (components, SIDE * SIDE), already weighted for overlapping.
    traces: Tensor  # (frames, components)
    patches: Tensor  # Each component's, counted row by row.
    variance: Tensor  # (H, W): the expected squared error.
    are_slow: bool = True  # No trace changes from frame to frame by more than its noise.

    def add_to(self, frames: Tensor, which: slice) -> None:
        """What they make of those frames."""
        _add_patches(frames, self.traces[which, :, None] * self.maps, self.patches)


def _add_patches(total: Tensor, parts: Tensor, patches: Tensor) -> Tensor:
    """To (N, H, W) `total`, the (N, components, pixels) `parts`, each at its patch."""
    chosen, numbers = patches.unique(return_inverse=True)
    sums = parts.new_zeros(len(parts), len(chosen), SIDE**2).index_add_(1, numbers, parts)
    columns = total.shape[2] // STEP - 1
    places = torch.arange(len(total))[:, None], chosen // columns, chosen % columns
    add_blocks(total, places, sums.unflatten(2, (SIDE, SIDE)))
    return total


def _eigen(symmetric: Tensor) -> tuple[Tensor, Tensor]:
    """In float32, LAPACK may fail to converge on a matrix that is mostly zeros."""
    values, vectors = torch.linalg.eigh(symmetric.double())
    return values.float(), vectors.float()


def _edge(frames: int) -> float:
    return _BEYOND_EDGE * (math.sqrt(frames) + math.sqrt(_BINS)) ** 2


def _above_the_edge(binned: Tensor, noise: float) -> Tensor:
    """For (patches, frames, bins), the projection on the directions that vary more than noise."""
    count = binned.shape[1]
    powers, directions = torch.linalg.eigh(binned.mT @ binned)
    edge = _edge(count)
    level = torch.full_like(powers[:, :1], noise)
    for _ in range(2):  # The noise model may be a little off, and the rest of the powers tell.
        rank = (powers > edge * level).sum(1, keepdim=True).clamp(max=min(_MOST, count // 2))
        is_noise = torch.arange(_BINS, 0, -1, device=rank.device) > rank
        left = (powers * is_noise).sum(1, keepdim=True) / ((count - rank) * (_BINS - rank))
        level = left.clamp(0.7 * noise, 1.3 * noise)
    return torch.mul(directions, (powers > edge * level)[:, None])


def _courses(binned: Tensor, noise: float) -> tuple[Tensor, Tensor]:
    """Orthonormal (patches, frames, components) courses in time, and their power if they count."""
    found = []
    for length in (_SLOW, 1):
        count = binned.shape[1] // length
        sums = binned[:, : count * length].unflatten(1, (count, length)).sum(2) / length**0.5
        found.append(_above_the_edge(sums, noise))
        if length > 1:
            whole, binned = binned, binned - binned @ found[0] @ found[0].mT
    # The strongest are last, and no more than `_MOST` of either kind can count.
    spanned = whole @ torch.cat([one[..., -_MOST:] for one in found], 2)
    powers, directions = (part[..., -_MOST:] for part in _eigen(spanned.mT @ spanned))
    counts = powers > 0.1 * noise * whole.shape[1]
    return spanned @ directions * (counts * powers.clamp(min=1e-6).rsqrt())[
        :, None
    ], powers * counts


def _shrunk(traces: Tensor) -> Tensor:
    """(frames, components) traces of unit noise, without their insignificant Haar details."""
    reach = min(2 ** len(_SHRINK), len(traces) - 1)
    level, details = F.pad(traces.T[None], (reach, reach), mode="reflect")[0], []
    for octave, least in enumerate(_SHRINK):
        other = level.roll(2**octave, 1)
        detail, level = (level - other) / 2, (level + other) / 2
        power = detail.square() * 2 ** (octave + 1)
        details.append(detail * (1 - (least**2 / power.clamp_(min=least**2)) ** 2))
    for octave, detail in reversed(list(enumerate(details))):
        level = (level + detail + (level - detail).roll(-(2**octave), 1)) / 2
    return level[:, reach:-reach].T


def _denoised(maps: Tensor, denoiser: Denoiser, correlation: Correlation) -> tuple[Tensor, Tensor]:
    """The network expects bright things on a dark ground."""
    images = maps.view(-1, SIDE, SIDE)
    signs = cell_sums(images).pow(3).sum((1, 2), keepdim=True).sign()
    parts = [
        denoiser.estimate(part.to(denoiser.device), correlation, part.new_zeros(2))
        for part in (images * signs).split(_MAPS_AT_ONCE)
    ]
    clean, variance = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    return (clean * signs).flatten(1), variance.flatten(1)


def components_of(
    frames: Tensor, cells: Tensor, denoiser: Denoiser, correlation: Correlation
) -> Components:
    """(N, H, W) `frames` have no mean, and noise of unit deviation, as have their `cells`."""
    count, window, coarse = len(frames), _window(frames).flatten(), correlation.coarse_deviation
    found, are_slow = [], True
    for row in range(frames.shape[1] // STEP - 1):
        stop_if_signalled()
        pixels, binned = (
            images[:, row * step : (row + 2) * step].unfold(2, 2 * step, step).permute(2, 0, 1, 3)
            for images, step in ((frames, STEP), (cells, STEP // CELL))
        )
        courses, powers = _courses(binned.flatten(2), coarse**2)
        counts, changes = powers > 0, courses.diff(dim=1).square().sum(1) / 2
        are_slow &= bool((powers * changes).max() < _PLAINLY_FAST * _edge(count) * coarse**2)
        if not len(active := counts.any(1).nonzero()[:, 0]):
            continue
        most = int(counts.sum(1).max())
        pixels, courses, counts = (
            pixels[active].flatten(2),
            courses[active, :, -most:],
            counts[active, -most:],
        )
        maps, errors = courses.mT @ pixels, torch.zeros_like(pixels[:, 0])
        maps[counts], variance = _denoised(maps[counts], denoiser, correlation)
        owners = counts.nonzero()[:, 0]
        errors.index_add_(0, owners, variance / count)
        # The clean maps, made orthonormal, give traces with the noise of one pixel.
        powers, turns = _eigen(maps @ maps.mT)
        counts = powers > 0.02 * count
        maps = turns.mT @ maps * (counts * powers.clamp(min=1e-6).rsqrt())[..., None]
        errors += 0.5 * coarse**2 * maps.square().sum(1)
        traces, patches = (maps @ pixels.mT)[counts].T, active + row * len(binned)
        found.append(
            (
                maps[counts] * window,
                traces.T,
                patches[counts.nonzero()[:, 0]],
                errors * window,
                patches,
            )
        )
    variance = torch.zeros_like(frames[:1])
    if not found:
        none = torch.zeros(0, dtype=torch.long)
        return Components(window[None][:0], frames.new_zeros(count, 0), none, variance[0])
    maps, traces, owners, errors, patches = map(torch.cat, zip(*found, strict=True))
    every = torch.arange(math.prod(n // STEP - 1 for n in frames.shape[1:]))
    coverage = _add_patches(0 * variance, window.expand(1, len(every), -1), every)[0]
    maps /= coverage.unfold(0, SIDE, STEP).unfold(1, SIDE, STEP).flatten(0, 1)[owners].flatten(1)
    variance = _add_patches(variance, errors[None], patches)[0] / coverage
    return Components(maps, coarse * _shrunk(traces.T / coarse), owners, variance, are_slow)
