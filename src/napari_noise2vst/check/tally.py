"""Gathering a report's evidence from the pieces as they pass."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.pieces import Piece, Produced
from napari_noise2vst.image.stack import Plane, Rectangle, Stack
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.run.windows import Cores
from napari_noise2vst.survey.probes import searched, specimen_place

_FEWEST_SATURATED = 8  # Fewer pixels than this share the brightest value by chance.
_RUN = 12  # Frames or slices of the middle excerpt, in which a faint change adds up.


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
        for own, result in zip(
            *(np.array_split(one, 1 + raw.size // 2**19) for one in (raw, denoised)), strict=True
        ):
            removed = np.subtract(own, result, dtype=np.float64)
            self.planes[number] += own.size, own.sum(dtype=np.float64), removed.sum()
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

    planes: list[Plane]  # One after the other.
    place: Rectangle
    denoised: NDArray[np.float32]

    @property
    def middle(self) -> int:
        return len(self.planes) // 2

    @property
    def shown(self) -> NDArray[np.float32]:
        """The finite pixels of the middle plane."""
        return np.extract(np.isfinite(plane := self.denoised[self.middle]), plane)

    def take(self, piece: Piece) -> None:
        own, given = [], []
        for mine, its in zip(self.place, (piece.rows, piece.columns), strict=True):
            first = max(mine.start, its.start)
            last = max(first, min(mine.stop, its.stop))
            own.append(slice(first - mine.start, last - mine.start))
            given.append(slice(first - its.start, last - its.start))
        self.denoised[self.planes.index(piece.plane)][*own] = piece.pixels[*given]


class Tally:
    def __init__(self, stack: Stack, part: Cores | None = None) -> None:
        self.stack = stack
        self.sums: dict[int, Sums] = defaultdict(
            lambda: Sums(np.zeros((stack.planes_per_channel, 3)))
        )
        self.excerpts: dict[int, dict[int, Excerpt]] = defaultdict(dict)
        core = {axis: (part or {}).get(axis, range(stack.size(axis))) for axis in stack.axes}
        longest = max("TZ", key=lambda axis: len(core.get(axis, ())))

        def numbers(quarter: int) -> list[int]:
            along = [core[a][quarter * len(core[a]) // 4 :][:1] for a in stack.plane_axes]
            if quarter == 2 and longest in core:
                first = max(0, (len(core[longest]) - _RUN) // 2)
                along[stack.plane_axes.index(longest)] = core[longest][first : first + _RUN]
            return list(map(stack.number_of, itertools.product(*along)))

        run = numbers(2)
        self._excerpted = [run, *([n] for n in {*numbers(1), *numbers(3)} - {*run})]
        self._searched = searched(core["Y"], core["X"])

    def _new_excerpt(self, channel: int, numbers: list[int]) -> Excerpt:
        planes = [self.stack.plane(channel, number) for number in numbers]
        place = specimen_place(self.stack, [planes[len(planes) // 2]], self._searched)
        shape = [len(planes), *(part.stop - part.start for part in place)]
        return Excerpt(planes, place, np.full(shape, np.nan, np.float32))

    def add(self, produced: Produced) -> None:
        piece = produced.piece
        channel, number = self.stack.channel_of(piece.plane), self.stack.number_of(piece.plane)
        self.sums[channel].add(number, produced.raw, piece.pixels)
        for kind, numbers in enumerate(self._excerpted):
            if number in numbers:
                if kind not in (excerpts := self.excerpts[channel]):
                    excerpts[kind] = self._new_excerpt(channel, numbers)
                excerpts[kind].take(piece)
