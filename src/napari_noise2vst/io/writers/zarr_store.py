"""OME-Zarr, through ngff-zarr."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.metadata import WHITE
from napari_noise2vst.image.pieces import Piece
from napari_noise2vst.io.writers.layout import Layout

_CHUNK = 512


@dataclass(frozen=True)
class ZarrImage:
    array: Any
    layout: Layout

    def put(self, piece: Piece) -> None:
        self.array[*self.layout.index(piece.plane)[:-2], piece.rows, piece.columns] = piece.pixels


def create(path: Path, layouts: list[Layout]) -> list[ZarrImage]:
    """An empty image of OME-Zarr 0.4, the version that Fiji's readers open."""
    # These take half a second to import, and few runs need them.
    import dask.array as da
    import zarr

    from napari_noise2vst.io.readers.zarr_store import NOTES_KEY, RECORD_KEY

    try:
        import ngff_zarr as ngff
    except ImportError as error:
        raise InputError("Writing OME-Zarr needs a package: pip install ngff-zarr") from error
    (layout,) = layouts
    known = layout.metadata
    dims = list(layout.axes.lower())
    steps = {axis.lower(): step for axis, step in known.calibration.items() if axis in layout.axes}
    chunks = {
        dim: min(size, _CHUNK if dim in "yx" else 1)
        for dim, size in zip(dims, layout.shape, strict=True)
    }
    image = ngff.to_ngff_image(
        da.zeros(layout.shape, dtype=layout.dtype, chunks=-1),
        dims=dims,
        scale={dim: steps[dim].size if dim in steps else 1.0 for dim in dims if dim != "c"},
        name="image",  # It becomes a folder, which a user's text never may.
        axes_units={dim: step.unit_name for dim, step in steps.items() if step.unit},
    )
    pyramid = ngff.to_multiscales(image, scale_factors=[], chunks=chunks, cache=False)
    record = json.loads(layout.record_text)
    if known.channel_names or known.colours:
        fits = record.get("fit", {}).get("transforms", [])
        described = []
        for index, channel in enumerate(layout.channels):
            low, high = fits[channel]["span"] if channel < len(fits) and fits[channel] else (0, 255)
            low, high = known.ranges[index] if known.ranges else (low, high)
            colour = bytes(known.colours[index] if known.colours else WHITE).hex().upper()
            name = known.channel_names[index] if known.channel_names else None
            described.append(
                ngff.OmeroChannel(colour, ngff.OmeroWindow(low, high, low, high), name)
            )
        pyramid.metadata.omero = ngff.Omero(described)
    ngff.to_ngff_zarr(
        str(path), pyramid, version="0.4", metadata_only=True, consolidate_metadata=False
    )
    attributes: Any = zarr.open_group(path, mode="r+").attrs
    named = [attributes["multiscales"][0] | {"name": known.name}]
    attributes.update({"multiscales": named, RECORD_KEY: record, NOTES_KEY: known.notes})
    return [ZarrImage(zarr.open_array(path / pyramid.metadata.datasets[0].path, mode="r+"), layout)]
