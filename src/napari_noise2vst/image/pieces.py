"""Pixels on their way from the network, or from a finished stack, to a layer or a file."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.support.progress import Progress

_PIXELS_PER_PIECE = 2**22


@dataclass(frozen=True)
class Piece:
    """A rectangle of one plane, with rows along Y."""

    plane: Plane
    rows: slice
    columns: slice
    pixels: NDArray[Any]

    def place(self, stack: Stack, target: Any, part: Mapping[str, range] | None = None) -> None:
        """Write it into `target`, an array of the stack's shape, or of that `part` of it."""
        starts = [part[axis].start if part and axis in part else 0 for axis in stack.axes]
        key = (
            slice(at.start - start, at.stop - start) if isinstance(at, slice) else at - start
            for at, start in zip(
                stack.key(self.plane, self.rows, self.columns), starts, strict=True
            )
        )
        target[*key] = stack.oriented(self.pixels)


@dataclass(frozen=True)
class Produced(Progress):
    """A finished rectangle, as each named output and as it was. `done` counts pixels."""

    outputs: dict[str, Piece]
    raw: NDArray[Any]
    ends_plane: bool
    is_final: bool = True  # Else it is a preview, which a better piece will replace.

    @property
    def piece(self) -> Piece:
        """The first output."""
        return next(iter(self.outputs.values()))


def stored_pieces(stack: Stack, output: str = "result") -> Iterator[Produced]:
    """A finished stack, for the code that otherwise takes fresh pieces."""
    height, width = stack.plane_shape
    band = max(1, _PIXELS_PER_PIECE // width)
    done, total = 0, math.prod(stack.data.shape)
    for plane in stack.planes(range(stack.channel_count)):
        for top in range(0, height, band):
            rows = slice(top, min(top + band, height))
            pixels = stack.read(plane, rows)
            done += pixels.size
            piece = Piece(plane, rows, slice(0, width), pixels)
            yield Produced("Writing", done, total, {output: piece}, pixels, rows.stop == height)
