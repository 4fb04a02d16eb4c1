"""Opening a TIFF's series as arrays that are read plane by plane."""

import math
import struct
import threading
from pathlib import Path
from typing import Any

import tifffile
import zarr

from napari_noise2vst.errors import IncompleteFileError
from napari_noise2vst.stacks.files import tiff_headers
from napari_noise2vst.stacks.limits import readable_size
from napari_noise2vst.stacks.sampling import FEWEST_PIXELS
from napari_noise2vst.stacks.stack import Stack

_LARGEST_PAGE_READ = 2**26  # Bytes; larger pages are read by strip or tile.
_HIGHEST_COMPRESSION = 100_000


class _Series:
    """Reads from the open file; one thread at a time, since they share its position."""

    def __init__(self, series: tifffile.TiffPageSeries, lock: threading.Lock) -> None:
        self.shape, self.dtype = series.shape, series.dtype
        self._series, self._lock = series, lock
        self._array: Any = None

    def __getitem__(self, key: Any) -> Any:
        with self._lock:
            if self._array is None:
                mode = "page" if self._series.keyframe.nbytes <= _LARGEST_PAGE_READ else "strile"
                self._array = zarr.open(self._series.aszarr(level=0, chunkmode=mode), mode="r")
            return self._array[key]


def _check_chain(tiff: tifffile.TiffFile) -> None:
    """tifffile only logs a file that ends early, and returns the pages before the cut."""
    handle, size = tiff.filehandle, tiff.filehandle.size
    if not len(tiff.pages):
        raise IncompleteFileError("it is truncated: it ends before its first image")
    if tiff.is_scanimage and not tiff.is_bigtiff:
        # tifffile computes these files' pages instead of following links, which overflow at 2 GB.
        if size < 2**31:
            with tifffile.TiffFile(handle.path, is_scanimage=False) as linked:
                _check_chain(linked)
    elif (link := tiff.pages.next_page_offset) is not None:
        handle.seek(link)
        following = handle.read(tiff.tiff.offsetsize)
        if (
            len(following) < tiff.tiff.offsetsize
            or struct.unpack(tiff.tiff.offsetformat, following)[0]
        ):
            raise IncompleteFileError(
                f"it is truncated: it ends at byte {size:,}, before its last images"
            )


def _files_of(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> set[Path]:
    """The files that hold `series`, all of whose pixels must be there."""
    sizes, absent = {}, 0
    for page in series.pages:
        if page is None:
            absent += 1
            continue
        handle = page.parent.filehandle
        sizes[Path(handle.path)] = handle.size
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
        if series.is_truncated:  # ImageJ's large files describe only their first page.
            end = page.dataoffsets[0] + series.nbytes
        if end > handle.size:
            raise IncompleteFileError(
                f"{handle.name} is truncated: it has {handle.size:,} bytes and its header "
                f"needs {end:,}"
            )
    if absent:
        raise IncompleteFileError(
            f"{absent} of its {len(series.pages)} planes are missing: it is truncated, or other "
            "files of its series are not in its folder"
        )
    expansion = 1 if series.keyframe.compression == 1 else _HIGHEST_COMPRESSION
    stored = series.size * series.keyframe.bitspersample // 8
    if stored > expansion * sum(sizes.values()) and not series.keyframe.is_tiled:
        raise IncompleteFileError(
            f"its header claims shape {series.shape}, {readable_size(stored)}, in a file of "
            f"{readable_size(sum(sizes.values()))}"
        )
    return set(sizes)


def _check_count(tiff: tifffile.TiffFile) -> None:
    declared = (tiff.imagej_metadata or {}).get("images", 0)
    found = sum(math.prod(s.shape) // s.keyframe.size for s in tiff.series)
    if declared > found and not tiff.is_ome:
        raise IncompleteFileError(
            f"it is truncated: it holds {found} of the {declared} images in its header"
        )


def open_series(tiff: tifffile.TiffFile, path: Path) -> list[Stack]:
    _check_chain(tiff)
    _check_count(tiff)
    lock = threading.Lock()
    stacks: list[Stack] = []
    for series, header in zip(tiff.series, tiff_headers.describe(tiff), strict=True):
        if stacks and (series.keyframe.is_reduced or series.size < FEWEST_PIXELS):
            continue  # A thumbnail.
        files = (path, *sorted(_files_of(tiff, series) - {path.absolute()}))
        name = header.name or (
            path.name if len(tiff.series) == 1 else f"{path.name} #{len(stacks) + 1}"
        )
        axes = tiff_headers.axes_of(tiff, series)
        stacks.append(
            Stack(
                _Series(series, lock),
                axes,
                name,
                header.calibration,
                header.channel_names,
                header.colours,
                files,
            )
        )
    return stacks
