"""Arrays that are stored in chunks, each of which can only be decoded whole."""

import itertools
import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import DTypeLike, NDArray

Index = tuple[int, ...]
Lengths = int | Sequence[int]  # Of the chunks along one axis: as Zarr gives them, or as dask does.

MOST_CACHED = 2**30  # Bytes.
_LEAST_CACHED = 2**24  # A small file is decoded once, however many passes it gets.
_SMALLEST_SIDE = 512  # Smaller chunks are fetched together, since each fetch has a fixed cost.


def loaded(part: Any) -> NDArray[Any]:
    """A slice of any array, in memory."""
    # dask's callbacks are global, and napari's cache breaks if another thread borrows them.
    return np.asarray(part.compute(callbacks=()) if hasattr(part, "dask") else part)


def _starts(lengths: Lengths, size: int) -> Sequence[int]:
    if isinstance(lengths, Sequence):
        return list(itertools.accumulate(lengths[:-1], initial=0))
    return range(0, size, lengths)


def ranges_of(key: Any, shape: Sequence[int]) -> list[int | range]:
    parts = list(key) if isinstance(key, tuple) else [key]
    at = parts.index(...) if ... in parts else len(parts)
    given = [part for part in parts if part is not ...]
    given[at:at] = [slice(None)] * (len(shape) - len(given))
    return [range(size)[part] for part, size in zip(given, shape, strict=True)]


class Chunked:
    """An array whose slices are put together from the chunks that `load` returns by index."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        chunks: Sequence[Lengths],
        load: Callable[[Index], Any],
    ) -> None:
        self.shape, self.dtype, self.ndim = tuple(shape), np.dtype(dtype), len(shape)
        self.chunks, self._load = tuple(chunks), load
        self._starts = list(map(_starts, chunks, shape))

    def extent(self, index: Index) -> tuple[slice, ...]:
        """Where a chunk lies in the array."""
        return tuple(
            slice(starts[n], starts[n + 1] if n + 1 < len(starts) else size)
            for n, starts, size in zip(index, self._starts, self.shape, strict=True)
        )

    def touched(self, key: Any) -> Iterator[Index]:
        """The chunks that hold `key`."""
        along = []
        for part, starts in zip(ranges_of(key, self.shape), self._starts, strict=True):
            ends = [part] if isinstance(part, int) else [*part[:1], *part[-1:]]
            found = [bisect_right(starts, end) - 1 for end in ends]
            along.append(range(min(found, default=0), max(found, default=-1) + 1))
        return itertools.product(*along)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        wanted = ranges_of(key, self.shape)
        ends = [[part] if isinstance(part, int) else [*part[:1], *part[-1:]] for part in wanted]
        box = [(min(pair, default=0), max(pair, default=-1) + 1) for pair in ends]
        pixels = np.empty([stop - start for start, stop in box], self.dtype)
        for index in self.touched(key):
            source, target = [], []
            for held, (start, stop) in zip(self.extent(index), box, strict=True):
                first, last = max(start, held.start), min(stop, held.stop)
                source.append(slice(first - held.start, last - held.start))
                target.append(slice(first - start, last - start))
            pixels[*target] = self._load(index)[*source]
        return pixels[*(0 if isinstance(p, int) else slice(None, None, p.step) for p in wanted)]


def longest(lengths: Lengths) -> int:
    return max(lengths) if isinstance(lengths, Sequence) else lengths


def remembering(array: Any, plane: Sequence[int]) -> Any:
    """`array`, keeping the chunks of a whole plane, whose dimensions are numbered in `plane`."""
    chunks = list(getattr(array, "chunks", None) or ())
    itemsize = np.dtype(array.dtype).itemsize
    if not chunks or itemsize * math.prod(map(longest, chunks)) > MOST_CACHED:
        return array
    sizes = list(map(longest, chunks))
    for axis in plane:
        if sizes[axis] < _SMALLEST_SIDE:
            chunks[axis] = sizes[axis] * (_SMALLEST_SIDE // sizes[axis])
        sizes[axis] = array.shape[axis]
    capacity = min(max(itemsize * math.prod(sizes), _LEAST_CACHED), MOST_CACHED)
    kept: LRUCache[Index, NDArray[Any]] = LRUCache(capacity, lambda one: min(one.nbytes, capacity))
    lock = threading.Lock()

    def load(index: Index) -> NDArray[Any]:
        with lock:
            if index not in kept:
                kept[index] = loaded(array[extent(index)])
            return kept[index]

    extent = Chunked(array.shape, array.dtype, chunks, array.__getitem__).extent
    return Chunked(array.shape, array.dtype, chunks, load)


def of_frames(
    shape: Sequence[int],
    dtype: DTypeLike,
    leading: int,
    read: Callable[[Index], Any],
    lock: "threading.Lock | None" = None,
) -> Chunked:
    """An array that `read` gives a frame at a time, by its `leading` indices, to one thread.

    The arrays of one open file must share a `lock`.
    """
    held, frame = lock or threading.Lock(), (*[1] * leading, *shape[leading:])

    def load(index: Index) -> NDArray[Any]:
        with held:
            return np.array(read(index[:leading]), dtype).reshape(frame)

    return Chunked(shape, dtype, frame, load)
