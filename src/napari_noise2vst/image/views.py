"""Arrays that combine other arrays without reading them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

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
        return np.asarray(self.channels[key[0]][key[1:]], self.dtype)

    def __setitem__(self, key: Any, pixels: Any) -> None:
        self.channels[key[0]][key[1:]] = pixels


class Difference:
    """One array minus another, computed for the slices that are looked at."""

    dtype = np.dtype(np.float32)

    def __init__(self, minuend: Array, subtrahend: Array) -> None:
        self._arrays = minuend, subtrahend
        self.shape, self.ndim = tuple(minuend.shape), len(minuend.shape)

    def __getitem__(self, key: Any) -> Any:
        first, second = (np.asarray(array[key]) for array in self._arrays)
        with np.errstate(invalid="ignore"):  # Infinite pixels stay infinite in a result.
            return np.subtract(first, second, dtype=np.float64).astype(np.float32)
