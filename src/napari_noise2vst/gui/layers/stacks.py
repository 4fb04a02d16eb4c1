"""Layers as a stack: axes and calibration from the layers, or else from their headers."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from napari_noise2vst.gui.layers.headers import Header, header_of
from napari_noise2vst.gui.layers.snapshot import Snapshot
from napari_noise2vst.image.axes import UNKNOWN, guess_axes
from napari_noise2vst.image.calibration import Spacing
from napari_noise2vst.image.metadata import WHITE, Metadata
from napari_noise2vst.image.repeats import with_time_recognised
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.image.views import Joined
from napari_noise2vst.io.record import DENOISED_BEFORE, is_a_result


@dataclass(frozen=True)
class Told:
    """What the user said of a layer, which counts above all else."""

    axes: str | None = None
    steps: Mapping[str, Spacing] = field(default_factory=dict)
    only_if_unnamed: bool = False  # The axes are an earlier image's, and yield to this one's own.
    whole: str | None = None  # The axes of the layer that the dock split it off.


@dataclass(frozen=True)
class LayerStack:
    stack: Stack
    headers: list[Header]
    overrides_header: bool  # The user set other axes than the file names.
    has_own_channels: bool  # Each layer is known to, so the layers are not channels themselves.

    @property
    def remark(self) -> str:
        is_denoised = is_a_result(self.stack.metadata.notes)
        return " ".join(filter(None, [self.headers[0].remark, DENOISED_BEFORE * is_denoised]))


def _is_made_up(
    own: Spacing, filed: Spacing | None, axis: str, layer: Snapshot, header: Header
) -> bool:
    """Readers take a printer's resolution for a pixel size, and any interval for seconds."""
    if axis in "YX" and header.tagged_size and own.unit and not own.is_time:
        return bool(np.isclose(own.size_in("µm"), header.tagged_size, rtol=1e-4))
    return (
        layer.is_from_a_plugin
        and filed is not None
        and bool(np.isclose(own.size, filed.size, rtol=1e-6))
    )


def _known_axes(layer: Snapshot, header: Header) -> str:
    """The layer's own labels count first, but that it is RGB is only napari's guess."""
    if layer.made and header.axes:
        return header.axes
    own = layer.letters.replace("S", "C") if header.axes.endswith("C") else layer.letters
    filed = header.axes or own
    for at, step in reversed(list(enumerate(layer.steps[: len(layer.letters.rstrip("S")) - 2]))):
        # Nobody gives channels a step.
        letter = "T" if step and step.is_time else "Z"
        is_open = own[at] == UNKNOWN and (filed[at] == UNKNOWN or header.are_axes_guessed)
        if step and is_open and letter not in own:
            own = own[:at] + letter + own[at + 1 :]
    return "".join(
        letter if letter != UNKNOWN else UNKNOWN if told in own else told
        for letter, told in zip(own, filed, strict=True)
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
    unchanged = layer.made.get("steps") == list(map(str, layer.steps))  # The header is newer.
    for axis, filed_as, own in zip(letters, told, layer.steps, strict=True):
        step = filed = header.metadata.calibration.get(filed_as)
        differs = own and (
            filed is None
            or own.unit
            or (is_measured and not np.isclose(own.size, filed.size, rtol=1e-3))
        )
        if own and differs and not unchanged and not _is_made_up(own, filed, axis, layer, header):
            step = own
        if step is not None and (step.unit is None or step.is_time == (axis == "T")):
            steps[axis] = step
    return steps


def fellow_channels(headers: Sequence[Header], likely: Sequence[bool], picked: int) -> list[int]:
    """Which of the layers with `headers` are channels of the same image as the `picked` one."""
    own = headers[picked]
    if "C" in own.axes:
        return [picked]
    chosen: dict[object, int] = {}
    for index in sorted(range(len(headers)), key=lambda n: (n != picked, not likely[n])):
        header = headers[index]
        if header.series == own.series and header.channel is not None:
            chosen.setdefault(header.channel, index)
        elif likely[index] and (own.series is None or header.series in (own.series, None)):
            chosen[index,] = index
    return sorted(chosen.values())


def stack_of(
    layers: Sequence[Snapshot], told: Told | None = None, headers: list[Header] | None = None
) -> LayerStack:
    """One layer as a stack, or several as its channels."""
    told, headers = told or Told(), headers or [header_of(layer) for layer in layers]
    first, header = layers[0], headers[0]
    own_axes, said = _known_axes(first, header), told.axes or ""
    is_guessed = UNKNOWN in own_axes or (header.are_axes_guessed and UNKNOWN in first.letters)
    said = said.replace("C", "") if len(layers) > 1 and len(said) > len(own_axes) else said
    is_said = len(said) == len(own_axes) and (is_guessed or not told.only_if_unnamed)
    known = said if is_said else own_axes
    if len(layers) > 1:
        data: Array = Joined([layer.data for layer in layers])
        letters = guess_axes(data.shape, "C" + known.replace("C", UNKNOWN))
        names = tuple(
            (*one.metadata.channel_names, layer.name)[0]
            for one, layer in zip(headers, layers, strict=True)
        )
        tables = [
            one.metadata.tables
            for one, layer in zip(headers, layers, strict=True)
            if one.metadata.colours == (layer.colour,)
        ]
        own = replace(
            header.metadata,
            channel_names=names,
            colours=tuple(layer.colour for layer in layers),
            tables=tuple(itertools.chain(*tables)),
            ranges=tuple(itertools.chain(*(one.metadata.ranges for one in headers))),
            mode=header.metadata.mode or "composite",
        )
    else:
        data = Stack.of(first.data).data
        letters = guess_axes(data.shape, known)
        is_coloured = first.colour != WHITE and not {"C", "S"} & set(letters)
        own = header.metadata | Metadata(colours=(first.colour,) * is_coloured)
    steps = _calibration(first, header, letters[-len(known) :])
    files = tuple(dict.fromkeys(file for one in headers for file in one.files))
    described = replace(own, name=first.name, calibration=steps)
    stack = Stack(data, letters, described, files, is_guessed and not is_said).with_steps(
        told.steps
    )
    stack = with_time_recognised(stack, "Z" + "C" * (len(layers) == 1 and "C" not in known))
    overrides = is_said and not is_guessed and bool(header.axes) and said != header.axes
    return LayerStack(stack, headers, overrides, "C" in known)
