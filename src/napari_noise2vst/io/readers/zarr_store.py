"""OME-Zarr and plain Zarr arrays. Only the axes and scales are needed, whatever the version."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import zarr

from napari_noise2vst.image.axes import UNKNOWN, guess_axes, named_axes
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.watching import files_in

RECORD_KEY, NOTES_KEY = "napari-noise2vst", "notes"


def _images(group: zarr.Group) -> Iterator[zarr.Group]:
    """The images in a store, which may be a plate or a collection; labels are not images."""
    attributes: Any = group.attrs.asdict()
    if "multiscales" in attributes.get("ome", attributes):
        yield group
    else:
        for _, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
            yield from _images(child)


def _absent(path: Path, array: zarr.Array[Any]) -> tuple[str, ...]:
    """By the files that there are: zarr would ask after every chunk that there could be."""
    sides = array.shards or array.chunks
    count = math.prod(-(-size // side) for size, side in zip(array.shape, sides, strict=True))
    stored = sum(
        file.name[0].isdigit() or file.name[0] == "c" for file in files_in(path / array.path)
    )
    return (
        f"{count - stored:,} of its {count:,} chunks are absent, and were read as "
        f"{array.fill_value}. Zarr leaves out blank chunks, but so does an unfinished copy.",
    ) * (stored < count)


def _stack(path: Path, array: zarr.Array[Any], names: list[Any], known: Metadata) -> Stack:
    letters = named_axes(names)
    stack = Stack(array, guess_axes(array.shape, letters), known, (path,), UNKNOWN in letters)
    return replace(stack, remarks=_absent(path, array))


def _scales(transformations: Any) -> Iterator[list[float]]:
    for one in transformations or ():
        yield from [one["scale"]] if "scale" in one else _scales(one.get("transformations"))


def _channels(channels: list[dict[str, Any]]) -> Metadata:
    colours = [bytes.fromhex(one["color"][-6:]) for one in channels if one.get("color")]
    windows = [
        one["window"] for one in channels if {"start", "end"} <= set(one.get("window") or ())
    ]
    return Metadata(
        channel_names=tuple(str(one["label"]) for one in channels if one.get("label") is not None),
        colours=tuple((red, green, blue) for red, green, blue in colours),
        ranges=tuple((window["start"], window["end"]) for window in windows),
    )


def _open_image(path: Path, group: zarr.Group) -> Stack:
    attributes: Any = group.attrs.asdict()
    ome = attributes.get("ome", attributes)
    described = ome["multiscales"][0]
    level = described["datasets"][0]
    array = group[level["path"]]
    assert isinstance(array, zarr.Array)
    # Versions before 0.4 give only the names, or none; those from 0.6 have coordinate systems.
    system = (described.get("coordinateSystems") or [described])[0]
    axes = [one if isinstance(one, dict) else {"name": one} for one in system.get("axes", "tczyx")]
    scales = [
        scale
        for one in (level, described)
        for scale in _scales(one.get("coordinateTransformations"))
    ]
    names = [axis["name"] for axis in axes]
    steps = {
        letter: spacing(math.prod(factors), axis.get("unit"))
        for letter, axis, *factors in zip(named_axes(names), axes, *scales, strict=True)
        if letter in "TZYX" and factors
    }
    known = _channels((ome.get("omero") or {}).get("channels", [])) | Metadata(
        f"{path.name} {group.path}".strip(),
        calibration(**steps),
        notes=str(attributes.get(NOTES_KEY, "")),
    )
    return _stack(path, array, names, known)


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        names = getattr(root.metadata, "dimension_names", None) or [""] * root.ndim
        return [_stack(path, root, list(names), Metadata(path.name))]
    if stacks := [_open_image(path, group) for group in _images(root)]:
        return stacks
    raise ValueError("it holds no OME-Zarr image")


def read_record(path: Path) -> Any:
    return zarr.open(path, mode="r").attrs.get(RECORD_KEY)
