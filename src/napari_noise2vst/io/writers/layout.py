"""How a stack's planes are arranged in an exported image."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.io.record import in_lines
from napari_noise2vst.io.writers.intensity import calibrated

_KNOWN_TO_FILES = "TZCSYX"


@dataclass(frozen=True, eq=False)
class Layout:
    """One image of a file: `stack` at one position, and perhaps one channel of it."""

    stack: Stack
    position: Mapping[str, int]  # Along the axes that file formats have no name for.
    channels: range
    axes: str
    dtype: np.dtype[Any]
    record: Mapping[str, Any]
    output: str
    input_dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.channels) if a in "CS" else self.stack.size(a) for a in self.axes)

    @cached_property
    def metadata(self) -> Metadata:
        """The stack's, as it applies to this image."""
        stack, known = self.stack, self.stack.metadata
        are_apart = "S" not in self.axes
        is_named = are_apart and (known.channel_names or stack.size("S") > 1)
        own = known.of_channels([channel // stack.size("S") for channel in self.channels])
        # ImageJ shows 8 bits from 0 to 255 unless told otherwise, and floats over their own range.
        ranges = own.ranges or ((0.0, 255.0),) * len(self.channels) * (self.input_dtype == np.uint8)
        if self.is_calibrated_here:
            ranges = tuple(
                (min(ends), max(ends)) for ends in calibrated(ranges, own.intensity).tolist()
            )
        return replace(
            own,
            notes="\n".join(filter(None, [known.notes, *in_lines(self.record, self.output)])),
            tables=own.tables if stack.size("S") == 1 else (),
            ranges=ranges if self.output == "result" else (),
            intensity={
                key: value
                for key, value in own.intensity.items()
                if key == "vunit" or not self.is_calibrated_here
            },
            name=" ".join([known.name, *(f"{axis}{at}" for axis, at in self.position.items())]),
            # A single slice still has a thickness, and a single frame an interval.
            calibration={axis: step for axis, step in known.calibration.items() if axis in "TZYX"},
            channel_names=tuple(map(stack.channel_name, self.channels)) if is_named else (),
            colours=tuple(filter(None, map(stack.colour, self.channels))) if are_apart else (),
        )

    @property
    def is_calibrated_here(self) -> bool:
        return self.dtype.kind == "f" and "cf" in self.stack.metadata.intensity

    @property
    def record_text(self) -> str:
        return json.dumps(
            {**self.record, **({} if self.output == "result" else {"output": self.output})}
        )

    def index(self, plane: Plane) -> tuple[int, ...]:
        """Where the first pixel of the stack's `plane` goes."""
        position = self.stack.position(plane)
        position["C"] = position["S"] = self.channels.index(self.stack.channel_of(plane))
        return tuple(position.get(axis, 0) for axis in self.axes)


def positions(stack: Stack) -> Iterator[dict[str, int]]:
    """Every index along stage positions and other axes that become images of their own."""
    extra = [a for a in stack.axes if a not in _KNOWN_TO_FILES and stack.size(a) > 1]
    for index in itertools.product(*(range(stack.size(axis)) for axis in extra)):
        yield dict(zip(extra, index, strict=True))


def axes_for(format: str, stack: Stack, channels: range, dtype: np.dtype[Any]) -> str:
    """The axes that `format` stores. RGB samples become channels where it cannot hold them."""
    is_rgb = len(channels) == stack.size("S") >= 3
    present = stack.axes.replace("S", "C")
    if format == "zarr":
        return "".join(axis for axis in "TCZYX" if axis in present)
    if format == "imagej":
        keeps_rgb = is_rgb and len(channels) == 3 and dtype == np.uint8
        return "".join(a for a in ("TZYXS" if keeps_rgb else "TZCYX") if a in present + "S")
    outer = "".join(dict.fromkeys(axis for axis in present if axis in "TZC"))
    if is_rgb:
        is_planar = stack.axes.index("S") < stack.axes.index("Y")
        return outer.replace("C", "") + ("SYX" if is_planar else "YXS")
    return outer + "YX"
