"""Arrays that combine other arrays without reading them."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from napari_noise2vst.image.chunks import loaded, ranges_of
from napari_noise2vst.image.stack import Array


class Joined:
    """Arrays of one shape as the channels of a new first axis."""

    def __init__(self, channels: Sequence[Any]) -> None:
        self.channels = channels
        self.shape = (len(channels), *channels[0].shape)
        self.dtype = np.result_type(*(channel.dtype for channel in channels))
        chunks = getattr(channels[0], "chunks", None)
        self.chunks = chunks and (1, *chunks)

    def __getitem__(self, key: Any) -> Any:
        key = [
            one if isinstance(one, int) else _as_slice(one) for one in ranges_of(key, self.shape)
        ]
        if isinstance(key[0], slice):
            return np.stack([self[n, *key[1:]] for n in range(self.shape[0])[key[0]]])
        return np.asarray(loaded(self.channels[key[0]][*key[1:]]), self.dtype)


def joined(channels: Sequence[Array]) -> Array:
    return Joined(channels) if len(channels) > 1 else channels[0]


class Lazy(NDArrayOperatorsMixin):
    """It is read slice by slice for display, and whole for whatever else NumPy's arrays can do."""

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(shape)

    def _read(self, key: Any) -> Any:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        is_plain = all(isinstance(one, int | np.integer | slice) or one is ... for one in parts)
        return (
            self._read(key)
            if is_plain
            else np.asarray(self)[np.asarray(key) if isinstance(key, Lazy) else key]
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self._read, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._read(...), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(one, Lazy) for one in options.get("out", ())):
            raise TypeError("This array cannot be changed in place. Take numpy.array of it first.")
        arrays = (np.asarray(one) if isinstance(one, Lazy) else one for one in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(name)
        return lambda *given, **named: getattr(np.asarray(self), name)(*given, **named)

    @property
    def T(self) -> NDArray[Any]:
        return np.asarray(self).T


class Computed(Lazy):
    """A function of arrays of one shape, as float32."""

    def __init__(self, function: Callable[..., Any], *arrays: Array) -> None:
        super().__init__(arrays[0].shape, np.float32)
        self._function, self._arrays = function, arrays

    def _read(self, key: Any) -> Any:
        with np.errstate(invalid="ignore"):
            parts = (loaded(one[key]) for one in self._arrays)
            return np.asarray(self._function(*parts), self.dtype)


class _Sliced(Lazy):
    def __init__(self, array: Array, key: Any) -> None:
        self._array, self._parts = array, ranges_of(key, array.shape)
        super().__init__([len(one) for one in self._parts if isinstance(one, range)], array.dtype)

    def _read(self, key: Any) -> Any:
        own, whole = iter(ranges_of(key, self.shape)), []
        for part in self._parts:
            if isinstance(part, range):
                inner = next(own)
                part = part[inner] if isinstance(inner, int) else part[_as_slice(inner)]
            whole.append(_as_slice(part) if isinstance(part, range) else part)
        return loaded(self._array[*whole])


def _as_slice(part: range) -> slice:
    return slice(part.start, part.stop if part.stop >= 0 else None, part.step)


def sliced(array: Any, key: tuple[int | slice, ...]) -> Any:
    """Without reading it."""
    if isinstance(array, np.ndarray) or hasattr(array, "dask"):
        return array if all(part == slice(None) for part in key) else array[key]
    return _Sliced(array, key)


def removed(raw: NDArray[Any], denoised: NDArray[Any]) -> NDArray[Any]:
    """Nothing was removed from a pixel that is not finite."""
    return np.where(np.isfinite(raw), np.subtract(raw, denoised, dtype=np.float64), 0)
