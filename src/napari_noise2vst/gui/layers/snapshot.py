"""What a layer says about itself, copied so that a background thread can use it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari.layers import Image

from napari_noise2vst.image.axes import UNKNOWN, named_axes
from napari_noise2vst.image.calibration import Spacing, spacing
from napari_noise2vst.image.metadata import Colour, colour_of
from napari_noise2vst.image.stack import Array

METADATA_KEY = "noise2vst"
ORIGIN_KEY = "noise2vst_series"  # Which of its file's series a layer from our reader is.
FILE_KEY = "noise2vst_file"  # napari knows of no file behind a layer that the dock opened.
SPLIT_SUFFIX = re.compile(r" layer (\d+)$")


def full_resolution(layer: Image) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def file_behind(layer: Image) -> Path | None:
    """Its own, or that of the layer that it was duplicated from."""
    if path := layer.source.path or layer.metadata.get(FILE_KEY):
        return Path(path)
    parent = layer.source.parent and layer.source.parent()
    return file_behind(parent) if parent else None


def _letters(layer: Image) -> str:
    return named_axes(layer.axis_labels).replace("S", UNKNOWN) + "S" * bool(layer.rgb)


@dataclass(frozen=True)
class Snapshot:
    data: Array
    name: str
    letters: str  # "?" where the layer's axis label says nothing.
    steps: tuple[Spacing | None, ...]
    colour: Colour
    made: dict[str, Any]  # What this plugin stored in a layer that it made.
    files: tuple[Path, ...] = ()  # Those that it may be from; pixels are compared to make sure.
    is_file_certain: bool = False
    series: int = 0
    is_from_a_plugin: bool = False  # Whose reader may have made up its scale.
    parent: "Snapshot | None" = None  # The layer that it is a projection or a crop of.

    @classmethod
    def of(cls, layer: Image) -> "Snapshot":
        file = file_behind(layer)
        return cls(
            data=full_resolution(layer),
            name=layer.name,
            letters=_letters(layer),
            steps=tuple(map(spacing, layer.scale, layer.units)) + (None,) * bool(layer.rgb),
            colour=colour_of(255 * layer.colormap.colors[:, :3]),
            made=dict(layer.metadata.get(METADATA_KEY, {})),
            files=(file,) if file else (),
            is_file_certain=file is not None,
            series=layer.metadata.get(ORIGIN_KEY, 0),
            is_from_a_plugin=layer.source.reader_plugin not in (None, "napari")
            or FILE_KEY in layer.metadata,
        )
