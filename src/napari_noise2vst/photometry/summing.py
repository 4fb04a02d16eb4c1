"""One plane's sums over its regions and their backgrounds."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.model import Floats, NoiseModel
from napari_noise2vst.photometry.footprints import Footprints
from napari_noise2vst.vst.transform import Transform

_CEILINGS = (2**12 - 1, 2**14 - 1)  # Of cameras that save fewer bits than their type has.
_PILED_UP = 4
_UNSEEN = 0.25  # Photons in a group, so that one without any still has an error.


def _absent(pixels: NDArray[Any], transform: Transform) -> NDArray[np.bool_] | None:
    padding = transform.masks.padding
    if (padding is None or not (pixels == padding).any()) and (
        pixels.dtype.kind != "f" or np.isfinite(pixels).all()
    ):
        return None
    raw = torch.from_numpy(pixels.astype(np.float32))
    return bad_pixels.absent(raw[None], transform.masks)[0].numpy()


def _saturated(values: NDArray[Any], noise: NoiseModel) -> NDArray[np.bool_] | None:
    """Those at the type's limit, or at a value that far more pixels have than noise would give."""
    count = np.count_nonzero(at_top := values == (top := values.max()))
    if values.dtype.kind != "f" and top in (np.iinfo(values.dtype).max, *_CEILINGS):
        return np.asarray(at_top)
    if count < _PILED_UP or not (deviation := np.sqrt(noise.variance(top))):
        return None
    just_below = np.count_nonzero(values >= top - 1.5 * deviation) - count
    return at_top if _PILED_UP * count > just_below and count < values.size else None


def _variances(means: Floats, counts: Floats, noise: NoiseModel) -> Floats:
    """Of a pixel in each group.

    A region that caught no photon by chance would claim no error. So as far as it cannot be told
    from its background, its level is taken to be the background's.
    """
    region, around = means.reshape(2, -1)
    net = np.nan_to_num(region - around)
    chance = np.nan_to_num(noise.variance(around)) / counts[: len(region)].clip(1)
    levels = np.r_[region - net * chance / (chance + net**2 + 1e-300), around]
    return np.asarray(noise.variance(levels) + _UNSEEN * noise.slope**2 / counts.clip(1))


def sums_of(
    raw: NDArray[Any],
    denoised: NDArray[Any] | None,
    prints: Footprints,
    transform: Transform,
    scale: Floats | None,
    z: int,
) -> Floats:
    """The `table.SUMS` of each group, from the box. `scale` is the noise there over the model's."""
    values, counts = raw.ravel().take(prints.places), prints.counts.astype(float)
    smooth = None if denoised is None else denoised.ravel().take(prints.places)
    noise, none = transform.noise, np.zeros(len(counts))
    if (absent := _absent(raw, transform)) is not None:
        is_absent = absent.ravel().take(prints.places)
        counts -= prints.sums(is_absent)
        values = np.where(is_absent, 0, values)
        smooth = None if smooth is None else np.where(is_absent, 0, smooth)
    total, saturated = prints.sums(values), _saturated(values, noise)
    with np.errstate(invalid="ignore"):
        variances = _variances(total / counts, counts, noise) * prints.excess(noise.correlation)
    if scale is not None:
        variances *= prints.sums(scale.ravel().take(prints.places) ** 2) / prints.counts.clip(1)
    return np.array(
        [
            counts,
            total,
            none if smooth is None else prints.sums(smooth),
            none + np.nan if transform.noiseless else np.nan_to_num(variances) * counts,
            none if saturated is None else prints.sums(saturated),
            prints.counts - counts,
            np.r_[prints.at_edge, prints.at_edge],
            *prints.moments,
            z * prints.counts,
        ]
    )
