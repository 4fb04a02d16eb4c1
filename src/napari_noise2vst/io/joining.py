"""Numbered files, such as cell_t001_z01_c1.tif, as the one stack that they are."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.chunks import Index, of_frames
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.numbering import Numbered
from napari_noise2vst.io.reading import open_stacks, with_axes
from napari_noise2vst.support.text import readable

_MOST_OPEN = 32


def _ranges(group: Numbered) -> list[Sequence[Any]]:
    """The numbers along each axis, none of which may be missing. Channels are often left out."""
    ranges: list[Sequence[Any]] = []
    for axis, found in zip(group.axes, zip(*group.files, strict=True), strict=True):
        numbers = sorted(set(found), key=lambda number: (isinstance(number, str), number))
        step = 0 if axis == "C" else int(np.gcd.reduce(np.diff(numbers)))
        ranges.append(range(numbers[0], numbers[-1] + 1, step) if step else numbers)
    # Each range is cut short, since a time stamp taken for a counter would make it endless.
    wanted = itertools.product(*(along[: len(group.files) + 1] for along in ranges))
    if absent := next((at for at in wanted if at not in group.files), None):
        which = " ".join(f"{a.lower()}{n}" for a, n in zip(group.axes, absent, strict=True))
        raise InputError(
            f"The files of {group.name.name} lack {which}. Add it, or do not join them."
        )
    return ranges


@contextmanager
def open_joined(
    group: Numbered, axes: str | None = None, otherwise: str | None = None
) -> Iterator[list[Stack]]:
    ranges, opened = _ranges(group), OrderedDict[Path, tuple[ExitStack, list[Stack]]]()

    def stacks_at(index: Index) -> tuple[Path, list[Stack]]:
        path = group.files[tuple(along[at] for along, at in zip(ranges, index, strict=False))]
        if path not in opened:
            if len(opened) == _MOST_OPEN:
                opened.popitem(last=False)[1][0].close()
            opened[path] = (held := ExitStack()), held.enter_context(open_stacks(path))
        return path, opened[path][1]

    def read(index: Index) -> Any:
        path, (one, *others) = stacks_at(index)
        if others or (one.axes, one.data.shape, one.data.dtype) != form:
            raise InputError(
                f"{path.name} is not of the size and type of {first_path.name}. Do not join them."
            )
        return one.data[*index[len(ranges) :], ...]

    try:
        first_path, (first, *_) = stacks_at((0,) * len(ranges))
        form = (first.axes, first.data.shape, first.data.dtype)
        leading = len(ranges) + min(map(first.axes.index, "YX"))
        pixels = of_frames([*map(len, ranges), *form[1]], form[2], leading, read)
        metadata = replace(first.metadata, name=readable(group.name.name))
        if "C" in group.axes:
            names = tuple(readable(n) if isinstance(n, str) else f"c{n}" for n in ranges[-1])
            metadata = replace(metadata.for_channels(0), channel_names=names)
        files, is_guessed = tuple(group.files.values()), first.are_axes_guessed
        stack = Stack(pixels, group.axes + first.axes, metadata, files, is_guessed)
        fits = axes is not None and len(axes) == len(stack.axes)
        yield [with_axes(stack, axes if fits else None, otherwise)]
    finally:
        for held, _ in opened.values():
            held.close()
