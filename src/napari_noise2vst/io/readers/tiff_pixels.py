"""A TIFF's pages as an array that is read a few strips or tiles at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_noise2vst.image.chunks import Chunked, Index

_BAND_BYTES = 2**20


@dataclass(frozen=True)
class Page:
    """Where one page's pixels are. It outlives the open file, and any thread may read it."""

    path: Path
    offsets: Sequence[int]
    counts: Sequence[int]
    keyframe: tifffile.TiffPage
    decode: Callable[..., Any]
    tables: bytes | None

    @classmethod
    def of(cls, page: tifffile.TiffPage | tifffile.TiffFrame) -> "Page":
        path, keyframe = Path(page.parent.filehandle.path), page.keyframe
        assert keyframe is not None
        tables = page.jpegtables or keyframe.jpegtables
        return cls(path, page.dataoffsets, page.databytecounts, keyframe, keyframe.decode, tables)

    @property
    def is_plain(self) -> bool:
        """Whether the pixels lie in the file as they would in memory."""
        ends = map(sum, zip(self.offsets, self.counts, strict=False))
        return self.keyframe.is_final and all(
            map(int.__eq__, map(int, ends), map(int, self.offsets[1:]))
        )

    def _plain_rows(self, top: int, band: NDArray[Any]) -> None:
        stored = band.dtype.newbyteorder(self.keyframe.parent.byteorder)
        with self.path.open("rb") as file:
            for layer, rows in enumerate(band.reshape(-1, *band.shape[2:])):
                file.seek(
                    self.offsets[0] + (layer * self.keyframe.imagelength + top) * rows[0].nbytes
                )
                rows[:] = np.frombuffer(file.read(rows.nbytes), stored).reshape(rows.shape)

    def read(self, rows: slice, columns: slice) -> NDArray[Any]:
        """A rectangle made of whole strips or tiles: (samples, depth, Y, X, samples)."""
        frame = self.keyframe
        separate, depth, length, width, contiguous = frame.shaped
        size = (rows.stop - rows.start, columns.stop - columns.start)
        pixels = np.zeros((separate, depth, *size, contiguous), frame.dtype)
        if size[1] == width and self.is_plain:
            self._plain_rows(rows.start, pixels)
            return pixels
        tall, wide = _segment(frame)
        layers = separate * math.ceil(depth / frame.tiledepth)
        down, across = math.ceil(length / tall), math.ceil(width / wide)
        numbers = [
            (layer * down + row) * across + column
            for layer in range(layers)
            for row in range(rows.start // tall, math.ceil(rows.stop / tall))
            for column in range(columns.start // wide, math.ceil(columns.stop / wide))
        ]
        with self.path.open("rb") as file:
            for number in numbers:
                file.seek(self.offsets[number])
                part, (sample, z, y, x, _), _ = self.decode(
                    file.read(self.counts[number]),
                    number,
                    jpegtables=self.tables,
                    jpegheader=frame.jpegheader,
                )
                part = part[: depth - z, : rows.stop - y, : columns.stop - x]
                y, x = y - rows.start, x - columns.start
                if part.shape[1]:
                    pixels[
                        sample,
                        z : z + len(part),
                        max(y, 0) : y + part.shape[1],
                        x : x + part.shape[2],
                    ] = part[:, max(-y, 0) :]
        return pixels


def _segment(frame: tifffile.TiffPage) -> tuple[int, int]:
    if frame.is_tiled:
        return frame.tilelength, frame.tilewidth
    return frame.rowsperstrip, frame.imagewidth


def pages_as_array(
    shape: tuple[int, ...],
    frame: tifffile.TiffPage,
    page_at: Callable[[int], Page | None],
    is_mixed: bool,
) -> Chunked:
    """Pages shaped as `frame`, one after another in an array of `shape`. None is a blank page."""
    leading = next(n for n in range(len(shape) + 1) if math.prod(shape[n:]) <= frame.size)
    chunks, cut = [1] * leading + list(shape[leading:]), []
    # Pages are read whole if they are stored in several ways, or were described by another shape.
    long = [n for n in range(leading, len(shape)) if shape[n] > 1]
    if not is_mixed and (
        [shape[n] for n in long] == [n for n in frame.shaped if n > 1]
        and min(frame.shaped[2:4]) > 1
    ):
        cut = long[-3:-1] if frame.shaped[4] > 1 else long[-2:]
        tall, wide = (1, frame.imagewidth) if frame.is_final else _segment(frame)
        if not frame.is_tiled:
            tall *= max(1, _BAND_BYTES * frame.imagelength // (tall * frame.nbytes))
        chunks[cut[0]], chunks[cut[1]] = tall, wide

    def load(index: Index) -> NDArray[Any]:
        extent = array.extent(index)
        size = [part.stop - part.start for part in extent]
        page = page_at(
            int(np.ravel_multi_index(index[:leading], shape[:leading])) if leading else 0
        )
        if page is None:
            return np.zeros(size, frame.dtype)
        whole = [slice(0, side) for side in frame.shaped[2:4]]
        return page.read(*([extent[n] for n in cut] or whole)).reshape(size)

    array = Chunked(shape, np.dtype(frame.dtype), chunks, load)
    return array
