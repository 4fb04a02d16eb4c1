"""Layers as a stack: axes and calibration from the layers, or else from their headers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_noise2vst.gui.layers.headers import Header, header_of
from napari_noise2vst.gui.layers.snapshot import Snapshot
from napari_noise2vst.image.axes import UNKNOWN, guess_axes
from napari_noise2vst.image.calibration import Spacing
from napari_noise2vst.image.metadata import WHITE, Metadata
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.image.views import Joined


@dataclass(frozen=True)
class LayerStack:
    stack: Stack
    headers: list[Header]
    has_own_channels: bool  # Each layer is known to, so the layers are not channels themselves.


def _known_axes(layer: Snapshot, header: Header) -> str:
    """The layer's own labels count first, but that it is RGB is only napari's guess."""
    if layer.made and header.axes:
        return header.axes
    own = layer.letters.replace("S", "C") if header.axes.endswith("C") else layer.letters
    return "".join(
        letter if letter != UNKNOWN else UNKNOWN if told in own else told
        for letter, told in zip(own, header.axes or own, strict=True)
    )


def _calibration(layer: Snapshot, header: Header, letters: str) -> dict[str, Spacing]:
    told = header.axes or UNKNOWN * len(letters)
    steps = {
        axis: step
        for axis, step in header.metadata.calibration.items()
        if axis not in told + letters
    }
    # Stretching Z alone, with no unit, is done for looks.
    is_measured = layer.steps[letters.find("X")] is not None
    for axis, filed_as, own in zip(letters, told, layer.steps, strict=True):
        step = filed = header.metadata.calibration.get(filed_as)
        if own and (
            filed is None
            or own.unit
            or (is_measured and not np.isclose(own.size, filed.size, rtol=1e-3))
        ):
            step = own
        if step is not None and (step.unit is None or step.is_time == (axis == "T")):
            steps[axis] = step
    return steps


def stack_of(layers: Sequence[Snapshot], axes: str | None = None) -> LayerStack:
    """One layer as a stack, or several as its channels. `axes` overrides one layer's letters."""
    headers = [header_of(layer) for layer in layers]
    first, header = layers[0], headers[0]
    known = axes or _known_axes(first, header)
    if len(layers) > 1:
        data: Array = Joined([layer.data for layer in layers])
        letters = guess_axes(data.shape, "C" + known.replace("C", UNKNOWN))
        names = tuple(
            (*one.metadata.channel_names, layer.name)[0]
            for one, layer in zip(headers, layers, strict=True)
        )
        own = Metadata(channel_names=names, colours=tuple(layer.colour for layer in layers))
    else:
        data = Stack.of(first.data).data
        letters = guess_axes(data.shape, known)
        is_coloured = first.colour != WHITE and not {"C", "S"} & set(letters)
        own = Metadata(colours=(first.colour,) * is_coloured)
    steps = _calibration(first, header, letters[-len(known) :])
    files = tuple(dict.fromkeys(file for one in headers for file in one.files))
    stack = Stack(
        data, letters, replace(header.metadata | own, name=first.name, calibration=steps), files
    )
    return LayerStack(stack, headers, "C" in known)
