"""Taking a step through a large plane in parts, so that what it makes on the way stays small."""

import itertools
from collections.abc import Callable, Sequence

from torch import Tensor

from napari_noise2vst.image.stack import Rectangle
from napari_noise2vst.networks.filters import CELL

BLOCKS = 32  # Parts start on multiples of this, since some steps work in blocks.
_LONGEST = 1088


def within(inner: Rectangle, outer: Rectangle) -> Rectangle:
    rows, columns = (
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(inner, outer, strict=True)
    )
    return rows, columns


def moved_into(inner: Rectangle, outer: Rectangle) -> Rectangle:
    """The inverse of `within`."""
    rows, columns = (
        slice(part.start + whole.start, part.stop + whole.start)
        for part, whole in zip(inner, outer, strict=True)
    )
    return rows, columns


def in_cells(place: Rectangle) -> Rectangle:
    rows, columns = (slice(part.start // CELL, -(-part.stop // CELL)) for part in place)
    return rows, columns


def parts_of(planes: Tensor, halo: int) -> list[tuple[Rectangle, Rectangle]]:
    """Each core, and that with its halo."""
    along, halo = [], -(-halo // BLOCKS) * BLOCKS
    for size in planes.shape[-2:]:
        count = -(-size // _LONGEST) if planes.is_cpu else 1  # A GPU is slow to start on each.
        step = -(-size // (count * BLOCKS)) * BLOCKS
        along.append(
            [
                [slice(max(0, at - by), min(size, at + step + by)) for by in (0, halo)]
                for at in range(0, size, step)
            ]
        )
    return [((y[0], x[0]), (y[1], x[1])) for y, x in itertools.product(*along)]


def in_parts(
    step: Callable[[Rectangle], Sequence[Tensor]], planes: Tensor, halo: int
) -> Sequence[Tensor]:
    """The (N, H, W) images that `step` makes of any rectangle, for `planes` of that size."""
    wholes: list[Tensor] = []
    for core, wide in (parts := parts_of(planes, halo)):
        made = step(wide)
        if len(parts) == 1:
            return made
        wholes = wholes or [one.new_empty(len(one), *planes.shape[1:]) for one in made]
        for whole, one in zip(wholes, made, strict=True):
            whole[:, *core] = one[:, *within(core, wide)]
    return wholes
