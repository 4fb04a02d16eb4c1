"""The probe: the one place that stands for a plane, where the specimen is."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from napari_noise2vst.image.patches import evenly
from napari_noise2vst.image.stack import Plane, Rectangle, Stack

_SIDES = (512, 256)
_WIDEST_SEARCHED, _AREAS_BEYOND = 2304, 5  # The largest common cameras; of wider planes, samples.
_BIN, _CELL = 4, 32


def searched(rows: range, columns: range) -> list[Rectangle]:
    """The areas in which the specimen is sought."""
    along = []
    for part in (rows, columns):
        length = len(part) if len(part) <= _WIDEST_SEARCHED else _SIDES[0]
        starts = (part[at // 2 * 2] for at in evenly(len(part) - length + 1, _AREAS_BEYOND))
        along.append([slice(start, start + length) for start in starts])
    return list(itertools.product(along[0], along[1]))


def binned(values: NDArray[Any], side: int) -> NDArray[np.float64]:
    height, width = (size // side for size in values.shape)
    rows = values[: height * side, : width * side].reshape(height, side, width * side)
    return np.asarray(rows.sum(1, np.float64).reshape(height, width, side).sum(2))


def _structure(pixels: NDArray[Any]) -> NDArray[np.float64]:
    """In each cell, how much its bins differ from the next, in which a hot pixel counts little."""
    with np.errstate(invalid="ignore"):
        bins = binned(pixels, _BIN)
        steps = np.abs(bins - np.pad(bins, (1, 0), "edge")[:-1, :-1])
    return binned(np.sqrt(np.nan_to_num(steps, posinf=0)), _CELL // _BIN) ** 2


def specimen_place(stack: Stack, planes: Sequence[Plane], areas: list[Rectangle]) -> Rectangle:
    """Where the structure of `planes` stands highest above the noise of as large an area."""
    shape = [part.stop - part.start for part in areas[0]]
    if max(shape) <= _SIDES[-1] or min(shape) < _CELL:
        return _part(areas[0], (0, 0), _SIDES[0])
    maps = np.array([np.sum([_structure(stack.read(p, *at)) for p in planes], 0) for at in areas])
    maps -= np.quantile(maps, 0.1)

    def best_of_each_side() -> Iterator[tuple[float, Rectangle]]:
        for side in _SIDES:
            cells = np.minimum(side // _CELL, maps.shape[1:])
            scores = sliding_window_view(maps, tuple(cells), (1, 2)).sum((3, 4))
            area, *corner = np.unravel_index(scores.argmax(), scores.shape)
            yield scores.max() / cells.prod() ** 0.5, _part(areas[area], corner, side)

    return max(best_of_each_side(), key=lambda found: found[0])[1]


def _part(area: Rectangle, corner: Sequence[Any], side: int) -> Rectangle:
    rows, columns = (
        slice(start := part.start + int(at) * _CELL, min(start + side, part.stop))
        for part, at in zip(area, corner, strict=True)
    )
    return rows, columns
