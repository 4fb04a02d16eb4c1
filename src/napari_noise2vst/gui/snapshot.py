"""What a layer says about itself, copied so that a background thread can use it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari.layers import Image

from napari_noise2vst.stacks.axes import UNKNOWN
from napari_noise2vst.stacks.calibration import Spacing, spacing
from napari_noise2vst.stacks.stack import Array, Colour, colour_of

METADATA_KEY = "noise2vst"
SPLIT_SUFFIX = re.compile(r" layer (\d+)$")
_AXIS_WORDS = {
    "T": ("t", "time", "frame", "frames", "timepoint"),
    "C": ("c", "ch", "channel", "channels"),
    "Z": ("z", "slice", "slices", "depth", "plane"),
    "Y": ("y", "row", "rows", "height"),
    "X": ("x", "col", "column", "columns", "width"),
    "P": ("p", "position", "positions"),
}


def full_resolution(layer: Image) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def file_behind(layer: Image) -> Path | None:
    path = layer.source.path
    return Path(path) if path else None


def _letters(layer: Image) -> str:
    by_word = {word: letter for letter, words in _AXIS_WORDS.items() for word in words}
    letters = [by_word.get(str(label).strip().lower(), UNKNOWN) for label in layer.axis_labels]
    return "".join(a if letters.count(a) == 1 else UNKNOWN for a in letters) + "S" * bool(layer.rgb)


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
