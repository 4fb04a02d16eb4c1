"""A finished stack as a stream of pieces, for the code that otherwise takes fresh ones."""

import math
from collections.abc import Iterator

from napari_noise2vst.stacks.events import Produced
from napari_noise2vst.stacks.stack import Piece, Stack

_PIXELS_PER_PIECE = 2**22


def stored_pieces(stack: Stack) -> Iterator[Produced]:
    height, width = stack.plane_shape
    band = max(1, _PIXELS_PER_PIECE // width)
    done, total = 0, math.prod(stack.data.shape)
    for plane in stack.planes(range(stack.channel_count)):
        for top in range(0, height, band):
            rows = slice(top, min(top + band, height))
            pixels = stack.read(plane, rows)
            done += pixels.size
            piece = Piece(plane, rows, slice(0, width), pixels)
            yield Produced("Writing", done, total, piece, pixels, rows.stop == height)
