"""Gathering a report's evidence from the pieces as they pass."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.pieces import Piece, Produced
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.run.windows import Cores
from napari_noise2vst.survey.probes import searched, specimen_place

_FEWEST_SATURATED = 8  # Fewer pixels than this share the brightest value by chance.


@dataclass
class Sums:
    planes: Floats  # For each: its finite pixels, their sum, and the sum of what was removed.
    removed_squared: float = 0.0
    brightest: float = -math.inf
    at_brightest: int = 0

    def add(self, number: int, raw: NDArray[Any], denoised: NDArray[Any]) -> None:
        if raw.dtype.kind == "f" and not (finite := np.isfinite(raw)).all():
            raw, denoised = raw[finite], denoised[finite]
        if not raw.size:
            return
        removed = np.subtract(raw, denoised, dtype=np.float64)
        self.planes[number] += raw.size, raw.sum(dtype=np.float64), removed.sum()
        self.removed_squared += float(np.square(removed, out=removed).sum())
        if (brightest := raw.max()) > self.brightest:
            self.brightest, self.at_brightest = brightest, 0
        if brightest == self.brightest:
            self.at_brightest += int(np.count_nonzero(raw == brightest))

    @property
    def saturated(self) -> float:
        count = self.planes[:, 0].sum()
        return self.at_brightest / count if _FEWEST_SATURATED <= self.at_brightest < count else 0.0


@dataclass(frozen=True)
class Excerpt:
    """A patch of the result that is kept for a closer look."""

    plane: Plane
    place: tuple[slice, slice]
    denoised: NDArray[np.float32]

    def take(self, piece: Piece) -> None:
        own, given = [], []
        for mine, its in zip(self.place, (piece.rows, piece.columns), strict=True):
            first = max(mine.start, its.start)
            last = max(first, min(mine.stop, its.stop))
            own.append(slice(first - mine.start, last - mine.start))
            given.append(slice(first - its.start, last - its.start))
        self.denoised[*own] = piece.pixels[*given]


class Tally:
    def __init__(self, stack: Stack, part: Cores | None = None) -> None:
        self.stack = stack
        self.sums: dict[int, Sums] = defaultdict(
            lambda: Sums(np.zeros((stack.planes_per_channel, 3)))
        )
        self.excerpts: dict[int, dict[Plane, Excerpt]] = defaultdict(dict)
        core = {axis: (part or {}).get(axis, range(stack.size(axis))) for axis in stack.axes}
        self._excerpted = {
            stack.number_of(
                tuple(core[axis][quarter * len(core[axis]) // 4] for axis in stack.plane_axes)
            )
            for quarter in (1, 2, 3)
        }
        self._searched = searched(core["Y"], core["X"])

    def add(self, produced: Produced) -> None:
        piece = produced.piece
        channel, number = self.stack.channel_of(piece.plane), self.stack.number_of(piece.plane)
        self.sums[channel].add(number, produced.raw, piece.pixels)
        if number not in self._excerpted:
            return
        excerpts = self.excerpts[channel]
        if piece.plane not in excerpts:
            place = specimen_place(self.stack, [piece.plane], self._searched)
            empty = np.full([part.stop - part.start for part in place], np.nan, np.float32)
            excerpts[piece.plane] = Excerpt(piece.plane, place, empty)
        excerpts[piece.plane].take(piece)
