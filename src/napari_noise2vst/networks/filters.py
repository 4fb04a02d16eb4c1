"""Small operations on images and their cells, which the networks and the steps share."""

from collections.abc import Callable
from functools import lru_cache, reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

CELL = 4  # Pixels along a side.


def halved(images: Tensor) -> Tensor:
    """The mean of each 2 x 2 block, four times faster than torch's pooling."""
    height, width = (size // 2 * 2 for size in images.shape[-2:])
    rows = images[..., :height:2, :width] + images[..., 1:height:2, :width]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def run_sums(images: Tensor, axis: int, length: int) -> Tensor:
    """The sum of each `length` pixels along one of the last two axes; the last may be fewer."""
    is_along_rows = axis % images.ndim == images.ndim - 1
    if rest := -images.shape[axis] % length:
        images = F.pad(images, (0, rest) if is_along_rows else (0, 0, 0, rest))
    # A product with ones is faster, but its last bit differs from run to run.
    if is_along_rows:
        return reduce(torch.add, (images[..., n::length] for n in range(length)))
    sums: Tensor = images.unflatten(-2, (-1, length)).sum(-2)
    return sums


def cell_sums(images: Tensor, side: int = CELL) -> Tensor:
    """The sum of each square block, of which the last may be smaller."""
    return run_sums(run_sums(images, -2, side), -1, side)


def cell_areas(images: Tensor) -> Tensor:
    """(1, rows, columns): how many pixels each cell has."""
    rows, columns = (
        (size - torch.arange(0.0, size, CELL, device=images.device)).clamp(max=CELL)
        for size in images.shape[-2:]
    )
    return torch.outer(rows, columns)[None]


def enlarged(images: Tensor, factor: int) -> Tensor:
    """Interpolated linearly, by an even `factor`. It is faster than torch's own."""
    far = (torch.arange(factor, device=images.device)[:, None] + 0.5) / factor
    for _ in "xy":  # Whole rows at a time.
        rows = torch.cat([images.mT[..., :1, :], images.mT, images.mT[..., -1:, :]], -2)
        images = rows[..., :-1, None, :].addcmul(rows.diff(dim=-2)[..., None, :], far)
        images = images.flatten(-3, -2)[..., factor // 2 : -factor // 2, :]
    return images


def over_pixels(cells: Tensor, like: Tensor) -> Tensor:
    """`cells`, interpolated to the size of the images that they came from."""
    return enlarged(cells, CELL)[..., : like.shape[-2], : like.shape[-1]]


def as_enlarged(cells: Tensor) -> Tensor:
    """The means that (N, rows, columns) `cells` have once they are interpolated over pixels."""
    padded = F.pad(cells, (1, 1, 1, 1), mode="replicate")
    rows = (padded[:, :-2] + padded[:, 2:]).add_(padded[:, 1:-1], alpha=6)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=6).div_(64)


def widened(cells: Tensor, axes: tuple[int, ...] = (-1, -2)) -> Tensor:
    """The highest of each cell and those around it; torch's pooling is far slower."""
    for axis in axes:
        size = cells.shape[axis]
        padded = torch.cat([cells.narrow(axis, 0, 1), cells, cells.narrow(axis, -1, 1)], axis)
        cells = padded.narrow(axis, 0, size).maximum(padded.narrow(axis, 2, size)).maximum(cells)
    return cells


def of_two_by_two(cells: Tensor, combine: Callable[[Tensor, Tensor], Tensor] = torch.add) -> Tensor:
    """Each four cells that touch, combined: one fewer along each axis."""
    rows = combine(cells[..., 1:, :], cells[..., :-1, :])
    return combine(rows[..., 1:], rows[..., :-1])


@lru_cache(maxsize=32)
def gaussian_matrix(size: int, width: float, reach: float, device: torch.device) -> Tensor:
    """Each row is a Gaussian of height 1 about the diagonal, cut off at `reach` widths."""
    with torch.inference_mode(False):
        apart = (torch.arange(size)[:, None] - torch.arange(size)).abs() / width
        return torch.exp(-0.5 * apart**2).mul_(apart <= reach).to(device)


def blurred_cells(cells: Tensor, width: float) -> Tensor:
    """Sums under a Gaussian of height 1, whose `width` is in pixels."""
    down, across = (gaussian_matrix(n, width / CELL, 2.4, cells.device) for n in cells.shape[1:])
    return down @ cells @ across


def mean_under(sums_of: Callable[[Tensor], Tensor], cells: Tensor) -> Tensor:
    """Of (N, rows, columns) `cells`, with the weights of those sums."""
    sums = sums_of(torch.cat([cells, torch.ones_like(cells[:1])]))
    return sums[:-1] / (sums[-1] + 1e-6)


def under_gaussians(cells: Tensor, widths: tuple[float, float, float]) -> Tensor:
    """Sums of (frames, rows, columns), under Gaussians of height 1 and those `widths`."""
    in_time, down, across = (
        gaussian_matrix(n, w, 4, cells.device) for n, w in zip(cells.shape, widths, strict=True)
    )
    return torch.mm(in_time, (down @ (cells @ across)).flatten(1)).view_as(cells)


def binomial(images: Tensor, rounds: int) -> Tensor:
    """Blurred, without a margin of `rounds` pixels."""
    for axis in (1, 2) * 2 * rounds:
        length = images.shape[axis] - 1
        images = images.narrow(axis, 0, length) + images.narrow(axis, 1, length)
    return images * 0.0625**rounds


def add_blocks(total: Tensor, places: tuple[Tensor, ...], blocks: Tensor) -> None:
    """Add square `blocks` that overlap by half to (N, H, W) `total`, at (image, row, column)."""
    step, (image, row, column) = blocks.shape[-1] // 2, places
    cells = total.view(len(total), -1, step, total.shape[2] // step, step)
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        quarter = blocks[..., down * step :, right * step :][..., :step, :step]
        cells[image, row + down, :, column + right] += quarter


def power_of(spectra: Tensor) -> Tensor:
    return spectra.real.square().addcmul_(spectra.imag, spectra.imag)


def places_of(values: Tensor, least: float) -> tuple[Tensor, ...]:
    """Where they are at `least` that. NumPy finds a few among many several times faster."""
    if not values.is_cpu:
        return (values >= least).nonzero(as_tuple=True)
    found = np.unravel_index(np.flatnonzero(values.numpy() >= least), values.shape)
    return tuple(map(torch.from_numpy, found))


def ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp_(0, 1)


def in_blocks(images: Tensor, side: int = CELL) -> Tensor:
    """A view of (..., H, W) `images` as (..., side, side, H / side, W / side)."""
    blocks: Tensor = images.unflatten(-1, (-1, side)).unflatten(-3, (-1, side))
    return blocks.movedim((-3, -1), (-4, -3))


def from_blocks(blocks: Tensor, side: int = CELL) -> Tensor:
    """(N, side * side, h, w) as (N, 1, H, W): a pixel shuffle, but several times as fast."""
    columns: tuple[Tensor, ...] = blocks.unflatten(1, (side, side)).movedim(3, 1).unbind(3)
    return torch.stack(columns, 4).flatten(3).flatten(1, 2)[:, None]


def repeated(cells: Tensor, side: int = CELL) -> Tensor:
    """Each value `side` times along the last two axes."""
    rows = torch.stack([cells] * side, -1).flatten(-2)[..., None, :]
    return rows.expand(*cells.shape[:-1], side, -1).flatten(-3, -2)
