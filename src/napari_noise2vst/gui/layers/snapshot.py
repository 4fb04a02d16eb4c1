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
SPLIT_SUFFIX = re.compile(r" layer (\d+)$")


def full_resolution(layer: Image) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def file_behind(layer: Image) -> Path | None:
    path = layer.source.path
    return Path(path) if path else None


def _letters(layer: Image) -> str:
    return named_axes(layer.axis_labels).replace("S", UNKNOWN) + "S" * bool(layer.rgb)


@dataclass(frozen=True)
class Snapshot:
    data: Array
    name: str
    letters: str  # "?" where the layer's axis label says nothing.
    steps: tuple[Spacing | None, ...]
    colour: Colour
    file: Path | None
    made: dict[str, Any]  # What this plugin stored in a layer that it made.

    @classmethod
    def of(cls, layer: Image, file: Path | None = None) -> "Snapshot":
        data = full_resolution(layer)
        steps = tuple(map(spacing, layer.scale, layer.units)) + (None,) * bool(layer.rgb)
        colour = colour_of(255 * layer.colormap.colors[:, :3])
        made = dict(layer.metadata.get(METADATA_KEY, {}))
        return cls(
            data,
            layer.name,
            _letters(layer),
            steps,
            colour,
            file or file_behind(layer),
            made,
        )
