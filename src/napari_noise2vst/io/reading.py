"""Opening any supported file as stacks, without loading its pixels."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from napari_noise2vst.errors import IncompleteFileError, InputError
from napari_noise2vst.image.patches import cells
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.io.formats import SUFFIXES, UNREADABLE, format_of
from napari_noise2vst.support.text import readable

_JAGGED = 0.02  # Of the pixels, those above or below both neighbours. Noise has up to two thirds.


@contextmanager
def blaming(path: Path, kind: str = "an image") -> Iterator[None]:
    try:
        yield
    except IncompleteFileError as error:
        message = f"{path} cannot be read whole: {error}. Copy or export it again."
        raise IncompleteFileError(message) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # Each decoder has its own types for a damaged file.
        raise InputError(
            f"{path} cannot be read as {kind}: {str(error).rstrip('.') or type(error).__name__}. "
            "Copy or export it again."
        ) from error


class _Named:
    """Names the file when damage shows only as its pixels are read."""

    def __init__(self, array: Array, path: Path) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self.ndim, self.chunks = len(array.shape), getattr(array, "chunks", None)
        self._array, self._path = array, path

    def __getitem__(self, key: Any) -> Any:
        with blaming(self._path):
            return self._array[key]


def _reader(path: Path) -> ModuleType:
    if not os.access(path, os.R_OK):
        raise ValueError("it does not exist, or you may not read it")
    if kind := UNREADABLE.get(path.suffix.lower()):
        raise InputError(
            f"it is {kind}, and this plugin does not read that. Save it as TIFF, or open it in "
            "napari with a reader for it and use the dock."
        )
    if (format := format_of(path)) is None:
        raise ValueError(f"its name ends in none of {', '.join(SUFFIXES)}")
    return format.reader


def _alpha_or_channel(stack: Stack) -> Stack:
    """Programs save any two or four channels as if the last were alpha, but alpha has no noise."""
    if stack.size("S") not in (2, 4) or "C" in stack.axes:
        return stack
    plane = stack.plane(stack.channel_count - 1, stack.planes_per_channel // 2)
    places = cells(stack.plane_shape, 256)
    last = np.stack([stack.read(plane, *place) for place in places[:: -(-len(places) // 5)]])
    rises = np.sign(np.diff(last.astype(float)))
    is_noisy = rises.shape[-1] > 1 and np.mean(rises[..., 1:] * rises[..., :-1] < 0) > _JAGGED
    return replace(stack, axes=stack.axes.replace("S", "C")) if is_noisy else stack


def with_axes(stack: Stack, axes: str | None, otherwise: str | None = None) -> Stack:
    """`axes` overrides the header's; `otherwise` serves only where the header names none."""
    if axes is None:
        if otherwise is None or otherwise.upper() == stack.axes:
            return replace(stack, are_axes_guessed=stack.are_axes_guessed and not otherwise)
        if stack.are_axes_guessed and len(otherwise) == len(stack.axes):
            return replace(stack, axes=otherwise, are_axes_guessed=False)
        why = "they do not fit its shape" if stack.are_axes_guessed else "its header names others"
        remark = f"The axes {otherwise} were not used, as {why}; it was read as {stack.axes}."
        return replace(stack, remarks=(*stack.remarks, remark))
    changed = replace(stack, axes=axes, are_axes_guessed=False)
    if stack.are_axes_guessed or changed.axes == stack.axes:
        return changed
    remark = f"Its header names the axes {stack.axes}; {changed.axes} was used, as asked."
    return replace(changed, remarks=(*stack.remarks, remark))


@contextmanager
def open_stacks(
    path: Path, axes: str | None = None, otherwise: str | None = None
) -> Iterator[list[Stack]]:
    """One stack for each series in the file, with the axes that `with_axes` gives it."""
    with ExitStack() as resources:
        with blaming(path):
            stacks = [
                replace(
                    with_axes(_alpha_or_channel(stack), axes, otherwise),
                    data=_Named(stack.data, path),
                    metadata=replace(stack.metadata, name=readable(stack.metadata.name)),
                )
                for stack in _reader(path).open_images(path, resources)
            ]
        yield stacks


def chosen_among(stacks: list[Stack], dataset: str | None) -> list[Stack]:
    """All of a file's series; but of a container's movies, the only one or the named `dataset`."""
    format = format_of(path := stacks[0].files[0])
    if format is None or not format.is_container:
        return stacks
    wanted = (dataset or "").strip("/")
    chosen = [
        stack
        for stack in stacks
        if not wanted or stack.metadata.name.endswith((f"/{wanted}", f"/{wanted}/data"))
    ]
    if len(chosen) != 1:
        listed = ", ".join(f"{one.metadata.name} {tuple(one.data.shape)}" for one in stacks)
        raise InputError(f"{path} holds {listed}. Name one of them with --dataset.")
    return chosen


def read_record(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    """How an exported file was made; None for any other file."""
    path = Path(path)
    try:
        with blaming(path):
            record = _reader(path).read_record(path)
    except InputError:
        return None
    return (
        record
        if isinstance(record, dict) and record.get("software") == "napari-noise2vst"
        else None
    )
