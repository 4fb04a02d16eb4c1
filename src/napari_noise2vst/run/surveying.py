"""What is found out about each plane before it is denoised."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.run.matching import Likeness, likeness_of
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.stabilising import Stabiliser
from napari_noise2vst.support.progress import finish
from napari_noise2vst.vst.fast import fit_fast
from napari_noise2vst.vst.suitability import level_of
from napari_noise2vst.vst.transform import Transform


@dataclass(frozen=True)
class Survey:
    stabiliser: Stabiliser  # The channel's, unless the plane's noise is at another level.
    likeness: Likeness | None


def _needs_its_own(transform: Transform, probes: NDArray[Any]) -> bool:
    level = level_of(transform, probes)
    return level is not None and (transform.planes_differ or level.is_its_own)


def survey(probes: NDArray[Any], fitted: Stabiliser, builtin: Denoiser, plan: Plan) -> Survey:
    stabiliser = fitted
    if fitted.is_guarded and plan.has_several_planes and _needs_its_own(fitted.transform, probes):
        own = finish(fit_fast(probes, builtin, 0, takes_steps=False))
        stabiliser = fitted if own.noiseless else Stabiliser(own, fitted.device)
    return Survey(stabiliser, likeness_of(*stabiliser.glance(probes)) if plan.series else None)
