"""Refusing a TIFF that holds less than it claims, where tifffile would fill in zeros."""

import math
import struct
from pathlib import Path

import tifffile

from napari_noise2vst.errors import IncompleteFileError
from napari_noise2vst.image.limits import readable_size
from napari_noise2vst.io.readers import ome_xml

_HEADER_TAGS = (270, 50839)  # The description, and ImageJ's labels and tables.
_HIGHEST_COMPRESSION = 100_000


def check_chain(tiff: tifffile.TiffFile) -> None:
    """tifffile only logs a file that ends early, and returns the pages before the cut."""
    handle, size = tiff.filehandle, tiff.filehandle.size
    if not len(tiff.pages):
        raise IncompleteFileError("it is truncated: it ends before its first image")
    # ScanImage's links overflow at 2 GB.
    is_linked = tiff.is_bigtiff or not tiff.is_scanimage
    if is_linked and (link := tiff.pages.next_page_offset) is not None:
        handle.seek(link)
        following = handle.read(tiff.tiff.offsetsize)
        if (
            len(following) < tiff.tiff.offsetsize
            or struct.unpack(tiff.tiff.offsetformat, following)[0]
        ):
            raise IncompleteFileError(
                f"it is truncated: it ends at byte {size:,}, before its last images"
            )


def check_header(tiff: tifffile.TiffFile) -> None:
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


def _check_segments(page: tifffile.TiffPage | tifffile.TiffFrame, name: str) -> None:
    frame = page.keyframe
    assert frame is not None
    held, claimed = sum(map(bool, page.databytecounts)), math.prod(frame.chunked)
    if held < claimed and not frame.is_final:
        kind = "tiles" if frame.is_tiled else "strips"
        raise IncompleteFileError(
            f"{name} is truncated: a plane holds {held} of its {claimed} {kind}"
        )


def _were_never_taken(tiff: tifffile.TiffFile) -> bool:
    """Whether every plane that the header lists is there, as when a channel has no Z-stack."""
    stored = sum(page is not None for series in tiff.series for page in series.pages)
    if tiff.is_ndtiff:
        index = Path(tiff.filehandle.dirname) / "NDTiff.index"
        return stored >= len({str(entry[0]) for entry in tifffile.read_ndtiff_index(index)})
    return tiff.ome_metadata is not None and stored >= ome_xml.planes_listed(tiff.ome_metadata)


def files_of(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> set[Path]:
    """The files that hold `series`, all of whose pixels must be there."""
    sizes, absent = {}, 0
    for page in series.pages:
        if page is None:
            absent += 1
            continue
        handle = page.parent.filehandle
        sizes[Path(handle.path)] = handle.size
        _check_segments(page, handle.name)
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
        if series.is_truncated:  # ImageJ's large files describe only their first page.
            end = page.dataoffsets[0] + series.nbytes
        if end > handle.size:
            raise IncompleteFileError(
                f"{handle.name} is truncated: it has {handle.size:,} bytes and its header "
                f"needs {end:,}"
            )
    if absent and not _were_never_taken(tiff):
        raise IncompleteFileError(
            f"{absent} of its {len(series.pages)} planes are missing: it is truncated, or other "
            "files of its series are not in its folder"
        )
    stored = (
        series.size
        * series.keyframe.bitspersample
        // 8
        * (len(series.pages) - absent)
        // len(series.pages)
    )
    is_compressed = any(page.compression != 1 for page in series.pages if page)
    expansion = _HIGHEST_COMPRESSION if is_compressed else 1
    if stored > expansion * sum(sizes.values()) and not series.keyframe.is_tiled:
        raise IncompleteFileError(
            f"its header claims shape {series.shape}, {readable_size(stored)}, in a file of "
            f"{readable_size(sum(sizes.values()))}"
        )
    return set(sizes)


def check_count(tiff: tifffile.TiffFile) -> None:
    declared = (tiff.imagej_metadata or {}).get("images", 0)
    # ImageJ counts the samples of 48-bit RGB as images.
    found = sum(
        one.size // one.keyframe.size * (one.keyframe.samplesperpixel if one.dtype != "u1" else 1)
        for one in tiff.series
    )
    if declared > found and not tiff.is_ome:
        raise IncompleteFileError(
            f"it is truncated: it holds {found} of the {declared} images in its header"
        )
