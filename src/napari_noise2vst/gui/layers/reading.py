"""Files as calibrated layers, one for each series and channel: napari's reader, and the dock's."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image
from napari.viewer import Viewer

from napari_noise2vst.gui.layers.colouring import MOST_LAYERS
from napari_noise2vst.gui.layers.snapshot import FILE_KEY, ORIGIN_KEY
from napari_noise2vst.image.display import display_range, typical_values
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.reading import open_stacks

LayerData = tuple[Any, dict[str, Any], str]
_LABELS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "P": "position", "C": "channel"}


class _OpenFile:
    """Closes the file once the last layer that reads it is gone."""

    def __init__(self, opening: AbstractContextManager[list[Stack]]) -> None:
        resources = ExitStack()
        self.stacks = resources.enter_context(opening)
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
    by_plane = tuple(-1 if axis in "YXS" else 1 for axis in stack.axes)
    chunks = getattr(stack.data, "chunks", None) or by_plane
    pixels = da.from_array(_Series(file, stack), chunks, name=False, fancy=False, meta=meta)
    is_split, is_rgb = 1 < stack.size("C") <= MOST_LAYERS, stack.axes.endswith("S") and stack.is_rgb
    axes = stack.axes.replace("C" * is_split, "").replace("S" * is_rgb, "")
    steps = [stack.metadata.calibration.get(axis) for axis in axes]
    name, layers = stack.metadata.name if len(file.stacks) > 1 else stem, []
    for index in range(stack.size("C") if is_split else 1):
        channel = index * stack.size("S")
        properties: dict[str, Any] = {
            "name": f"{name} {stack.channel_name(channel)}" if is_split else name,
            "rgb": is_rgb,
            "scale": [step.size if step else 1 for step in steps],
            "units": [(step and step.unit_name) or "pixel" for step in steps],
            "blending": "additive" if index else "translucent_no_depth",
            "visible": number == 0,
            "metadata": {ORIGIN_KEY: number, FILE_KEY: str(stack.files[0])},
        }
        if not stack.are_axes_guessed:
            properties["axis_labels"] = [_LABELS.get(axis, axis) for axis in axes]
        if not is_rgb or stack.data.dtype != np.uint8:
            properties["contrast_limits"] = display_range(typical_values(stack, channel))
        if not is_rgb and (colour := stack.colour(channel)) and "C" not in axes:
            properties["colormap"] = f"#{bytes(colour).hex()}"
        key = tuple(index if axis == "C" and is_split else slice(None) for axis in stack.axes)
        layers.append((pixels[key], properties, "image"))
    return layers


def _layers_of(opening: AbstractContextManager[list[Stack]], stem: str) -> list[LayerData]:
    file = _OpenFile(opening)
    return [layer for number in range(len(file.stacks)) for layer in _layers(file, number, stem)]


def add_file(viewer: Viewer, path: Path, name: str) -> list[Image]:
    return [viewer.add_image(data, **look) for data, look, _ in _layers_of(open_stacks(path), name)]


def add_pair(
    viewer: Viewer, raw: AbstractContextManager[list[Stack]], name: str, results: Sequence[Path]
) -> None:
    """The result is shown, above its raw image and at that one's contrast."""
    before = _layers_of(raw, name)
    after = [one for path in results for one in _layers_of(open_stacks(path), f"{name} denoised")]
    for layer in viewer.layers:
        layer.visible = False
    for data, look, _ in before:
        viewer.add_image(data, **look | {"visible": False})
    for number, (data, look, _) in enumerate(after):
        own = before[number][1] if len(before) == len(after) else {}
        shared = {
            key: own[key] for key in ("contrast_limits", "colormap", "blending") if key in own
        }
        viewer.add_image(data, **look | shared)
    viewer.reset_view()


def reader_for(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    def read(path: str) -> list[LayerData]:
        return _layers_of(open_stacks(Path(path)), Path(path).stem)

    return read if isinstance(path, str) else None
