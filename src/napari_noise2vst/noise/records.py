"""What a fit remembers of the noise. Needs no torch."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Masks:
    """The values that mark pixels which no detector's noise describes."""

    padding: float | None = None  # Long runs of this are a border that holds no data.
    plateau: float = math.inf  # Flat patches at least this bright are saturated.


@dataclass(frozen=True)
class NoiseProfile:
    """The noise's deviation at several intensities."""

    levels: Floats
    deviations: Floats

    @property
    def relative(self) -> Floats:
        return self.deviations / (float(np.median(self.deviations)) or 1.0)
