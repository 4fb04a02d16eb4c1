"""The movies in an HDF5 or NWB file, or its images if it has none."""

import json
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.axes import UNKNOWN, guess_axes, named_axes
from napari_noise2vst.image.calibration import Spacing, calibration, spacing
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.readers.gaps import usual_interval

_SHORTEST_SIDE = 16
_NWB_MOVIES = ("TwoPhotonSeries", "OnePhotonSeries", "ImageSeries", "OpticalSeries")
Steps = dict[str, Spacing | None]


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_nwb_movie(dataset: Any) -> bool:
    kind = _text(dataset.parent.attrs.get("neurodata_type"))
    return kind in _NWB_MOVIES and dataset.name.endswith("/data")


def _pictures(file: Any) -> list[Any]:
    """NWB says which datasets are movies; its masks and tables have the same shapes."""
    found = []

    def visit(_: str, item: Any) -> None:
        is_numeric = isinstance(item, h5py.Dataset) and item.dtype.kind in "uif"
        if is_numeric and sum(size >= _SHORTEST_SIDE for size in item.shape or ()) > 1:
            found.append(item)

    file.visititems(visit)
    if "nwb_version" in file.attrs:
        return list(filter(_is_nwb_movie, found))
    return [one for one in found if one.ndim > 2] or found


def _from_nwb(dataset: Any) -> tuple[str, Steps]:
    """The plane stays as it is stored, so that the file's own masks fit the result."""
    series, steps = dataset.parent, Steps()
    if "timestamps" in series:
        steps["T"] = usual_interval(series["timestamps"][:1000])
    elif rate := series.get("starting_time") and series["starting_time"].attrs.get("rate"):
        steps["T"] = spacing(1 / float(rate), "s")
    if grid := series.get("imaging_plane/grid_spacing"):
        unit = _text(grid.attrs.get("unit", "meters"))
        for axis, size in zip("YXZ"[: dataset.ndim - 1], grid[()], strict=False):
            step = spacing(size, unit)
            steps[axis] = step and spacing(f"{step.size_in('µm'):.7g}", step.unit and "µm")
    is_optical = "Photon" in _text(series.attrs["neurodata_type"]) or dataset.shape[-1] != 3
    return ("TYXZ" if is_optical else "TYXS")[: dataset.ndim], steps


def _from_attributes(dataset: Any) -> tuple[str, Steps]:
    """As h5py, ilastik and Fiji's HDF5 plugin write them."""
    labels = [dim.label for dim in dataset.dims]
    if tags := dataset.attrs.get("axistags"):
        labels = [axis["key"] for axis in json.loads(_text(tags))["axes"]]
    sizes = np.ravel(dataset.attrs.get("element_size_um", ()))[::-1]
    return named_axes(labels), {
        axis: spacing(f"{size:.7g}", "µm") for axis, size in zip("XYZ", sizes, strict=False)
    }


def _unwritten(dataset: Any) -> tuple[str, ...]:
    if dataset.chunks is None:
        return ()
    count = math.prod(-(-n // one) for n, one in zip(dataset.shape, dataset.chunks, strict=True))
    absent = count - dataset.id.get_num_chunks()
    remark = f"{absent:,} of its {count:,} chunks were never written, and stay blank."
    return (remark,) if absent > 0 else ()


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    # Network shares often have no locks, and reading needs none.
    file, stacks = resources.enter_context(h5py.File(path, locking=False)), []
    for dataset in _pictures(file):
        letters, steps = (_from_nwb if _is_nwb_movie(dataset) else _from_attributes)(dataset)
        axes, known = (
            guess_axes(dataset.shape, letters),
            Metadata(dataset.name, calibration(**steps)),
        )
        stacks.append(Stack(dataset, axes, known, (path,), UNKNOWN in letters, _unwritten(dataset)))
    if not stacks:
        raise InputError("it holds no movie or image. If it points to other files, give those.")
    return stacks
