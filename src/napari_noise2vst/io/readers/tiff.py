"""Opening a TIFF's series as arrays that are read plane by plane."""

import json
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_noise2vst.errors import IncompleteFileError, InputError
from napari_noise2vst.image.axes import UNKNOWN, guess_axes
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.patches import FEWEST_PIXELS
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.io.readers import (
    ndtiff,
    ome_xml,
    scanimage,
    tiff_damage,
    tiff_headers,
    tiff_makers,
)
from napari_noise2vst.io.readers.gaps import never_taken
from napari_noise2vst.io.readers.tiff_pixels import Page, pages_as_array

RECORD_TAG = 64713  # A private tag, which ImageJ and Bio-Formats pass over.


def _pixels(series: tifffile.TiffPageSeries, shape: tuple[int, ...], order: NDArray[Any]) -> Array:
    """`order` has each plane's number among the pages, or -1."""
    stored, frame = [None if one is None else Page.of(one) for one in series.pages], series.keyframe
    pages = [stored[number] if number >= 0 else None for number in order.ravel().tolist()]

    def following(number: int) -> Page:
        """ImageJ's and MetaMorph's stacks may describe only their first page."""
        first: Page | None = pages[0]
        assert first is not None
        return replace(first, offsets=[at + number * frame.nbytes for at in first.offsets])

    is_mixed = len({page.keyframe.hash for page in pages if page}) > 1
    is_described = len(pages) * frame.size >= math.prod(shape)
    return pages_as_array(shape, frame, pages.__getitem__ if is_described else following, is_mixed)


def read_record(path: Path) -> Any:
    with tifffile.TiffFile(path) as tiff:
        # Version 1 of the record took the place of the notes.
        return json.loads(
            tiff.pages.first.tags.valueof(RECORD_TAG)
            or tiff_headers.metadata_of(tiff, tiff.series[0], 0).notes
        )


def _opened(path: Path, resources: ExitStack) -> tuple[tifffile.TiffFile, list[Path], list[str]]:
    """The file under the header that describes it, any other file that holds that, and remarks."""
    tiff = resources.enter_context(tifffile.TiffFile(path))
    if tiff.is_scanimage and not tiff.is_bigtiff and tiff.filehandle.size < 2**31:
        # tifffile would compute the pages instead of following their links, and may lose the last.
        tiff = resources.enter_context(tifffile.TiffFile(path, is_scanimage=False))
    tiff_damage.check_chain(tiff)
    tiff_damage.check_header(tiff)
    if (header := tiff.ome_metadata) is None or tiff.is_mmstack:
        return tiff, [], []
    companions = [path.with_name(name)] if (name := ome_xml.companion_of(header)) else []
    for companion in companions:
        if not companion.is_file():
            lacking = (
                f"its axes and calibration are in {companion.name}, which is not in its folder"
            )
            if len(tiff.pages) > 1:
                raise IncompleteFileError(lacking)
            return tiff, [], [f"It is one plane of a series; {lacking}."]
        if companion.suffix.lower() not in (".ome", ".xml"):
            # It holds planes too, which tifffile would seek in whichever file it was given.
            return resources.enter_context(tifffile.TiffFile(companion)), companions, []
        header = companion.read_text("utf-8-sig")
    if (header := ome_xml.own_part(header, path.name)) != tiff.ome_metadata:
        tiff = resources.enter_context(tifffile.TiffFile(path, omexml=header))
    return tiff, companions, []


def _series_of(tiff: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """tifffile parts one stack if it was written bit by bit, or compressed in several ways."""
    alike: dict[object, list[tifffile.TiffPageSeries]] = {}
    for one in tiff.series:
        frame = one.keyframe
        # Parts that grow along their first axis may differ in its length.
        grows = one.axes[0] in "QIT" and one.size > frame.size
        part = (one.shape[grows:], one.axes[grows:])
        is_plain = one.kind in ("generic", "shaped") and not one.is_truncated
        key = (*part, frame.shape, frame.dtype, frame.is_reduced, one.name)
        alike.setdefault(key if is_plain else id(one), []).append(one)
    found = []
    for kind, (first, *others) in alike.items():
        if others and isinstance(kind, tuple):
            (shape, axes, *_), parts = kind, (first, *others)
            pages = [page for one in parts for page in one.pages if page is not None]
            count = sum(one.size for one in parts) // math.prod(shape)
            along = "T" if first.axes[0] == "T" else "I"
            first = tifffile.TiffPageSeries(
                sorted(pages, key=lambda page: page.index),
                (count, *shape),
                first.dtype,
                along + axes,
            )
        found.append(first)
    return found


def _arrangement(
    tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> tuple[NDArray[Any], tuple[int, ...], str, Metadata]:
    """Each plane's page or -1, the shape, the axes, and what else the maker's header knows."""
    frame = series.keyframe
    is_scanimage = frame.is_scanimage and not (tiff.is_imagej or tiff.is_ome)
    if is_scanimage or series.kind == "ndtiff":
        order, axes, known = (scanimage if is_scanimage else ndtiff).arrangement(tiff, series)
        return order, (*order.shape, *frame.shape), axes + frame.axes, known
    order = np.array([-1 if page is None else n for n, page in enumerate(series.pages)])
    if order.size == math.prod(outer := series.shape[: series.ndim - frame.ndim]):
        order = order.reshape(outer)
    return order, series.shape, tiff_headers.axes_of(series), Metadata()


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    tiff, companions, remarks = _opened(path, resources)
    tiff_damage.check_count(tiff)
    every, stacks = _series_of(tiff), list[Stack]()
    for number, series in enumerate(every):
        if stacks and (series.keyframe.is_reduced or series.size < FEWEST_PIXELS):
            continue  # A thumbnail.
        files = tiff_damage.files_of(tiff, series)
        order, shape, letters, own = _arrangement(tiff, series)
        known, axes = (
            tiff_headers.metadata_of(tiff, series, number) | own,
            guess_axes(shape, letters),
        )
        name = known.name or (path.name if len(every) == 1 else f"{path.name} #{len(stacks) + 1}")
        stacks.append(
            Stack(
                _pixels(series, shape, order),
                axes,
                replace(known, name=name),
                (path, *companions, *sorted(file for file in files if not file.samefile(path))),
                UNKNOWN in letters,
                (*remarks, *never_taken(axes, order >= 0)),
                tiff_makers.is_thumbnail(tiff),
            )
        )
    held = {Path(page.parent.filehandle.path) for series in every for page in series.pages if page}
    if not any(file.samefile(path) for file in held):
        raise InputError(
            "its header describes only other files, so it may have been renamed. Give it back the "
            "name that the microscope gave it."
        )
    return stacks
