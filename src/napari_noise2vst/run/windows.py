"""The one tiler: a window is a core, and the halo that it needs along every axis."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from napari_noise2vst.image.stack import Plane, Rectangle
from napari_noise2vst.networks.table import GRID

_SMALLEST_CORE = 32
Cores = Mapping[str, range]


def _grid(axis: str) -> int:
    """Cuts within a plane lie on the networks' grid, so that they cannot change a result."""
    return GRID if axis in "YX" else 1


def as_slice(part: range, origin: int = 0) -> slice:
    return slice(part.start - origin, part.stop - origin)


@dataclass(frozen=True)
class Window:
    """By axis letter, the range to produce and the wider range that must be read for it."""

    core: Cores
    padded: Cores

    @property
    def wanted(self) -> Rectangle:
        """The core's rows and columns."""
        return as_slice(self.core["Y"]), as_slice(self.core["X"])

    @property
    def read(self) -> Rectangle:
        """The rows and columns with their halo."""
        return as_slice(self.padded["Y"]), as_slice(self.padded["X"])

    def within(self, outer: "Window") -> tuple[Rectangle, Rectangle]:
        """`wanted` and `read`, counted from the corner of what `outer` reads."""
        top, left = outer.padded["Y"].start, outer.padded["X"].start
        wanted, read = (
            (as_slice(part["Y"], top), as_slice(part["X"], left))
            for part in (self.core, self.padded)
        )
        return wanted, read

    @property
    def inner(self) -> Rectangle:
        """Where the core lies within what is read."""
        return self.within(self)[0]

    @property
    def plane_axes(self) -> list[str]:
        return [axis for axis in self.core if axis not in "YX"]

    @property
    def planes(self) -> list[Plane]:
        return list(itertools.product(*map(self.core.__getitem__, self.plane_axes)))

    @property
    def needed(self) -> list[Plane]:
        """The core's planes, and those before and after them along one axis at a time."""
        arms = (
            itertools.product(
                *((self.padded if other == axis else self.core)[other] for other in self.plane_axes)
            )
            for axis in self.plane_axes
        )
        return sorted({*self.planes, *itertools.chain(*arms)})

    @property
    def pixels(self) -> int:
        """How many are worked on at once."""
        return math.prod(len((self.padded if a in "YX" else self.core)[a]) for a in self.core)


def cuts(core: range, longest: int, grid: int = 1) -> list[range]:
    """Nearly equal parts of `core`, each about `longest` at most."""
    count = math.ceil(len(core) / longest)
    inner = {core.start + round(len(core) * n / count / grid) * grid for n in range(1, count)}
    edges = [
        core.start,
        *sorted(edge for edge in inner if core.start < edge < core.stop),
        core.stop,
    ]
    return list(itertools.starmap(range, itertools.pairwise(edges)))


@dataclass(frozen=True)
class Tiler:
    """`sizes` names a stack's axes in order. `halo` is how far a result depends along each."""

    sizes: Mapping[str, int]
    halo: Mapping[str, int]
    blocks: int = GRID  # What a window reads starts on a multiple of this, along Y and X.

    def around(self, cores: Cores) -> Window:
        """The window of these ranges, and of the whole of any other axis."""
        core = {axis: cores.get(axis, range(size)) for axis, size in self.sizes.items()}
        padded = {}
        for axis, part in core.items():
            halo, grid = self.halo.get(axis, 0), _grid(axis)
            first, stop = (
                self.blocks if grid > 1 else 1,
                math.ceil((part.stop + halo) / grid) * grid,
            )
            padded[axis] = range(
                max(0, part.start - halo) // first * first, min(self.sizes[axis], stop)
            )
        return Window(core, padded)

    def beside(self, plane: Plane, axis: str) -> dict[int, Plane]:
        """The planes within the halo along `axis`, by their distance."""
        at, halo = (
            [other for other in self.sizes if other not in "YX"].index(axis),
            self.halo[axis],
        )
        near = range(max(0, plane[at] - halo), min(self.sizes[axis], plane[at] + halo + 1))
        return {n - plane[at]: (*plane[:at], n, *plane[at + 1 :]) for n in near if n != plane[at]}

    def cut(self, cores: Cores, longest: Mapping[str, int]) -> Iterator[Window]:
        """Windows that cover `cores`. The first axis of `longest` changes slowest."""
        whole = self.around(cores).core
        parts = (cuts(whole[axis], length, _grid(axis)) for axis, length in longest.items())
        for chosen in itertools.product(*parts):
            yield self.around({**whole, **dict(zip(longest, chosen, strict=True))})

    def halves(self, window: Window) -> list[Window]:
        """Fewer planes if there are several, else a smaller rectangle; empty if that is tiny."""
        axis = max(window.plane_axes, key=lambda axis: len(window.core[axis]), default="Y")
        if len(window.planes) == 1:
            axis = max("YX", key=lambda axis: len(window.core[axis]))
            if len(window.core[axis]) < 2 * _SMALLEST_CORE:
                return []
        return list(self.cut(window.core, {axis: math.ceil(len(window.core[axis]) / 2)}))

    def aligned(self, axis: str, chunks: tuple[int, ...], shortest: int) -> list[range]:
        """The cores nearest to `chunks` that lie on the grid and are at least `shortest` long."""
        edges, size, grid = [0], self.sizes[axis], _grid(axis)
        for end in itertools.accumulate(chunks[:-1]):
            if min((edge := end // grid * grid) - edges[-1], size - edge) >= shortest:
                edges.append(edge)
        return list(itertools.starmap(range, itertools.pairwise([*edges, size])))
