"""One channel's fitted transform. Needs no torch, so the dock can draw it at once."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.model import Floats, Masks, NoiseModel
from napari_noise2vst.support.progress import Progress

KNOTS = 128


def _spline(points: ArrayLike, knots: Floats, values: Floats) -> Floats:
    points = np.asarray(points, np.float64)
    segment = np.searchsorted(knots[1:-1], points)
    slopes = np.diff(values) / np.diff(knots)
    return np.asarray(values[segment] + slopes[segment] * (points - knots[segment]))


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
    noise
        The model of the channel's noise.
    masks
        What marks borders, saturation and faulty pixels.
    noiseless
        No noise was found, so the channel is returned as it is.
    recipe
        How it was learned. The paper's treats all finite pixels alike, and knows nothing of
        correlation or of intensities beyond `span`.
    inverted
        The specimen is dark on bright, so the network is shown the negative.
    """

    knots: Floats
    values: Floats
    bias: Floats
    start: Floats
    span: tuple[float, float]
    noise: NoiseModel = field(default_factory=NoiseModel)
    masks: Masks = field(default_factory=Masks)
    noiseless: bool = False
    recipe: str = "fast"
    inverted: bool = False

    @classmethod
    def unchanged(cls, low: float, high: float) -> "Transform":
        """The transform of a channel without noise."""
        high = max(high, low + max(abs(low) * 1e-3, 1.0 if high == low else 0.0))
        knots = np.linspace(low, high, KNOTS)
        return cls(knots, knots - low, np.zeros(KNOTS), knots - low, (low, high), noiseless=True)

    @property
    def is_guarded(self) -> bool:
        """Whether it knows the detector. The paper's recipe knows only the fitted pixels."""
        return self.recipe != "paper"

    @property
    def correlation(self) -> Correlation:
        """How the denoiser is told that the noise is shared between neighbouring pixels."""
        return self.noise.correlation if self.is_guarded else Correlation()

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


@dataclass(frozen=True)
class Learning(Progress):
    """A step of a channel's fit."""

    channel: int
    step: FitStep
