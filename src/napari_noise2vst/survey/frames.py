"""What is found out about each plane before it is denoised."""

from typing import Any

from numpy.typing import NDArray

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.support.progress import finish
from napari_noise2vst.vst.fast import fit_fast
from napari_noise2vst.vst.suitability import level_of
from napari_noise2vst.vst.transform import Transform


def transform_of(probes: NDArray[Any], fitted: Transform, denoiser: Denoiser) -> Transform:
    """The channel's, unless the plane's noise is at another level."""
    level = level_of(fitted, probes) if fitted.is_guarded else None
    if level is None or not (fitted.planes_differ or level.is_its_own):
        return fitted
    own = finish(fit_fast(probes, denoiser, 0, takes_steps=False))
    return fitted if own.noiseless else own
