"""OME-Zarr, through ngff-zarr."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zarr

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.axes import UNKNOWN, guess_axes, named_axes
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack

RECORD_KEY, NOTES_KEY = "napari-noise2vst", "notes"


def ngff_library() -> Any:
    try:
        import ngff_zarr
    except ImportError as error:
        raise InputError("OME-Zarr needs one more package: pip install ngff-zarr") from error
    return ngff_zarr


def _images(group: zarr.Group) -> Iterator[zarr.Group]:
    """The images in a store, which may be a plate or a collection; labels are not images."""
    attributes: Any = group.attrs.asdict()
    if "multiscales" in attributes.get("ome", attributes):
        yield group
    else:
        for _, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
            yield from _images(child)


def _absent(array: zarr.Array[Any]) -> tuple[str, ...]:
    if (absent := array.nchunks - array.nchunks_initialized) <= 0:
        return ()
    return (
        f"{absent:,} of its {array.nchunks:,} chunks are absent, and were read as "
        f"{array.fill_value}. "
        "Zarr leaves out blank chunks, but so does an unfinished copy.",
    )


def _open_image(path: Path, group: zarr.Group) -> Stack:
    pyramid = ngff_library().from_ngff_zarr(str(path / group.path))
    image, omero = pyramid.images[0], pyramid.metadata.omero
    letters = "".join(dim.upper() if dim in tuple("tczyx") else UNKNOWN for dim in image.dims)
    attributes: Any = group.attrs.asdict()
    described = attributes.get("ome", attributes)["multiscales"][0]
    on_top = described.get("coordinateTransformations") or []
    factors = next((one["scale"] for one in on_top if "scale" in one), [1] * len(image.dims))
    own = next(
        one["scale"]
        for one in described["datasets"][0]["coordinateTransformations"]
        if "scale" in one
    )
    steps = {
        dim.upper(): spacing(size * factor, (image.axes_units or {}).get(dim))
        for dim, size, factor in zip(image.dims, own, factors, strict=True)
        if dim in tuple("tzyx")
    }
    channels = omero.channels if omero else []
    colours = [bytes.fromhex(channel.color[-6:]) for channel in channels if channel.color]
    metadata = Metadata(
        name=f"{path.name} {group.path}".strip(),
        calibration=calibration(**steps),
        channel_names=tuple(channel.label for channel in channels if channel.label),
        colours=tuple((red, green, blue) for red, green, blue in colours),
        ranges=tuple((one.window.start, one.window.end) for one in channels if one.window),
        notes=str(attributes.get(NOTES_KEY, "")),
    )
    pixels = zarr.open_array(path / group.path / pyramid.metadata.datasets[0].path, mode="r")
    return Stack(
        pixels,
        guess_axes(image.data.shape, letters),
        metadata,
        (path,),
        UNKNOWN in letters,
        _absent(pixels),
    )


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        letters = named_axes(getattr(root.metadata, "dimension_names", None) or [""] * root.ndim)
        return [
            Stack(
                root,
                guess_axes(root.shape, letters),
                Metadata(path.name),
                (path,),
                UNKNOWN in letters,
                _absent(root),
            )
        ]
    if stacks := [_open_image(path, group) for group in _images(root)]:
        return stacks
    raise ValueError("it holds no OME-Zarr image")


def read_record(path: Path) -> Any:
    return zarr.open(path, mode="r").attrs.get(RECORD_KEY)
