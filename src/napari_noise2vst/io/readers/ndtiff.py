"""Micro-Manager's NDTiff, whose index lists every plane that was taken."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.metadata import Metadata


def _visited(order: NDArray[Any], axes: str) -> tuple[NDArray[Any], str]:
    """With one axis for the places where the stage has been, whatever grid they lie on."""
    others = [n for n, axis in enumerate(axes) if axis not in "TZC"]
    if not others:
        return order, axes
    order = np.moveaxis(order, others, range(len(others)))
    order = order.reshape(-1, *order.shape[len(others) :])
    visited = order[order.reshape(len(order), -1).max(1) >= 0]
    return visited, "P" + "".join(axis for axis in axes if axis in "TZC")


def arrangement(
    tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> tuple[NDArray[Any], str, Metadata]:
    """Each plane's page or -1, the axes of those, and what else the file knows."""
    folder, outer = Path(tiff.filehandle.dirname), series.axes.index("Y")
    index = {
        (entry[1], entry[2]): entry for entry in tifffile.read_ndtiff_index(folder / "NDTiff.index")
    }
    numbers = [-1 if page is None else n for n, page in enumerate(series.pages)]
    order, axes = _visited(np.reshape(numbers, series.shape[:outer]), series.axes[:outer])

    def tags_of(number: int) -> dict[str, Any]:
        page: Any = series.pages[number]
        at, name, *_, start, length, _ = index[page.parent.filehandle.name, page.dataoffsets[0]]
        text = np.fromfile(folder / name, np.uint8, length, offset=start).tobytes()
        return dict(json.loads(text)) | {"Axes": at}

    def along(axis: str, most: int | None = None) -> list[dict[str, Any]]:
        """The tags of the first plane that was taken at each step along `axis`."""
        rows = np.moveaxis(order, axes.index(axis), 0) if axis in axes else order[None]
        taken = (row[row >= 0] for row in rows.reshape(len(rows), -1)[:most])
        return [tags_of(int(row[0])) for row in taken if len(row)]

    def step(axis: str, key: str) -> float:
        values = [tags[key] for tags in along(axis, 20) if key in tags]
        return float(np.median(np.diff(values))) if len(values) > 1 else 0

    channels = along("C")
    names = (
        name if isinstance(name := tags["Axes"].get("channel"), str) else tags.get("Channel")
        for tags in channels
    )
    size = spacing(channels[0].get("PixelSizeUm"), "µm")
    steps = calibration(
        X=size,
        Y=size,
        Z=spacing(step("Z", "ZPosition_um_Intended"), "µm"),
        T=spacing(step("T", "ElapsedTime-ms") / 1000, "s"),
    )
    return order, axes, Metadata("", steps, tuple(filter(None, names)))
