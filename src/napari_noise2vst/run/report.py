"""The figures that say whether a channel's result can be trusted."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.patches import draw_patches
from napari_noise2vst.image.pieces import Produced
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.records import NoiseProfile
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.transform import Transform

_FEWEST_SATURATED = 8  # Fewer pixels than this share the brightest value by chance.
_EVEN_ENOUGH = 1.6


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
    """

    channel: int
    name: str
    noise_removed: float
    mean_raw: float
    mean_denoised: float
    saturated: float
    correlation: Correlation
    before: NoiseProfile | None
    after: NoiseProfile | None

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
        """The same after the transform; near 1 means that it worked."""
        return _unevenness(self.after)

    def sentences(self) -> list[str]:
        if self.before is None:
            return ["No noise was found, so this channel is unchanged."]
        verdict = (
            "the transform worked"
            if self.unevenness_after <= _EVEN_ENOUGH
            else "not flat, as with very few photons or clipping. Check the removed noise"
        )
        along_y, along_x = self.correlation.y[0], self.correlation.x[0]
        shared = f"{along_y:.2f} along Y, {along_x:.2f} along X" if along_y or along_x else "none"
        return [
            f"Noise varied {self.unevenness_before:.1f}-fold with brightness, now "
            f"{self.unevenness_after:.1f}-fold: {verdict}.",
            f"Noise removed: {self.noise_removed:.3g} (RMS, in the image's units).",
            f"Correlation between neighbours: {shared}.",
            f"Saturated pixels: {self.saturated:.2%}. Mean intensity: {self.mean_change:+.2%}.",
        ]

    def __str__(self) -> str:
        return "\n".join([self.name, *(f"  {sentence}" for sentence in self.sentences())])


@dataclass
class _Sums:
    count: int = 0
    raw: float = 0.0
    removed: float = 0.0
    removed_squared: float = 0.0
    brightest: float = -math.inf
    at_brightest: int = 0

    def add(self, raw: NDArray[Any], denoised: NDArray[Any]) -> None:
        if raw.dtype.kind == "f" and not (finite := np.isfinite(raw)).all():
            raw, denoised = raw[finite], denoised[finite]
        if not raw.size:
            return
        removed = np.subtract(raw, denoised, dtype=np.float64)
        self.count += raw.size
        self.raw += float(raw.sum(dtype=np.float64))
        self.removed += float(removed.sum())
        self.removed_squared += float(np.square(removed, out=removed).sum())
        if (brightest := raw.max()) > self.brightest:
            self.brightest, self.at_brightest = brightest, 0
        if brightest == self.brightest:
            self.at_brightest += int(np.count_nonzero(raw == brightest))


class Tally:
    """Gathers the figures from pieces as they pass."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self._sums = [_Sums() for _ in range(stack.channel_count)]

    def add(self, produced: Produced) -> None:
        channel = self.stack.channel_of(produced.piece.plane)
        self._sums[channel].add(produced.raw, produced.piece.pixels)

    def reports(
        self, transforms: Mapping[int, Transform]
    ) -> Generator[Progress, None, list[ChannelReport]]:
        from napari_noise2vst.vst.suitability import before_and_after  # Loads torch.

        reports = []
        for channel, transform in sorted(transforms.items()):
            patches = yield from draw_patches(self.stack, channel)
            before, after = before_and_after(transform, patches) or (None, None)
            sums = self._sums[channel]
            count = max(sums.count, 1)
            is_piled_up = _FEWEST_SATURATED <= sums.at_brightest < count
            reports.append(
                ChannelReport(
                    channel=channel,
                    name=self.stack.channel_name(channel),
                    noise_removed=math.sqrt(sums.removed_squared / count),
                    mean_raw=sums.raw / count,
                    mean_denoised=(sums.raw - sums.removed) / count,
                    saturated=sums.at_brightest / count if is_piled_up else 0.0,
                    correlation=transform.correlation,
                    before=before,
                    after=after,
                )
            )
        return reports
