"""napari's reader for the makers' formats: one calibrated layer for each series and channel."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from napari_noise2vst.gui.layers.snapshot import ORIGIN_KEY
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.reading import open_stacks

LayerData = tuple[Any, dict[str, Any], str]
_LABELS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "P": "position", "C": "channel"}
_MOST_LAYERS = 8  # More channels, as in a spectrum, get a slider.
_DISPLAYED = (0.1, 99.9)  # Centiles.


class _OpenFile:
    """Closes the file once the last layer that reads it is gone."""

    def __init__(self, path: Path) -> None:
        resources = ExitStack()
        self.stacks = resources.enter_context(open_stacks(path))
        weakref.finalize(self, resources.close)


class _Series:
    def __init__(self, file: _OpenFile, stack: Stack) -> None:
        self._file, self._data = file, stack.data
        self.shape, self.dtype, self.ndim = stack.data.shape, stack.data.dtype, len(stack.axes)

    def __getitem__(self, key: Any) -> Any:
        return self._data[key]


def _layers(file: _OpenFile, number: int, stem: str) -> list[LayerData]:
    stack = file.stacks[number]
    meta = np.empty((0,) * len(stack.axes), stack.data.dtype)
    chunks = getattr(stack.data, "chunks", "auto")
    pixels = da.from_array(_Series(file, stack), chunks, name=False, fancy=False, meta=meta)
    is_split = 1 < stack.size("C") <= _MOST_LAYERS
    axes = stack.axes.replace("C" * is_split, "").replace("S", "")
    steps = [stack.metadata.calibration.get(axis) for axis in axes]
    name, layers = stack.metadata.name if len(file.stacks) > 1 else stem, []
    for index in range(stack.size("C") if is_split else 1):
        channel = index * stack.size("S")
        middle = stack.read(
            stack.plane(channel, stack.planes_per_channel // 2), slice(2048), slice(2048)
        )
        low, high = np.nanpercentile(middle, _DISPLAYED).tolist()
        properties: dict[str, Any] = {
            "name": f"{name} {stack.channel_name(channel)}" if is_split else name,
            "rgb": "S" in stack.axes,
            "scale": [step.size if step else 1 for step in steps],
            "units": [(step and step.unit_name) or "pixel" for step in steps],
            "axis_labels": [_LABELS.get(axis, axis) for axis in axes],
            "blending": "additive" if index else "translucent_no_depth",
            "visible": number == 0,
            "metadata": {ORIGIN_KEY: number},
        }
        if "S" not in stack.axes:
            properties["contrast_limits"] = (low, high if high > low else low + 1)
            if (colour := stack.colour(channel)) and "C" not in axes:
                properties["colormap"] = f"#{bytes(colour).hex()}"
        key = tuple(index if axis == "C" and is_split else slice(None) for axis in stack.axes)
        layers.append((pixels[key], properties, "image"))
    return layers


def _read(path: str) -> list[LayerData]:
    file = _OpenFile(Path(path))
    return [
        layer
        for number in range(len(file.stacks))
        for layer in _layers(file, number, Path(path).stem)
    ]


def reader_for(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return _read if isinstance(path, str) else None
