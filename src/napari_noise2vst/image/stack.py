"""An array with the meaning of its axes."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.axes import UNKNOWN, by_steps, check_axes, guess_axes, named_axes
from napari_noise2vst.image.calibration import Spacing
from napari_noise2vst.image.chunks import loaded, longest, remembering
from napari_noise2vst.image.limits import check_size
from napari_noise2vst.image.metadata import WHITE, Colour, Metadata

Plane = tuple[int, ...]  # An index along every axis but Y and X.
Rectangle = tuple[slice, slice]  # Its rows and columns.
ALL = slice(None)
_SAMPLE_NAMES = {
    2: ("grey", "alpha"),
    3: ("red", "green", "blue"),
    4: ("red", "green", "blue", "alpha"),
}
_SAMPLE_COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


class Array(Protocol):
    """Anything with a shape, a dtype and slicing."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, key: Any) -> Any: ...


def _check_pixels(data: Array) -> None:
    shape, dtype = tuple(data.shape), np.dtype(data.dtype)
    if not all(isinstance(size, int | np.integer) for size in shape):
        raise InputError(f"The shape {shape} is not known yet. Call compute_chunk_sizes() first.")
    if 0 in shape:
        raise InputError(f"The image is empty: its shape is {shape}. Choose one that has pixels.")
    if len(shape) < 2:
        raise InputError(
            f"The image has shape {shape}, and denoising needs two dimensions or more. "
            "Choose an image, or reshape the values into rows and columns."
        )
    if dtype.kind not in "uif":
        remedy = {
            "b": "A boolean mask has no noise: denoise the image that it was made from.",
            "c": "Denoise the real part, the imaginary part or the magnitude instead.",
        }.get(dtype.kind, "Convert it to integers or floats.")
        raise InputError(f"The image's type is {dtype}, which is not an intensity. {remedy}")


