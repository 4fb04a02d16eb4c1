"""Tile geometry. Tiles start on the networks' grid, so the cuts cannot change a result."""

import itertools
import math
from dataclasses import dataclass

from napari_noise2vst.denoisers.grid import GRID


@dataclass(frozen=True)
class Span:
    """Along one axis: the range to produce, and the wider range that must be read for it."""

    core: slice
    padded: slice

    @classmethod
    def around(cls, start: int, stop: int, size: int, halo: int) -> "Span":
        return cls(slice(start, stop), slice(max(0, start - halo), min(size, stop + halo)))

    @property
    def inner(self) -> slice:
        """Where the core lies within what was read."""
        return slice(self.core.start - self.padded.start, self.core.stop - self.padded.start)


def cuts(size: int, longest: int) -> list[int]:
    """The edges of nearly equal parts of `size`, each about `longest` at most."""
    count = math.ceil(size / longest)
    inner = {round(size * part / count / GRID) * GRID for part in range(1, count)}
    return [0, *sorted(inner - {0, size}), size]


def spans(size: int, longest: int, halo: int) -> list[Span]:
    edges = cuts(size, longest)
    return [Span.around(start, stop, size, halo) for start, stop in itertools.pairwise(edges)]
