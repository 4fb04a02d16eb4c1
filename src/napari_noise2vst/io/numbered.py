"""Numbered single-plane files, such as cell_t001_z01_c1.tif, as the one stack that they are."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.chunks import Index, of_frames
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.reading import open_stacks

_NUMBERS = re.compile(r"(?:^|[-_ .]+)((?:(?:t|z|ch?)\d+)+)(?=[-_ .])", re.IGNORECASE)


@dataclass(frozen=True)
class Numbered:
    name: Path  # The files' name without the numbers that differ.
    axes: str
    files: dict[Index, Path]  # By their numbers along `axes`.


def _numbers(name: str) -> dict[str, int]:
    found = re.findall(r"([tzc])h?(\d+)", "".join(_NUMBERS.findall(name)).lower())
    numbers = {letter.upper(): int(number) for letter, number in found}
    return numbers if len(numbers) == len(found) else {}


def groups(paths: Iterable[Path]) -> list[Numbered]:
    """The files whose names differ only in their numbers."""
    alike: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in paths:
        if numbers := _numbers(path.name):
            name = _NUMBERS.sub("", path.name).lstrip("-_ ")
            name = (path.parent.name or "stack") * name.startswith(".") + name
            alike[path.with_name(name), "".join(sorted(numbers))].append(path)
    found = []
    for (whole, _), members in alike.items():
        every = [_numbers(path.name) for path in members]
        axes = "".join(axis for axis in "TZC" if len({numbers.get(axis) for numbers in every}) > 1)
        files = {
            tuple(numbers[axis] for axis in axes): path
            for numbers, path in zip(every, members, strict=True)
        }
        if axes and len(files) == len(members):
            found.append(Numbered(whole, axes, files))
    return found


@contextmanager
def open_numbered(group: Numbered) -> Iterator[list[Stack]]:
    ranges = []
    for numbers in map(sorted, map(set, zip(*group.files, strict=True))):
        ranges.append(range(numbers[0], numbers[-1] + 1, int(np.gcd.reduce(np.diff(numbers)))))
    if "C" in group.axes:  # Channels are often left out.
        ranges[-1] = sorted({index[-1] for index in group.files})  # type: ignore[call-overload]
    if absent := next((at for at in itertools.product(*ranges) if at not in group.files), None):
        which = " ".join(
            f"{axis.lower()}{number}" for axis, number in zip(group.axes, absent, strict=True)
        )
        raise InputError(
            f"The files of {group.name.name} lack {which}. Add it, or do not join them."
        )
    with open_stacks(first_path := group.files[tuple(along[0] for along in ranges)]) as (first, *_):
        form = (first.axes, first.data.shape, first.data.dtype)

    def read(index: Index) -> Any:
        path = group.files[tuple(along[at] for along, at in zip(ranges, index, strict=True))]
        with open_stacks(path) as (one, *others):
            if others or (one.axes, one.data.shape, one.data.dtype) != form:
                raise InputError(
                    f"{path.name} is not of the size and type of {first_path.name}. Do not join "
                    "them."
                )
            return one.data[...]

    pixels = of_frames([*map(len, ranges), *form[1]], form[2], len(ranges), read)
    metadata = replace(first.metadata, name=group.name.name)
    if "C" in group.axes:
        metadata = replace(
            metadata.for_channels(0), channel_names=tuple(f"c{number}" for number in ranges[-1])
        )
    yield [Stack(pixels, group.axes + first.axes, metadata, tuple(group.files.values()))]
