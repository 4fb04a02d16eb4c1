"""Arrays that combine other arrays without reading them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.chunks import loaded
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
        if isinstance(key[0], slice):
            return np.stack([self[n, *key[1:]] for n in range(self.shape[0])[key[0]]])
        return np.asarray(loaded(self.channels[key[0]][key[1:]]), self.dtype)


class Computed:
    """A function of arrays of one shape, worked out for the slices that are looked at."""

    dtype = np.dtype(np.float32)

    def __init__(self, function: Callable[..., Any], *arrays: Array) -> None:
        self._function, self._arrays = function, arrays
        self.shape, self.ndim = tuple(arrays[0].shape), len(arrays[0].shape)
        self.size = math.prod(self.shape)

    def __getitem__(self, key: Any) -> Any:
        with np.errstate(invalid="ignore"):
            return np.asarray(
                self._function(*(loaded(one[key]) for one in self._arrays)), self.dtype
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)


def removed(raw: NDArray[Any], denoised: NDArray[Any]) -> NDArray[Any]:
    """Nothing was removed from a pixel that is not finite."""
    return np.where(np.isfinite(raw), np.subtract(raw, denoised, dtype=np.float64), 0)
