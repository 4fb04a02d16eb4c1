"""Layers as a stack: axes and calibration from the layers, or else from the file behind them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.snapshot import Snapshot
from napari_noise2vst.stacks.axes import UNKNOWN, guess_axes
from napari_noise2vst.stacks.calibration import Spacing
from napari_noise2vst.stacks.stack import Array, Colour, Stack
from napari_noise2vst.stacks.views import Joined


@dataclass(frozen=True)
class Header:
    """What is known of one layer from outside it."""

    axes: str = ""
    calibration: dict[str, Spacing] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    colours: tuple[Colour, ...] = ()
    files: tuple[Path, ...] = ()
    series: int = 1  # How many the file holds.

    @classmethod
    def of(cls, stack: Stack, series: int = 1) -> "Header":
        return cls(
            stack.axes,
            dict(stack.calibration),
            stack.channel_names,
            stack.colours,
            stack.files,
            series,
        )

    def of_channel(self, index: int) -> "Header":
        """The header of the layer that holds only this index along C."""
        one = slice(index, index + 1)
        axes = self.axes.replace("C", "")
        return replace(
            self, axes=axes, channel_names=self.channel_names[one], colours=self.colours[one]
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(replace(self, series=1)) | {"files": list(map(str, self.files))}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Header":
        steps = {axis: Spacing(**step) for axis, step in stored["calibration"].items()}
        return replace(cls(**stored), calibration=steps, files=tuple(map(Path, stored["files"])))


def _holds(data: Array, stack: Stack, channel: int | None) -> bool:
    """Whether `data` is the stack, or that channel of it, judged by a patch of its last plane."""
    kept = [i for i, axis in enumerate(stack.axes) if axis != "C" or channel is None]
    if tuple(data.shape) != tuple(stack.data.shape[i] for i in kept):
        return False
    last = stack.plane(stack.channel_count - 1, stack.planes_per_channel - 1)
    key = list(
        stack.key(last, *(slice(max(0, n // 2 - 64), n // 2 + 64) for n in stack.plane_shape))
    )
    if channel is not None:
        key[stack.axes.index("C")] = channel
    own = np.asarray(data[tuple(key[i] for i in kept)])
    return np.array_equal(own, stack.data[tuple(key)], equal_nan=True)


def _header(layer: Snapshot) -> Header:
    if layer.made.get("shape") == list(layer.data.shape):
        return Header.from_dict(layer.made["header"])
    if layer.file is None:
        return Header()
    from napari_noise2vst.stacks.files.reading import open_stacks  # Slow to import.

    # napari opens files that this plugin cannot, and the layer is then all there is to go by.
    with suppress(InputError), open_stacks(layer.file) as stacks:
        for stack in stacks:
            header = Header.of(stack, len(stacks))
            for channel in (None, *(range(stack.size("C")) if "C" in stack.axes else ())):
                if _holds(layer.data, stack, channel):
                    return header if channel is None else header.of_channel(channel)
    return Header(files=(layer.file,))


def describe(layers: Sequence[Snapshot], axes: str | None = None) -> tuple[Stack, Header]:
    """One layer as a stack, or several as its channels. `axes` overrides one layer's letters."""
    headers = [_header(layer) for layer in layers]
    first, header = layers[0], headers[0]
    from_file = header.axes or UNKNOWN * len(first.letters)
    known = "".join(
        own if own != UNKNOWN else UNKNOWN if told in first.letters else told
        for own, told in zip(first.letters, from_file, strict=True)
    )
    known = axes or (header.axes if first.made and header.axes else known)
    files = tuple(dict.fromkeys(file for one in headers for file in one.files))
    if len(layers) > 1:
        data: Array = Joined([layer.data for layer in layers])
        letters = guess_axes(data.shape, "C" + known.replace("C", UNKNOWN))
        names = tuple(
            (*one.channel_names, layer.name)[0] for one, layer in zip(headers, layers, strict=True)
        )
        colours = tuple(layer.colour for layer in layers)
    else:
        data = Stack.of(first.data).data
        letters = guess_axes(data.shape, known)
        names, colours = header.channel_names, header.colours
        if first.colour != (255, 255, 255) and not {"C", "S"} & set(letters):
            colours = (first.colour,)
    steps = {axis: step for axis, step in header.calibration.items() if axis not in from_file}
    for axis, told, own in zip(letters[-len(known) :], from_file, first.steps, strict=True):
        filed = header.calibration.get(told)
        # A reader that sets the scale but no unit has not contradicted the header.
        agrees = own and filed and own.unit is None and np.isclose(own.size, filed.size, rtol=1e-3)
        step = filed if own is None or agrees else own
        steps.pop(axis, None)
        if step is not None and (step.unit is None or step.is_time == (axis == "T")):
            steps[axis] = step
    return Stack(data, letters, first.name, steps, names, colours, files), header
