"""Writing any TIFF: first the header with room for the pixels, then each piece."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_noise2vst import __version__
from napari_noise2vst.image.pieces import Piece
from napari_noise2vst.io.readers.tiff import RECORD_TAG
from napari_noise2vst.io.writers.layout import Layout

CLASSIC_LIMIT = 2**32 - 2**25
SOFTWARE = f"napari-noise2vst {__version__}"
_BYTES_PER_PAGE = 300


def file_size(layouts: Sequence[Layout]) -> int:
    """An upper bound, in bytes."""
    total = 0
    for layout in layouts:
        pixels = math.prod(layout.shape)
        pages = pixels // math.prod(layout.stack.plane_shape)
        label = 4 * max(map(len, layout.metadata.channel_names), default=0)
        total += pixels * layout.dtype.itemsize + pages * (_BYTES_PER_PAGE + label)
        total += len(layout.record_text) + 4 * len(layout.metadata.notes) + 4096
    return total


@dataclass(frozen=True)
class TiffImage:
    """Room for one image's pixels, starting `offset` bytes into the file."""

    path: Path
    layout: Layout
    offset: int

    def put(self, piece: Piece) -> None:
        # Plain writes: a memory map would count as resident and crash on a full disk.
        layout, dtype = self.layout, self.layout.dtype.newbyteorder("<")
        samples = layout.shape[-1] if layout.axes.endswith("S") else 1
        first, sample = divmod(
            int(np.ravel_multi_index(layout.index(piece.plane), layout.shape)), samples
        )
        width = layout.stack.size("X")
        first += piece.rows.start * width + piece.columns.start
        pixels = np.ascontiguousarray(piece.pixels, dtype)
        with self.path.open("r+b") as file:
            for number, run in enumerate(
                pixels.reshape(1, -1) if pixels.shape[1] == width else pixels
            ):
                start = self.offset + (first + number * width) * samples * dtype.itemsize
                if samples > 1:
                    file.seek(start)
                    mixed = np.frombuffer(bytearray(file.read(run.nbytes * samples)), dtype)
                    mixed[sample::samples] = run
                file.seek(start)
                file.write((mixed if samples > 1 else run).data)


def reserve(writer: tifffile.TiffWriter, path: Path, layout: Layout, **options: Any) -> TiffImage:
    is_rgb = "S" in layout.axes
    options.setdefault("photometric", "rgb" if is_rgb else "minisblack")
    reserved = writer.write(
        shape=layout.shape,
        dtype=layout.dtype.newbyteorder("<"),
        extratags=[(RECORD_TAG, "s", 0, layout.record_text, True)],
        planarconfig=("contig" if layout.axes.endswith("S") else "separate") if is_rgb else None,
        software=SOFTWARE,
        returnoffset=True,
        **options,
    )
    assert reserved is not None
    return TiffImage(path, layout, reserved[0])
