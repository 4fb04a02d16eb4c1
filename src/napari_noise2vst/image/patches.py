"""Choosing the few patches that stand for a channel, however large the stack."""

import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.stack import Plane, Rectangle, Stack
from napari_noise2vst.support.progress import Progress

FEWEST_PIXELS = 128
_SIDE, _PIXELS = 128, 512 * 512
_PLANES, _MOST_PATCHES = 8, 256
_LARGEST_WHOLE_READ = 4096 * 4096
_PATCHES_FROM_HUGE_PLANE = 48
_PAPER_SIDE, _PAPER_PIXELS = 2048, 2**24
Drawn = tuple[NDArray[Any], NDArray[Any] | None]
_READING = "Reading the image"


def evenly(count: int, wanted: int) -> list[int]:
    """Up to `wanted` of the numbers below `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(int).tolist()  # type: ignore[no-any-return]


def _on_even_pixels(starts: list[int], length: int) -> list[slice]:
    """So that a colour mosaic has the same phase in the corner of every patch."""
    return [slice(start // 2 * 2, start // 2 * 2 + length) for start in starts]


def cells(shape: tuple[int, int], side: int) -> list[Rectangle]:
    """Equal rectangles that cover a plane, but for an odd last row or column."""
    along = []
    for size in shape:
        length = min(side, size)
        starts = evenly(size - length + 1, math.ceil(size / length))
        along.append(_on_even_pixels(starts, length))
    return list(itertools.product(along[0], along[1]))


def _candidates(
    stack: Stack, plane: Plane, every: bool
) -> Iterator[tuple[Rectangle, NDArray[Any]]]:
    places = cells(stack.plane_shape, _SIDE)
    if math.prod(stack.plane_shape) <= _LARGEST_WHOLE_READ:
        pixels = stack.read(plane)
        return ((place, pixels[place]) for place in places)
    order = np.random.default_rng(stack.number_of(plane)).permutation(len(places))
    return (
        (places[i], stack.read(plane, *places[i]))
        for i in order[: None if every else _PATCHES_FROM_HUGE_PLANE]
    )


def _brightness(patch: NDArray[Any]) -> float | None:
    """None for a blank patch."""
    stride = 4 if patch.size > 4096 else 1
    for values in (patch[::stride, ::stride], patch):
        finite = values[np.isfinite(values)] if patch.dtype.kind == "f" else values
        if finite.size and finite.min() < finite.max():
            return float(finite.mean(dtype=np.float64))
    return None


def check_enough(stack: Stack, patches: NDArray[Any]) -> None:
    count = np.isfinite(patches).sum()
    if min(stack.plane_shape) < 2 or count < FEWEST_PIXELS:
        raise InputError(
            f"Too few pixels to learn the noise from: shape {tuple(stack.data.shape)} with axes "
            f"{stack.axes} has planes of {stack.plane_shape[0]} x {stack.plane_shape[1]} and "
            f"{count} finite pixels in a channel. At least {FEWEST_PIXELS}, in two rows and "
            "columns or more, are needed. Check the axes, use a larger image, or apply a fit "
            "made on one."
        )


def _beside(stack: Stack, plane: Plane) -> Plane | None:
    """The next frame, or else slice; at the end, the one before."""
    position = stack.position(plane)
    for axis in (axis for axis in "TZ" if stack.size(axis) > 1):
        position[axis] += 1 if position[axis] + 1 < stack.size(axis) else -1
        return tuple(position.values())
    return None


def draw_patches(
    stack: Stack, channel: int, is_usual: Callable[[Plane], bool] = lambda plane: True
) -> Generator[Progress, None, Drawn]:
    """(N, H, W) patches of usual planes, from dark to bright; and in a series, the next frame's."""
    area = math.prod(min(_SIDE, size) for size in stack.plane_shape)
    wanted = min(_MOST_PATCHES, math.ceil(_PIXELS / area))
    per_plane = math.prod(math.ceil(size / _SIDE) for size in stack.plane_shape)
    count = stack.planes_per_channel
    first_choice = evenly(count, max(_PLANES, math.ceil(wanted / per_plane)))
    found: list[tuple[float, NDArray[Any], Plane, Rectangle]] = []
    # Blank patches teach nothing, so a mostly blank channel is searched until some are not.
    for visit, number in enumerate(itertools.chain(first_choice, range(count))):
        searching = visit >= len(first_choice)
        if searching and len(found) >= min(wanted, 4):
            break
        if (
            searching
            and number in first_choice
            and math.prod(stack.plane_shape) <= _LARGEST_WHOLE_READ
        ):
            continue
        plane = stack.plane(channel, number)
        for place, patch in _candidates(stack, plane, searching) if is_usual(plane) else ():
            if (brightness := _brightness(patch)) is not None:
                found.append((brightness, patch, plane, place))
            if searching and len(found) >= wanted:
                break
        yield Progress(
            _READING, visit + 1, count + len(first_choice) if searching else len(first_choice)
        )
    if not found:
        patch = stack.read(stack.plane(channel, 0), slice(1), slice(1))
        size = (min(stack.planes_per_channel, wanted), *(min(_SIDE, n) for n in stack.plane_shape))
        return np.full(size, np.nan_to_num(patch[0, 0], posinf=0, neginf=0)), None
    found.sort(key=lambda candidate: candidate[0])
    # Bright patches are few and matter most, so the ranks crowd towards them.
    spare = max(len(found) - wanted, 0)
    share = np.linspace(1, 0, min(wanted, len(found))) ** 2
    ranks = np.arange(len(share)) + np.rint(spare * (1 - share)).astype(int)
    chosen = sorted((found[rank] for rank in ranks), key=lambda one: stack.number_of(one[2]))
    after = [
        stack.read(at, *one[3]) for one in chosen if (at := _beside(stack, one[2])) is not None
    ]
    return np.stack([one[1] for one in chosen]), np.stack(after) if after else None


def planes_throughout(stack: Stack, channel: int, count: int = _PLANES) -> list[Plane]:
    return [stack.plane(channel, number) for number in evenly(stack.planes_per_channel, count)]


def draw_planes(
    stack: Stack, channels: Sequence[int]
) -> Generator[Progress, None, tuple[NDArray[Any], tuple[float, float]]]:
    """For the paper's recipe: as many (N, channels, H, W) as fit in memory, and their range."""
    places, count = cells(stack.plane_shape, _PAPER_SIDE), stack.planes_per_channel
    area = len(channels) * math.prod(min(_PAPER_SIDE, size) for size in stack.plane_shape)
    chosen = set(evenly(count * len(places), _PAPER_PIXELS // area))
    kept, low, high = [], math.inf, -math.inf
    for index, (number, place) in enumerate(itertools.product(range(count), places)):
        pixels = np.stack([stack.read(stack.plane(one, number), *place) for one in channels])
        if (finite := pixels[np.isfinite(pixels)]).size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
        if index in chosen:
            kept.append(pixels)
        yield Progress(_READING, index + 1, count * len(places))
    return np.stack(kept), (low, high) if low <= high else (0.0, 0.0)
