"""How noise is shared between neighbouring pixels."""

import math
from dataclasses import dataclass

_NOTICEABLE = 0.12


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
