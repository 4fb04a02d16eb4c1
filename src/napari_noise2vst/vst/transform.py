"""One channel's fitted transform. Needs no torch, so the dock can draw it at once."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_noise2vst.denoisers.correlation import Correlation

KNOTS = 128
Floats = NDArray[np.float64]


def _spline(points: ArrayLike, knots: Floats, values: Floats) -> Floats:
    points = np.asarray(points, np.float64)
    segment = np.searchsorted(knots[1:-1], points)
    slopes = np.diff(values) / np.diff(knots)
    return np.asarray(values[segment] + slopes[segment] * (points - knots[segment]))


@dataclass(frozen=True)
class Guards:
    """The values that mark pixels which no detector's noise describes."""

    padding: float | None  # Long runs of this are a border that holds no data.
    plateau: float  # Flat patches at least this bright are saturated.


@dataclass(frozen=True)
class NoiseProfile:
    """The noise's deviation at several intensities."""

    levels: Floats
    deviations: Floats

    @property
    def relative(self) -> Floats:
        return self.deviations / (float(np.median(self.deviations)) or 1.0)


@dataclass(frozen=True, eq=False)
class Transform:
    """An increasing map from the image's units to units of its noise, and the way back.

    Attributes
    ----------
    knots
        128 increasing intensities, in the image's units.
    values
        The transform at each knot, in noise deviations.
    bias
        What the inverse adds to each knot, in the image's units.
    start
        `values` before any learning.
    span
        The darkest and brightest ordinary intensity that the fit saw.
    correlation
        How the noise is shared between neighbouring pixels.
    guards
        None where all pixels are treated alike: the paper's recipe, and noiseless channels.
    profile
        The fitted image's finest noise, by which other images like it are recognised.
    noiseless
        No noise was found, so the channel is returned as it is.
    """

    knots: Floats
    values: Floats
    bias: Floats
    start: Floats
    span: tuple[float, float]
    correlation: Correlation = field(default_factory=Correlation)
    guards: Guards | None = None
    profile: NoiseProfile | None = None
    noiseless: bool = False

    @classmethod
    def unchanged(cls, low: float, high: float) -> "Transform":
        """The transform of a channel without noise."""
        high = max(high, low + max(abs(low) * 1e-3, 1.0 if high == low else 0.0))
        knots = np.linspace(low, high, KNOTS)
        return cls(knots, knots - low, np.zeros(KNOTS), knots - low, (low, high), noiseless=True)

    def forward(self, intensities: ArrayLike) -> Floats:
        """Stabilise `intensities`."""
        return _spline(intensities, self.knots, self.values)

    def inverse(self, stabilised: ArrayLike) -> Floats:
        """The intensities that denoised, stabilised values stand for."""
        return _spline(stabilised, self.values, self.knots + self.bias)

    def initial(self, intensities: ArrayLike) -> Floats:
        """Stabilise `intensities` as the transform did before learning."""
        return _spline(intensities, self.knots, self.start)


@dataclass(frozen=True)
class FitStep:
    """One step of learning, with a transform that could already be used."""

    transform: Transform
    losses: tuple[float, ...]  # Of every step so far, in the image's units squared.
    total: int