@dataclass(frozen=True, eq=False)
class Stack:
    """Planes of Y by X. Each index along C and S is a channel, whose planes share a transform."""

    data: Array
    axes: str
    metadata: Metadata = field(default_factory=Metadata)
    files: tuple[Path, ...] = ()  # Where the pixels come from; never overwritten.
    are_axes_guessed: bool = False  # The file names some of them, or none.
    remarks: tuple[str, ...] = ()  # What the user should know of how the file was read.
    is_thumbnail: bool = False

    def __post_init__(self) -> None:
        _check_pixels(self.data)
        object.__setattr__(self, "axes", check_axes(self.axes, self.data.shape))
        check_size(self.data.shape, self.plane_shape, self.channel_count)
        if self.size("S") > 4:
            raise InputError(
                f"Axis S of {self.axes} has {self.size('S')} samples, and RGBA has 4. Call it C."
            )
        object.__setattr__(self, "metadata", self.metadata.for_channels(self.size("C")))

    @classmethod
    def of(cls, image: Any, axes: str | None = None) -> "Stack":
        """`image` with the given axes, or those of an xarray's `dims`, or guessed ones."""
        known = None
        if hasattr(image, "dims"):
            known, image = named_axes(image.dims), image.data
        if isinstance(image, np.ma.MaskedArray):
            image = np.ma.filled(image.astype(np.promote_types(image.dtype, np.float32)), np.nan)
        elif not isinstance(getattr(image, "dtype", None), np.dtype):
            image = np.asarray(image)
        _check_pixels(image)
        if axes is not None:
            return cls(image, axes)
        is_guessed = UNKNOWN in (known or UNKNOWN)
        return cls(image, guess_axes(image.shape, known), are_axes_guessed=is_guessed)

    def with_steps(self, steps: Mapping[str, Spacing]) -> "Stack":
        """As the user typed them. One along Z or T also says what a guessed axis is."""
        axes = by_steps(self.axes, steps) if self.are_axes_guessed else self.axes
        return replace(self, axes=axes, metadata=self.metadata | Metadata(calibration=steps))

    def size(self, axis: str) -> int:
        return int(self.data.shape[self.axes.index(axis)]) if axis in self.axes else 1

    @property
    def plane_shape(self) -> tuple[int, int]:
        return self.size("Y"), self.size("X")

    @property
    def plane_axes(self) -> str:
        """The axes that a `Plane` indexes."""
        return self.axes.replace("Y", "").replace("X", "")

    @property
    def channel_count(self) -> int:
        return self.size("C") * self.size("S")

    @property
    def planes_per_channel(self) -> int:
        return math.prod(self.size(axis) for axis in self.plane_axes) // self.channel_count

    def _sample_name(self, channel: int) -> str:
        return _SAMPLE_NAMES.get(self.size("S"), ("",))[channel % self.size("S")]

    @property
    def signal_channels(self) -> list[int]:
        """Every channel but alpha."""
        return [n for n in range(self.channel_count) if self._sample_name(n) != "alpha"]

    def channel_name(self, channel: int) -> str:
        along_c, sample = channel // self.size("S"), self._sample_name(channel)
        if names := self.metadata.channel_names:
            return f"{names[along_c]} {sample}" if sample else names[along_c]
        return sample if sample and self.size("C") == 1 else f"channel {along_c} {sample}".strip()

    def colour(self, channel: int) -> Colour | None:
        if self.size("S") > 1:
            return _SAMPLE_COLOURS.get(self._sample_name(channel), WHITE)
        return self.metadata.colours[channel] if self.metadata.colours else None

    def along_channels(self, channel: int) -> dict[str, int]:
        """Where a channel lies along C and S."""
        return dict(zip("CS", divmod(channel, self.size("S")), strict=True))

    @property
    def is_rgb(self) -> bool:
        return self.size("S") >= 3

    def with_its_samples(self, channel: int) -> range:
        """The channels of the RGB image that `channel` belongs to; else itself alone."""
        first = channel - channel % self.size("S")
        return (
            range(first, first + 3)
            if self.is_rgb and channel < first + 3
            else range(channel, channel + 1)
        )

    def position(self, plane: Plane) -> dict[str, int]:
        return dict(zip(self.plane_axes, plane, strict=True))

    def frame_position(self, plane: Plane) -> dict[str, int]:
        """Where a plane lies within its channel."""
        return {a: n for a, n in self.position(plane).items() if a not in "CS" and self.size(a) > 1}

    def channel_of(self, plane: Plane) -> int:
        position = self.position(plane)
        return position.get("C", 0) * self.size("S") + position.get("S", 0)

    def plane(self, channel: int, number: int) -> Plane:
        """A channel's `number`th plane, counted in the same way whatever the order of the axes."""
        position = self.along_channels(channel)
        for axis in sorted(set(self.plane_axes) - set("CS"), reverse=True):
            number, position[axis] = divmod(number, self.size(axis))
        return tuple(position[axis] for axis in self.plane_axes)

    def number_of(self, plane: Plane) -> int:
        """The inverse of `plane`."""
        number = 0
        for axis, index in sorted(self.position(plane).items()):
            number = number if axis in "CS" else number * self.size(axis) + index
        return number

    def planes(self, channels: Sequence[int]) -> Iterator[Plane]:
        pairs = itertools.product(channels, range(self.planes_per_channel))
        return itertools.starmap(self.plane, pairs)

    def key(self, plane: Plane, rows: slice = ALL, columns: slice = ALL) -> tuple[int | slice, ...]:
        position: dict[str, int | slice] = {**self.position(plane), "Y": rows, "X": columns}
        return tuple(position[axis] for axis in self.axes)

    def oriented(self, pixels: Any) -> Any:
        """A rectangle turned from the array's own order to rows along Y, or back."""
        return pixels.T if self.axes.index("X") < self.axes.index("Y") else pixels

    @property
    def chunk_depth(self) -> int:
        """How many planes of a channel are stored together."""
        chunks = getattr(self.data, "chunks", None) or ()
        return math.prod(
            longest(n) for a, n in zip(self.axes, chunks, strict=False) if a not in "CSYX"
        )

    @cached_property
    def _remembered(self) -> Any:
        return remembering(self.data, [self.axes.index(axis) for axis in "YX"])

    def read(self, plane: Plane, rows: slice = ALL, columns: slice = ALL) -> NDArray[Any]:
        stored = loaded(self._remembered[self.key(plane, rows, columns)])
        pixels: NDArray[Any] = self.oriented(stored)
        return pixels
