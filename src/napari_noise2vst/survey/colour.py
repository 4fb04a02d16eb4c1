"""Telling a true colour picture from fluorescence channels that were saved as RGB."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.noise.model import NoiseModel
from napari_noise2vst.survey.probes import binned

_BIN = 4
_SHARED_DETAIL = (
    0.45  # The least correlation of two samples, less their noise. Dyes seldom have any.
)
_LIT = 0.05  # Of the range: where the darkest quarter ends. Fluorescence leaves more than it dark.


def is_a_picture(samples: Sequence[tuple[NDArray[Any], NoiseModel]]) -> bool:
    """Whether their probes show one lit scene. Dyes may coincide here and not there."""
    with np.errstate(all="ignore"):
        means = np.array([binned(probe[0], _BIN) for probe, _ in samples]) / _BIN**2
        steps = means[:, 1:, 1:] - means[:, :-1, :-1]
    if (known := np.isfinite(steps).all(0)).sum() < 2:
        return False
    steps, means = steps[:, known], means[:, 1:, 1:][:, known]
    noise = np.array(
        [
            model.variance(own).mean() * (model.correlation.coarse_deviation / _BIN) ** 2
            for own, (_, model) in zip(means, samples, strict=True)
        ]
    )
    shared = np.einsum("an,bn->ab", steps, steps) / known.sum() - np.diag(2 * noise)
    detail = np.sqrt(shared.diagonal().clip(0))
    dark, quarter, bright = np.quantile(means.sum(0), [0.01, 0.25, 0.99])
    is_lit = quarter - dark - np.sqrt(noise.sum()) > _LIT * (bright - dark)
    return bool(is_lit and (shared > _SHARED_DETAIL * np.outer(detail, detail)).all())
