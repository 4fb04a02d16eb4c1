"""Whether a frame or another image has the noise that was fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.noise.model import Floats, NoiseModel, NoiseProfile
from napari_noise2vst.noise.mosaics import phases_apart
from napari_noise2vst.noise.profile import fine_profile
from napari_noise2vst.vst.transform import Transform

# How far the deviation may differ at brightnesses that the fit saw, and at those it did not.
_TOLERANCE_SEEN, _TOLERANCE_UNSEEN = 1.35, 2.0
_APART = 0.7  # Of the tolerance. Beyond it a frame gains more from a transform of its own.
_CORRELATION_TOLERANCE = 0.2


@dataclass(frozen=True)
class Ratios:
    """A noise's deviation over the expected one, from its darkest parts to its brightest."""

    intensities: Floats
    ratios: Floats
    tolerances: Floats

    @classmethod
    def of(cls, found: NoiseProfile, known: NoiseProfile, model: NoiseModel) -> "Ratios":
        """Beyond the `known` intensities, the `model` says how the noise goes on."""
        nearest = found.levels.clip(known.levels[0], known.levels[-1])
        # Less than a fraction of a photon differs by chance.
        own, expected = (
            np.hypot(one, model.slope / 4)
            for one in (found.deviations, np.interp(nearest, known.levels, known.deviations))
        )
        expected *= np.sqrt(np.divide(*map(model.stabilised_variance, (found.levels, nearest))))
        tolerances = np.where(nearest == found.levels, _TOLERANCE_SEEN, _TOLERANCE_UNSEEN)
        ratios = own / np.maximum(expected, 1e-6 * own)
        return cls(found.levels, ratios, tolerances)

    def _excess(self, known: tuple[float, float] = (1, 1)) -> Floats:
        """Beyond 1, a ratio is too far outside the `known` ones."""
        return np.asarray(np.log(self.ratios / self.ratios.clip(*known)) / np.log(self.tolerances))

    @property
    def typical(self) -> float:
        return float(np.median(self.ratios))

    @property
    def stand_apart(self) -> bool:
        # A change of gain may spare the read noise of the background.
        halves = np.array_split(self._excess(), 2)
        return any(abs(np.median(half)) > _APART for half in halves if len(half))

    def mismatch(self, known: tuple[float, float]) -> str | None:
        excess = self._excess(known)
        if abs(excess[typical := np.argsort(np.abs(excess))[(len(excess) - 1) // 2]]) <= 1:
            return None
        return (
            f"at intensity {self.intensities[typical]:.4g} its noise is "
            f"{self.ratios[typical]:.2g} times what the fit expects"
        )


def at_a_glance(transform: Transform, probe: NDArray[Any]) -> Ratios | None:
    """By the finest detail alone, which is quick. None for a frame that is blank or tiny."""
    noise = transform.noise
    found = fine_profile(phases_apart(probe) if noise.bayer else probe, transform.masks)
    return Ratios.of(found, noise.fine, noise) if found and noise.fine else None


def other_correlation(found: NoiseModel, fitted: NoiseModel, share: float = 1) -> str | None:
    """How it differs by more than that `share` of the tolerance."""
    for axis in "YX":
        here, there = (getattr(one.correlation, axis.lower())[0] for one in (found, fitted))
        if abs(here - there) > share * _CORRELATION_TOLERANCE:
            return f"its noise's correlation along {axis} is {here:.2f}, the fit's {there:.2f}"
    return None


def stands_apart(found: NoiseModel, fitted: NoiseModel, glance: Ratios) -> bool:
    own, known = (
        NoiseProfile(one.levels, np.sqrt(one.stabilised_variance(one.levels)))
        for one in (found, fitted)
    )
    ratios = Ratios.of(own, known, fitted)
    # Detail raises a glance and lowers an estimate, so only a change of noise moves both alike.
    is_confirmed = ratios.stand_apart and (ratios.typical > 1) == (glance.typical > 1)
    return is_confirmed or bool(other_correlation(found, fitted, 0.5))
