"""Pixels on their way from the network, or from a finished stack, to a layer or a file."""

import math
from collections.abc import Iterator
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

    def place(self, stack: Stack, target: Any) -> None:
        """Write it into `target`, an array of the stack's shape."""
        target[stack.key(self.plane, self.rows, self.columns)] = stack.oriented(self.pixels)


@dataclass(frozen=True)
class Produced(Progress):
    """A finished rectangle, as each named output and as it was. `done` counts pixels."""

    outputs: dict[str, Piece]
    raw: NDArray[Any]
    ends_plane: bool

    @property
    def piece(self) -> Piece:
        return self.outputs["result"]


def stored_pieces(stack: Stack) -> Iterator[Produced]:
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
            yield Produced("Writing", done, total, {"result": piece}, pixels, rows.stop == height)
