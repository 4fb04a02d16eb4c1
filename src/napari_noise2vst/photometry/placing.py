"""Labels on a grid of their own, such as a layer with another scale or offset, laid on an image."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.chunks import loaded
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.photometry.regions import Position, Regions, from_planes, is_depth
from napari_noise2vst.support.progress import stop_if_signalled


def _sampled(labels: Array, matrix: Floats, axes: str, stack: Stack, at: Position) -> NDArray[Any]:
    """The nearest label to each pixel of one plane."""
    stop_if_signalled()
    height, width = stack.plane_shape
    place = {**at, "Y": np.arange(height)[:, None], "X": np.arange(width)}
    box, indices, inside = [], [], np.ones((height, width), bool)
    for row, size in zip(matrix, labels.shape, strict=True):
        terms = (k * place.get(axis, 0) for k, axis in zip(row, axes, strict=False) if k)
        index = np.floor(sum(terms, row[-1] + 0.5)).astype(int)
        inside &= (index >= 0) & (index < size)
        index = index.clip(0, size - 1)
        box.append(slice(int(index.min()), int(index.max()) + 1))
        indices.append(index - index.min())
    return np.where(inside, loaded(labels[*box])[*indices], 0)


def placed(labels: Array, matrix: Floats, axes: str, stack: Stack) -> Regions:
    """`matrix` takes a pixel's index along `axes`, with a 1 appended, to its index in `labels`.

    Labels that were painted in one channel, or in a frame here and there, serve them all.
    """
    matrix = matrix.round(9)
    varying = [
        a for a, column in zip(axes, matrix.T, strict=False) if a not in "YX" and column.any()
    ]
    merged: dict[str, list[int]] = {}

    def read(at: Position, left: tuple[str, ...]) -> NDArray[Any]:
        if not left:
            return _sampled(labels, matrix, axes, stack, at)
        indices = merged.get(left[0], range(stack.size(left[0])))
        return reduce(np.maximum, (read({**at, left[0]: n}, left[1:]) for n in indices))

    def painted_frames(axis: str) -> list[int] | None:
        seen, frames = set[int](), list[int]()
        for frame in range(stack.size(axis)):
            plane = read({axis: frame}, tuple(other for other in varying if other != axis))
            if (own := set(np.unique(plane[plane != 0]).tolist())) & seen:
                return None
            seen, frames = seen | own, frames + [frame] * bool(own)
        return frames if 0 < 2 * len(frames) <= stack.size(axis) else None

    for axis in varying:
        if axis in "CS":
            merged[axis] = list(range(stack.size(axis)))
        elif (axis == "T" or (axis == "Z" and not is_depth(stack))) and (
            frames := painted_frames(axis)
        ):
            merged[axis] = frames
    own = "".join(axis for axis in varying if axis not in merged)
    remark = "The labels were painted in only a few frames, so each is measured in all."
    regions = from_planes(own, lambda at: read(at, tuple(merged)))
    return replace(regions, remarks=(remark,) * bool(set(merged) - set("CS")))
