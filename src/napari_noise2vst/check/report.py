"""What denoising did to a channel, and whether its result can be trusted. Needs no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.model import NoiseProfile

_NOTICEABLE_HELP = 0.3  # Decibels.


def _unevenness(profile: NoiseProfile | None) -> float:
    if profile is None:
        return math.nan
    low, high = np.quantile(profile.deviations, [0.1, 0.9])
    return float(high / low) if low > 0 else math.inf


@dataclass(frozen=True, eq=False)
class ChannelReport:
    """What denoising did to one channel. `str()` puts it in plain words.

    Attributes
    ----------
    noise_removed
        The root mean square of raw minus denoised, in the image's units.
    mean_raw, mean_denoised
        Over the finite pixels.
    saturated
        The share of pixels piled up at the brightest value, from 0 to 1.
    before, after
        The noise's deviation against intensity: raw, and after the transform. None if the
        channel has no noise.
    concerns
        What is wrong with the result, in plain sentences; empty if all is well.
    neighbours_gain
        By how many decibels the planes before and after lowered the expected error, in a sample.
        None where there are none, or they were not used.
    photons
        About how many a typical and a bright pixel hold, if the gain can be told.
    frames_apart
        The positions of the frames whose noise is not the channel's, as after a change of gain.
    repaired
        The camera's marks that were removed: the count of each kind of pixel, and the deviation
        of each kind of offset.
    used_whole
        Whether all the frames of a long recording were used, beyond the neighbours.
    """

    channel: int
    name: str
    noise_removed: float
    mean_raw: float
    mean_denoised: float
    saturated: float
    correlation: Correlation
    before: NoiseProfile | None = None
    after: NoiseProfile | None = None
    concerns: tuple[str, ...] = ()
    neighbours_gain: float | None = None
    photons: tuple[float, float] | None = None
    frames_apart: tuple[dict[str, int], ...] = ()
    repaired: Mapping[str, float | bool] = field(default_factory=dict)
    used_whole: bool = False

    @property
    def mean_change(self) -> float:
        """As a share of the raw mean, or of the noise where the mean is smaller than that."""
        reference = max(abs(self.mean_raw), self.noise_removed)
        return (self.mean_denoised - self.mean_raw) / reference if reference else 0.0

    @property
    def unevenness_before(self) -> float:
        """How many times stronger the noise is at its noisiest intensities than its quietest."""
        return _unevenness(self.before)

    @property
    def unevenness_after(self) -> float:
        """The same after the transform; 1 is flat."""
        return _unevenness(self.after)

    @property
    def verdict(self) -> str:
        if self.concerns:
            return "Take care with this result."
        if self.before is None:
            return "No noise was found, so this channel is unchanged."
        return "No concerns: what was removed looks like noise, and the light is kept."

    def _help(self) -> list[str]:
        if self.neighbours_gain is None:
            return []
        if self.neighbours_gain < _NOTICEABLE_HELP:
            return ["Neighbouring planes did not help: they differ too much."]
        share = 1 - 10 ** (-self.neighbours_gain / 20)
        return [f"Neighbouring planes cut the expected error by {share:.0%}."]

    def _repairs(self) -> list[str]:
        marks = [
            f"{size:,.0f} " * kind.endswith("pixels")
            + kind.replace("_", " ")
            + f" of about {size:.2g}" * kind.endswith("offsets")
            for kind, size in self.repaired.items()
        ]
        return [f"The camera's marks were removed: {', '.join(marks)}."] * bool(marks)

    def _detector(self) -> list[str]:
        if self.photons is None:
            return []
        typical, bright = (f"{float(f'{count:.2g}'):,.12g}" for count in self.photons)
        return [
            f"By its noise, a typical pixel holds about {typical} photons, a bright one {bright}."
        ]

    def sentences(self) -> list[str]:
        """The verdict, any concerns, and the figures."""
        if self.before is None:
            return [self.verdict, *self.concerns]
        is_shared = self.correlation.extent != (0, 0)
        return [
            self.verdict,
            *self.concerns,
            *self._help(),
            *["What all the frames share was used too, wherever it explains them."]
            * self.used_whole,
            *self._repairs(),
            *self._detector(),
            f"A pixel typically changed by {self.noise_removed:.3g}, in the image's units.",
            *["Neighbouring pixels share their noise, which was allowed for."] * is_shared,
            *[f"{self.saturated:.2%} of the pixels are saturated."] * bool(self.saturated >= 5e-5),
        ]

    def __str__(self) -> str:
        return "\n".join([self.name, *(f"  {sentence}" for sentence in self.sentences())])
