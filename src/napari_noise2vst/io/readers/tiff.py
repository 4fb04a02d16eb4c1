"""Opening a TIFF's series as arrays that are read plane by plane."""

import json
import math
import struct
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import tifffile

from napari_noise2vst.errors import IncompleteFileError
from napari_noise2vst.image.limits import readable_size
from napari_noise2vst.image.patches import FEWEST_PIXELS
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.io.readers import tiff_headers
from napari_noise2vst.io.readers.tiff_pixels import Page, pages_as_array

_HEADER_TAGS = (270, 50839)  # The description, and ImageJ's labels and tables.
_HIGHEST_COMPRESSION = 100_000


def _pixels(series: tifffile.TiffPageSeries) -> Array:
    pages, frame = (
        [None if page is None else Page.of(page) for page in series.pages],
        series.keyframe,
    )

    def following(number: int) -> Page:
        """ImageJ's and MetaMorph's stacks may describe only their first page."""
        first = pages[0]
        assert first is not None
        return replace(first, offsets=[at + number * frame.nbytes for at in first.offsets])

    is_described = len(pages) * frame.size >= series.size
    return pages_as_array(series.shape, frame, pages.__getitem__ if is_described else following)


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


def _check_header(tiff: tifffile.TiffFile) -> None:
    """tifffile drops a tag whose value lies past the file's end, as OME-XML does if it is cut."""
    handle, form = tiff.filehandle, tiff.tiff
    handle.seek(tiff.pages.first.offset)
    (count,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
    for code, _, length, value in struct.iter_unpack(
        form.tagheaderformat, handle.read(count * form.tagsize)
    ):
        if code in _HEADER_TAGS and length > len(value):
            end = struct.unpack_from(form.offsetformat, value)[0] + length
            if end > handle.size:
                raise IncompleteFileError(
                    f"it is truncated: it has {handle.size:,} bytes and its header needs {end:,}"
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


def read_record(path: Path) -> Any:
    with tifffile.TiffFile(path) as tiff:
        return json.loads(tiff_headers.metadata_of(tiff)[0].notes)


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    tiff = resources.enter_context(tifffile.TiffFile(path))
    _check_chain(tiff)
    _check_header(tiff)
    _check_count(tiff)
    stacks: list[Stack] = []
    for series, header in zip(tiff.series, tiff_headers.metadata_of(tiff), strict=True):
        if stacks and (series.keyframe.is_reduced or series.size < FEWEST_PIXELS):
            continue  # A thumbnail.
        files = (path, *sorted(_files_of(tiff, series) - {path.absolute()}))
        name = header.name or (
            path.name if len(tiff.series) == 1 else f"{path.name} #{len(stacks) + 1}"
        )
        axes = tiff_headers.axes_of(tiff, series)
        stacks.append(Stack(_pixels(series), axes, replace(header, name=name), files))
    return stacks
