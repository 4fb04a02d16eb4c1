"""OME-Zarr, through ngff-zarr."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import zarr

from napari_noise2vst.errors import InputError
from napari_noise2vst.stacks.axes import UNKNOWN, guess_axes
from napari_noise2vst.stacks.calibration import calibration, spacing
from napari_noise2vst.stacks.files.layout import Layout
from napari_noise2vst.stacks.stack import WHITE, Piece, Stack

RECORD_KEY = "napari-noise2vst"
_CHUNK = 512


def _ngff() -> Any:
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


def _open_image(path: Path, group: zarr.Group) -> Stack:
    pyramid = _ngff().from_ngff_zarr(str(path / group.path))
    image, omero = pyramid.images[0], pyramid.metadata.omero
    letters = "".join(dim.upper() if dim in tuple("tczyx") else UNKNOWN for dim in image.dims)
    units = image.axes_units or {}
    steps = {dim.upper(): spacing(image.scale.get(dim), units.get(dim)) for dim in "tzyx"}
    channels = omero.channels if omero else []
    colours = [bytes.fromhex(channel.color[-6:]) for channel in channels if channel.color]
    return Stack(
        data=zarr.open_array(path / group.path / pyramid.metadata.datasets[0].path, mode="r"),
        axes=guess_axes(image.data.shape, letters),
        name=f"{path.name} {group.path}".strip(),
        calibration=calibration(**steps),
        channel_names=tuple(channel.label for channel in channels if channel.label),
        colours=tuple((red, green, blue) for red, green, blue in colours),
        files=(path,),
    )


def open_images(path: Path) -> list[Stack]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return [Stack(root, guess_axes(root.shape), path.name, files=(path,))]
    if stacks := [_open_image(path, group) for group in _images(root)]:
        return stacks
    raise ValueError("it holds no OME-Zarr image")


def read_record(path: Path) -> Any:
    return zarr.open(path, mode="r").attrs.get(RECORD_KEY)


@dataclass(frozen=True)
class ZarrImage:
    array: Any
    layout: Layout

    def put(self, piece: Piece) -> None:
        self.array[*self.layout.index(piece.plane)[:-2], piece.rows, piece.columns] = piece.pixels


def create(path: Path, layout: Layout) -> ZarrImage:
    """An empty image of OME-Zarr 0.4, the version that Fiji's readers open."""
    ngff = _ngff()
    dims = list(layout.axes.lower())
    steps = {axis.lower(): step for axis, step in layout.calibration.items() if axis in layout.axes}
    chunks = {
        dim: min(size, _CHUNK if dim in "yx" else 1)
        for dim, size in zip(dims, layout.shape, strict=True)
    }
    image = ngff.to_ngff_image(
        da.zeros(layout.shape, dtype=layout.dtype, chunks=-1),
        dims=dims,
        scale={dim: steps[dim].size if dim in steps else 1.0 for dim in dims if dim != "c"},
        name=layout.name,
        axes_units={dim: step.unit_name for dim, step in steps.items() if step.unit},
    )
    pyramid = ngff.to_multiscales(image, scale_factors=[], chunks=chunks, cache=False)
    record = json.loads(layout.record)
    if layout.channel_names or layout.colours:
        fits = record.get("fit", {}).get("transforms", [])
        described = []
        for index, channel in enumerate(layout.channels):
            low, high = fits[channel]["span"] if fits and fits[channel] else (0, 255)
            colour = bytes(layout.colours[index] if layout.colours else WHITE).hex().upper()
            name = layout.channel_names[index] if layout.channel_names else None
            described.append(
                ngff.OmeroChannel(colour, ngff.OmeroWindow(low, high, low, high), name)
            )
        pyramid.metadata.omero = ngff.Omero(described)
    ngff.to_ngff_zarr(
        str(path), pyramid, version="0.4", metadata_only=True, consolidate_metadata=False
    )
    zarr.open_group(path, mode="r+").attrs[RECORD_KEY] = record
    return ZarrImage(zarr.open_array(path / pyramid.metadata.datasets[0].path, mode="r+"), layout)
