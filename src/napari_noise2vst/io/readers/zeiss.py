"""Zeiss's .czi. The tiles of a mosaic are put together."""

import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as XML

import numpy as np
from pylibCZIrw import czi

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.chunks import Chunked, Index
from napari_noise2vst.image.metadata import Colour, Metadata
from napari_noise2vst.image.stack import Stack

_TYPES = {
    "Gray8": "u1",
    "Gray16": "u2",
    "Gray32Float": "f4",
    "Bgr24": "u1",
    "Bgr48": "u2",
    "Bgr96Float": "f4",
}
_LARGEST_READ = 4096  # Pixels a side; a mosaic can be far larger than memory.
_ORDER = "BVIRHTCZ"  # Block, view, illumination, rotation and phase become images of their own.


def _colour(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text[-6:])
    return red, green, blue


def _metadata(file: czi.CziReader) -> Metadata:
    root = XML.fromstring(file.raw_metadata)
    steps = {
        one.get("Id", ""): spacing(float(one.findtext("Value") or 0) * 1e6, "µm")
        for one in root.iterfind("Metadata/Scaling/Items/Distance")
    }
    dimensions = "Metadata/Information/Image/Dimensions"
    steps["T"] = spacing(root.findtext(f"{dimensions}/T/Positions/Interval/Increment"), "s")
    channels = root.findall(f"{dimensions}/Channels/Channel")
    colours = [
        one.findtext("Color") for one in root.iterfind("Metadata/DisplaySetting/Channels/Channel")
    ]
    return Metadata(
        calibration=calibration(**{axis: steps.get(axis) for axis in "TZYX"}),
        channel_names=tuple(name for one in channels if (name := one.get("Name"))),
        colours=tuple(_colour(text) for text in colours if text),
    )


def _open_scene(
    file: czi.CziReader, scene: int | None, box: czi.Rectangle, lock: threading.Lock
) -> tuple[Chunked, str]:
    bounds = {dim: range(*ends) for dim, ends in file.total_bounding_box.items()}
    outer = [dim for dim in _ORDER if len(bounds.get(dim, ())) > 1]
    first = {dim: bounds[dim].start for dim in _ORDER if dim in bounds}
    kinds = set(file.pixel_types.values())
    if len({kind.startswith("Bgr") for kind in kinds}) > 1:
        raise InputError("it mixes grey and colour channels. Export them as separate files.")
    samples = [3] * kinds.copy().pop().startswith("Bgr")

    def load(index: Index) -> Any:
        rows, columns = pixels.extent(index)[len(outer) :][:2]
        place = (
            box.x + columns.start,
            box.y + rows.start,
            columns.stop - columns.start,
            rows.stop - rows.start,
        )
        plane = first | {dim: bounds[dim][at] for dim, at in zip(outer, index, strict=False)}
        with lock:
            found = file.read(place, plane, scene)
        return (found[..., ::-1] if samples else found[..., 0])[(None,) * len(outer)]

    shape = [*(len(bounds[dim]) for dim in outer), box.h, box.w, *samples]
    chunks = [*[1] * len(outer), _LARGEST_READ, _LARGEST_READ, *samples]
    pixels = Chunked(
        shape, np.result_type(*map(_TYPES.__getitem__, kinds)), list(map(min, chunks, shape)), load
    )
    return pixels, "".join(outer) + "YX" + "S" * len(samples)


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    file, lock = resources.enter_context(czi.open_czi(str(path))), threading.Lock()
    scenes: dict[Any, czi.Rectangle] = file.scenes_bounding_rectangle_no_pyramid
    scenes = scenes or {None: file.total_bounding_rectangle_no_pyramid}
    known, stacks = _metadata(file), []
    for number, (scene, box) in enumerate(sorted(scenes.items()), 1):
        name = path.name if len(scenes) == 1 else f"{path.name} #{number}"
        stacks.append(Stack(*_open_scene(file, scene, box, lock), known | Metadata(name), (path,)))
    return stacks
