"""What is found out about each plane before it is denoised."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.noise.sample import Sample, glimpse, prepare
from napari_noise2vst.run.matching import Likeness, likeness_of
from napari_noise2vst.run.stabilising import Stabiliser
from napari_noise2vst.vst.fast import fit_at_once
from napari_noise2vst.vst.spline import interpolate
from napari_noise2vst.vst.suitability import level_of
from napari_noise2vst.vst.transform import Transform


@dataclass(frozen=True)
class Survey:
    stabiliser: Stabiliser  # The channel's, unless the plane's noise is at another level.
    likeness: Likeness | None


def _needs_its_own(transform: Transform, sample: Sample) -> bool:
    level = level_of(transform, sample)
    return level is not None and (transform.planes_differ or level.is_its_own)


def survey(
    probes: NDArray[Any], fitted: Stabiliser, builtin: Denoiser, has_neighbours: bool
) -> Survey:
    stabiliser = fitted
    sample = glimpse(probes, fitted.transform.guards, fitted.transform.span)
    if (
        fitted.is_guarded
        and _needs_its_own(fitted.transform, sample)
        and (own_sample := prepare(probes))
    ):
        own = fit_at_once(own_sample, builtin)
        if not own.noiseless:
            stabiliser = Stabiliser(own, fitted.device)
            sample = glimpse(probes, own.guards, own.span)
    if not has_neighbours:
        return Survey(stabiliser, None)
    stabilised = interpolate(sample.patches, stabiliser.knots.cpu(), stabiliser.values.cpu())
    return Survey(stabiliser, likeness_of(stabilised, sample.present))
