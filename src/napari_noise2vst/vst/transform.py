"""One channel's fitted transform. Needs no torch, so the dock can draw it at once."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.records import Floats, Masks, NoiseProfile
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
    correlation
        How the noise is shared between neighbouring pixels.
    masks
        The values that mark borders and saturation.
    profile
        The fitted image's finest noise, by which other images like it are recognised.
    noiseless
        No noise was found, so the channel is returned as it is.
    recipe
        How it was learned. The paper's treats all finite pixels alike, and knows nothing of
        correlation or of intensities beyond `span`.
    plane_levels
        The noise of the fitted image's quietest and noisiest plane, over `profile`.
    planes_differ
        Those planes were so unlike, as after a change of gain, that each gets its own transform.
    inverted
        The specimen is dark on bright, so the network is shown the negative.
    patterned
        The image has a pixel-fine pattern, whose peaks must not pass for hot pixels.
    phases
        Of a raw colour mosaic, the transforms of its four Bayer phases, row by row. The other
        attributes then describe the phases taken together.
    """

    knots: Floats
    values: Floats
    bias: Floats
    start: Floats
    span: tuple[float, float]
    correlation: Correlation = field(default_factory=Correlation)
    masks: Masks = field(default_factory=Masks)
    profile: NoiseProfile | None = None
    noiseless: bool = False
    recipe: str = "fast"
    plane_levels: tuple[float, float] = (1.0, 1.0)
    planes_differ: bool = False
    inverted: bool = False
    patterned: bool = False
    phases: tuple["Transform", ...] = ()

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
