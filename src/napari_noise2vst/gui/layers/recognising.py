"""Finding where in a file a layer's pixels lie."""

from collections.abc import Mapping

import numpy as np

from napari_noise2vst.image.chunks import loaded
from napari_noise2vst.image.stack import Array, Stack

Place = Mapping[str, int | range]  # Along the axes of which the layer is not the whole.


def _holds(data: Array, stack: Stack, axis: str = "", index: int = 0) -> bool:
    """Whether `data` is the stack, or its `index` along `axis`, judged by a patch of one plane."""
    kept = [i for i, letter in enumerate(stack.axes) if letter != axis]
    if tuple(data.shape) != tuple(stack.data.shape[i] for i in kept):
        return False
    last = stack.plane(stack.channel_count - 1, stack.planes_per_channel - 1)
    middle = (slice(max(0, size // 2 - 64), size // 2 + 64) for size in stack.plane_shape)
    key = [
        index if letter == axis else at
        for letter, at in zip(stack.axes, stack.key(last, *middle), strict=True)
    ]
    own = loaded(data[tuple(key[i] for i in kept)])
    return np.array_equal(own, stack.data[tuple(key)], equal_nan=True)


def _as_a_view(data: Array, stack: Stack) -> Place | None:
    """Cropping and splitting leave a view of the array that was read, which tells where it lies."""
    whole = getattr(data, "base", None)
    if (
        not isinstance(data, np.ndarray)
        or not isinstance(whole, np.ndarray)
        or not whole.flags.c_contiguous
    ):
        return None
    if whole.size != np.prod(stack.data.shape) or not _holds(
        whole := whole.reshape(stack.data.shape), stack
    ):
        return None
    corner = np.unravel_index((data.ctypes.data - whole.ctypes.data) // whole.itemsize, whole.shape)
    left, place = list(zip(data.strides, data.shape, strict=True)), dict[str, int | range]()
    for axis, stride, start in zip(stack.axes, whole.strides, map(int, corner), strict=True):
        place[axis] = (
            range(start, start + left.pop(0)[1]) if left and left[0][0] == stride else start
        )
    return None if left else place


def place_in(stack: Stack, data: Array, split_index: int | None) -> Place | None:
    """Where `data` lies in `stack`; its channel is -1 if several have its pixels."""
    if _holds(data, stack):
        return {}
    if (place := _as_a_view(data, stack)) is not None:
        return place
    if "C" in stack.axes and (
        found := [n for n in range(stack.size("C")) if _holds(data, stack, "C", n)]
    ):
        return {"C": found[0] if len(found) == 1 else -1}
    first = stack.axes[0]  # Split Stack cuts along it, whatever it is.
    is_split = split_index is not None and split_index < stack.size(first)
    return (
        {first: split_index or 0}
        if is_split and _holds(data, stack, first, split_index or 0)
        else None
    )
