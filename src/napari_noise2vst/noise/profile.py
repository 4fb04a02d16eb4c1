"""The finest detail at each brightness: a quick mark by which the same noise is known again."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import dctn

from napari_noise2vst.noise.model import Floats, Masks, NoiseProfile

_SIDE = 8
_FINE = np.add.outer(range(_SIDE), range(_SIDE)).ravel() >= _SIDE  # Of the DCT coefficients.
_FEWEST_IN_GROUP, _FEWEST_IN_ALL = 16, 100  # Blocks.
_FLAT = 1.6  # Coarse over fine energy; pure noise passes nineteen times in twenty.


def groups_of(means: Floats, steps: int = 10) -> list[slice]:
    """Runs of like brightness among sorted `means`."""
    count = len(means)
    # Equal counts serve the crowded dark end, and even steps the sparse bright one.
    levels = means[0] + (means[-1 - count // 500] - means[0]) * np.linspace(0, 1, steps + 1) ** 2
    starts = [0]
    for cut in np.union1d(np.searchsorted(means, levels), np.arange(steps) * count // steps):
        if min(cut - starts[-1], count - cut) >= min(_FEWEST_IN_GROUP, 1 + count // 8):
            starts.append(int(cut))
    return [slice(*ends) for ends in pairwise([*starts, count])]


def fine_profile(patches: NDArray[Any], masks: Masks, blocks: int = 1024) -> NoiseProfile | None:
    """From about so many `blocks` of raw (N, H, W) `patches`; None if they are blank or tiny."""
    if min(patches.shape[1:]) < _SIDE:
        return None
    step = _SIDE // 2 * max(1, round(math.sqrt(patches.size / blocks) / (_SIDE // 2)))
    values = sliding_window_view(patches, (_SIDE, _SIDE), (1, 2))[:, ::step, ::step]
    values = values.reshape(-1, _SIDE**2).astype(np.float64)
    is_masked = values >= values.max(1, keepdims=True).clip(masks.plateau)
    is_masked |= values == masks.padding
    values = values[np.isfinite(values).all(1) & (is_masked.sum(1) < _SIDE)]
    if len(values) < _FEWEST_IN_ALL:
        return None
    means = values.mean(1)
    values, means = values[order := np.argsort(means, kind="stable")], means[order]
    centred = (values - values[:, :1]).reshape(-1, _SIDE, _SIDE)
    energy = dctn(centred, axes=(1, 2), norm="ortho").reshape(len(values), -1) ** 2
    fine, coarse, rows = energy[:, _FINE].mean(1), energy[:, ~_FINE][:, 1:].mean(1), []
    for group in groups_of(means):
        own, rough = fine[group], coarse[group]
        # Blocks far above the rest hold a hot pixel or a sharp edge.
        typical = own[own <= 2 * np.sort(own)[len(own) * 9 // 10]].mean()
        flat = rough <= max(_FLAT * typical, np.sort(rough)[len(rough) // 5])
        variance = own[flat].mean()
        purity = min(1, 2 * variance / (rough[flat].mean() or 1))
        rows.append((means[group][flat].mean(), variance, purity * min(flat.sum(), 200) ** 0.5))
    levels, variances, weights = np.array(rows).T
    if not (trusted := weights > 0.3 * weights.max()).any():
        return None
    return NoiseProfile(np.maximum.accumulate(levels[trusted]), np.sqrt(variances[trusted]))
