"""How noise is shared between neighbouring pixels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_NOTICEABLE = 0.12
_LAGS_LEAVE = 0.4  # Of correlated noise's energy, how much may lie where two lags do not say.


@dataclass(frozen=True)
class Correlation:
    """The noise's correlation with the pixels one and two away, along each axis."""

    y: tuple[float, float] = (0.0, 0.0)
    x: tuple[float, float] = (0.0, 0.0)

    @property
    def extent(self) -> tuple[int, int]:
        """How many pixels along Y and X noticeably share a pixel's noise."""
        along_y, along_x = (
            0 if abs(first) < _NOTICEABLE else 1 if abs(second) < _NOTICEABLE else 2
            for first, second in (self.y, self.x)
        )
        return along_y, along_x

    @property
    def coarse_deviation(self) -> float:
        """The deviation of the independent noise that is as strong on coarse scales."""
        return math.sqrt(math.prod(max(1.0, 1 + 2 * sum(lags)) for lags in (self.y, self.x)))

    def power(self, rows: int, columns: int | None = None) -> NDArray[np.float64]:
        """At most what unit noise has at each frequency of a Fourier transform of that size."""
        along = (
            1 + 2 * np.cos(2 * np.pi * np.outer(np.fft.fftfreq(size), (1, 2))) @ lags
            for size, lags in ((rows, self.y), (columns or rows, self.x))
        )
        unknown = _LAGS_LEAVE * max(map(abs, (*self.y, *self.x)))
        return np.asarray(np.outer(*along).clip(0.02) + unknown)
