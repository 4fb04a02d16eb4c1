"""What is known of a channel's noise. Needs no torch."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_noise2vst.networks.correlation import Correlation

Floats = NDArray[np.float64]
DEVIATIONS_IN_MAD = 1.4826
_KNEE = 0.25  # In photons: Anscombe's 3/8 plays the same part.
_FLOOR_OF_KNEE, _FLOOR_OF_LEAST = 0.6, 0.3


@dataclass(frozen=True)
class Masks:
    """What marks the pixels that no detector's noise describes."""

    padding: float | None = None  # Long runs of this are a border that holds no data.
    plateau: float = math.inf  # Flat patches at least this bright are saturated.
    is_ragged: bool = False  # No measurement comes near `padding`, so it needs no long run.
    spikes: bool = False  # A pixel far from all its neighbours is faulty, and not a fine pattern.


@dataclass(frozen=True)
class NoiseProfile:
    """The noise's deviation at several intensities."""

    levels: Floats
    deviations: Floats

    @property
    def relative(self) -> Floats:
        return self.deviations / (float(np.median(self.deviations)) or 1.0)


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise of one channel's raw pixels, in the image's units.

    Attributes
    ----------
    levels, variances
        Where the variance was measured, and what it is there.
    slope
        How it goes on beyond them.
    correlation
        How the noise is shared between neighbouring pixels.
    gain
        The image's units for one detected photon, or None if it cannot be told. A multiplier's
        excess noise counts as gain.
    bayer
        Of a raw colour mosaic, each Bayer phase's deviation over the model's, row by row.
    varies_across_field
        It differs between places of one brightness, so the model tells only what is typical.
    is_doubtful
        The specimen's detail hid it, so the variance may be far off, and little is removed.
    fine
        The fitted image's finest detail, by which frames and images like it are recognised.
    frame_range
        That of the fitted image's quietest and noisiest frame, over `fine`.
    """

    levels: Floats = field(default_factory=lambda: np.zeros(1))
    variances: Floats = field(default_factory=lambda: np.zeros(1))
    slope: float = 0.0
    correlation: Correlation = field(default_factory=Correlation)
    gain: float | None = None
    bayer: tuple[float, ...] = ()
    varies_across_field: bool = False
    is_doubtful: bool = False
    fine: NoiseProfile | None = None
    frame_range: tuple[float, float] = (1.0, 1.0)

    def _continued(self, levels: ArrayLike) -> Floats:
        levels = np.asarray(levels, np.float64)
        beyond = levels - levels.clip(self.levels[0], self.levels[-1])
        return np.asarray(np.interp(levels, self.levels, self.variances) + self.slope * beyond)

    def variance(self, levels: ArrayLike) -> Floats:
        """Of a raw pixel whose true intensity is `levels`."""
        return np.asarray(self._continued(levels).clip(0))

    def stabilised_variance(self, levels: ArrayLike) -> Floats:
        """The variance to divide by. Near zero photons the true one would be no measure."""
        knee = _KNEE * self.slope**2
        floor = _FLOOR_OF_KNEE * knee + _FLOOR_OF_LEAST * self.variances.min()
        return np.asarray(np.maximum(self._continued(levels) + knee, floor))

    def photons(self, level: float) -> float | None:
        """How many a pixel of that intensity holds, counting read noise as photons."""
        shared = self.correlation.coarse_deviation**2
        return self.gain and float(self.variance(level)) * shared / self.gain**2
