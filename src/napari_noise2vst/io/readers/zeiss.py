"""Zeiss's .czi. The tiles of a mosaic are put together."""

import struct
import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as XML

import numpy as np
from pylibCZIrw import czi

from napari_noise2vst.errors import IncompleteFileError, InputError
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.chunks import Chunked, Index
from napari_noise2vst.image.metadata import Colour, Metadata
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.readers.gaps import never_taken, usual_interval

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
_DIMENSIONS = "Metadata/Information/Image/Dimensions"
# In bytes: where the header points to the attachments, and what comes before a segment's content.
_ATTACHMENTS_AT, _SEGMENT_HEADER, _PREAMBLE = 104, 32, 256


@dataclass
class _Scene:
    """What its blocks of full resolution say. The library's own ranges all start at 0."""

    kinds: dict[Index, str] = field(default_factory=dict)  # Each plane's type, by its place.
    corners: set[tuple[int, int]] = field(default_factory=set)


def _scenes(file: czi.CziReader) -> dict[int | None, _Scene]:
    scenes: dict[int | None, _Scene] = defaultdict(_Scene)

    def note(_: int, block: Any) -> bool:
        at, box = block.coordinate.to_dict(), block.logicalRect
        scene = scenes[at.get("S")]
        scene.kinds[tuple(at.get(dim, 0) for dim in _ORDER)] = block.pixelType.name
        scene.corners |= {(box.y, box.x), (box.y + box.h, box.x + box.w)}
        return True

    file.enumerate_subblocks_subset(note, only_layer0=True)
    if not scenes:
        raise IncompleteFileError("it holds no planes")
    return dict(sorted(scenes.items(), key=lambda item: item[0] or 0))


def _time_stamps(path: Path) -> list[float]:
    """The library reads no attachments."""
    with path.open("rb") as file:

        def read(form: str, at: int) -> Any:
            file.seek(at)
            return struct.unpack(form, file.read(struct.calcsize(form)))

        (directory,) = read("<q", _ATTACHMENTS_AT)
        for n in range(read("<i", directory + _SEGMENT_HEADER)[0] if directory else 0):
            at, kind = read("<12xq20x8s", directory + _SEGMENT_HEADER + _PREAMBLE + 128 * n)
            if kind.startswith(b"CZTIMS"):
                (count,) = read("<4xi", start := at + _SEGMENT_HEADER + _PREAMBLE)
                return list(read(f"<{min(count, 1000)}d", start + 8))
    return []


def _colour(text: str) -> Colour:
    red, green, blue = bytes.fromhex(text[-6:])
    return red, green, blue


def _metadata(root: XML.Element, path: Path, numbers: dict[str, list[int]]) -> Metadata:
    steps = {
        one.get("Id", ""): spacing(float(one.findtext("Value") or 0) * 1e6, "µm")
        for one in root.iterfind("Metadata/Scaling/Items/Distance")
    }
    steps["T"] = spacing(root.findtext(f"{_DIMENSIONS}/T/Positions/Interval/Increment"), "s")
    if steps["T"] is None and len(numbers["T"]) > 1:
        offsets = root.findtext(f"{_DIMENSIONS}/T/Positions/List/Offsets", "").split()
        steps["T"] = usual_interval(offsets or _time_stamps(path))
    names = [one.get("Name") for one in root.iterfind(f"{_DIMENSIONS}/Channels/Channel")]
    colours = [
        one.findtext("Color") for one in root.iterfind("Metadata/DisplaySetting/Channels/Channel")
    ]
    if len(names) > numbers["C"][-1]:  # They may describe channels that were not saved.
        names, colours = (
            [one[n] for n in numbers["C"] if n < len(one)] for one in (names, colours)
        )
    return Metadata(
        calibration=calibration(**{axis: steps.get(axis) for axis in "TZYX"}),
        channel_names=tuple(filter(None, names)),
        colours=tuple(_colour(text) for text in colours if text),
    )


def _open_scene(
    read: Any, scene: _Scene, numbers: dict[str, list[int]]
) -> tuple[Chunked, str, tuple[str, ...]]:
    outer = [dim for dim in _ORDER if len(numbers[dim]) > 1]
    kinds = set(scene.kinds.values())
    if len({kind.startswith("Bgr") for kind in kinds}) > 1:
        raise InputError("it mixes grey and colour channels. Export them as separate files.")
    samples = [3] * min(kinds).startswith("Bgr")
    (top, left), (bottom, right) = (
        end(list(scene.corners), 0).tolist() for end in (np.min, np.max)
    )

    def place_of(index: Index) -> Index:
        at = dict(zip(outer, index, strict=False))
        return tuple(numbers[dim][at.get(dim, 0)] for dim in _ORDER)

    def load(index: Index) -> Any:
        rows, columns, *_ = (extent := pixels.extent(index))[len(outer) :]
        size = [part.stop - part.start for part in extent]
        if (kind := scene.kinds.get(place := place_of(index))) is None:
            return np.zeros(size, pixels.dtype)
        box = (left + columns.start, top + rows.start, *size[len(outer) :][1::-1])
        return read(box, dict(zip(_ORDER, place, strict=True)), kind)[..., ::-1].reshape(size)

    planes = [len(numbers[dim]) for dim in outer]
    shape = [*planes, bottom - top, right - left, *samples]
    chunks = [*[1] * len(outer), _LARGEST_READ, _LARGEST_READ, *samples]
    pixels = Chunked(
        shape, np.result_type(*map(_TYPES.__getitem__, kinds)), list(map(min, chunks, shape)), load
    )
    taken = np.reshape([place_of(at) in scene.kinds for at in np.ndindex(*planes)], planes)
    return pixels, "".join(outer) + "YX" + "S" * len(samples), never_taken(outer, taken)


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    file, lock = resources.enter_context(czi.open_czi(str(path))), threading.Lock()
    scenes, root = _scenes(file), XML.fromstring(file.raw_metadata)
    places = np.array([place for scene in scenes.values() for place in scene.kinds])
    numbers = {
        dim: sorted(set(along)) if dim == "C" else list(range(min(along), max(along) + 1))
        for dim, along in zip(_ORDER, places.T.tolist(), strict=True)
    }
    names = {
        one.get("Index"): one.get("Name") for one in root.iterfind(f"{_DIMENSIONS}/S/Scenes/Scene")
    }
    known, stacks = _metadata(root, path, numbers), list[Stack]()
    for number, scene in scenes.items():

        def read(box: Any, plane: Any, kind: str, number: int | None = number) -> Any:
            with lock:
                return file.read(box, plane, number, pixel_type=kind)

        name = names.get(str(number)) or f"{path.name} #{len(stacks) + 1}"
        own = known | Metadata(name if len(scenes) > 1 else path.name)
        pixels, axes, remarks = _open_scene(read, scene, numbers)
        remarks = tuple(f"{name}: {one}" if len(scenes) > 1 else one for one in remarks)
        stacks.append(Stack(pixels, axes, own, (path,), remarks=remarks))
    return stacks
