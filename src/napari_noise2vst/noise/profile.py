"""The finest detail at each brightness: a quick mark by which the same noise is known again."""

import math
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.noise.model import Floats, Masks, NoiseProfile

_SIDE = 8
_FEWEST_IN_GROUP, _FEWEST_IN_ALL = 16, 100  # Blocks.
_FLAT = 1.6  # Coarse over fine energy; pure noise passes nineteen times in twenty.


@cache
def _cosines() -> tuple[Tensor, Tensor]:
    """A block's cosine transform, and the means of its fine and of its coarse half."""
    waves = np.cos(np.outer(np.arange(_SIDE) + 0.5, np.arange(_SIDE)) * np.pi / _SIDE)
    waves /= np.linalg.norm(waves, axis=0)
    cycles = np.add.outer(range(_SIDE), range(_SIDE)).ravel()
    halves = np.stack([cycles >= _SIDE, (cycles > 0) & (cycles < _SIDE)], 1)
    return torch.tensor(np.kron(waves, waves)).float(), torch.from_numpy(halves / halves.sum(0))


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
    values = values.reshape(-1, _SIDE**2)
    values = values.astype(np.promote_types(values.dtype, np.float32))
    is_masked = values == (np.nan if masks.padding is None else masks.padding)
    if (values >= masks.plateau).any():
        is_masked |= values >= values.max(1, keepdims=True).clip(masks.plateau)
    with np.errstate(invalid="ignore"):
        means = np.einsum("ij->i", values, dtype=float) / _SIDE**2
    masked = np.einsum("ij->i", is_masked.view(np.uint8))
    (known,) = np.nonzero(np.isfinite(means) & (masked < _SIDE))
    if len(known) < _FEWEST_IN_ALL:
        return None
    order = known[np.argsort(means[known], kind="stable")]
    # NumPy would start threads of its own for this, which then spin beside torch's.
    transform, halves = _cosines()
    spectra = torch.from_numpy((values := values[order]) - values[:, :1]).float() @ transform
    (fine, rough), means = (spectra.double().square_() @ halves).numpy().T, means[order]
    starts = np.array([group.start for group in groups_of(means)])
    sizes = np.diff(starts, append=len(means))
    group = np.repeat(np.arange(len(starts)), sizes)

    def ranked(energies: Floats, tenths: int) -> Floats:
        return np.asarray(energies[np.lexsort((energies, group))[starts + sizes * tenths // 10]])

    def mean(energies: Floats, chosen: NDArray[np.bool_]) -> Floats:
        return np.bincount(group, energies * chosen) / np.bincount(group, chosen)

    # Blocks far above the rest hold a hot pixel or a sharp edge.
    typical = mean(fine, fine <= 2 * ranked(fine, 9)[group])
    flat = rough <= np.maximum(_FLAT * typical, ranked(rough, 2))[group]
    levels, variances, roughness = (mean(one, flat) for one in (means, fine, rough))
    purity = np.minimum(1, 2 * variances / np.where(roughness > 0, roughness, 1))
    weights = purity * np.bincount(group, flat).clip(max=200) ** 0.5
    if not (trusted := weights > 0.3 * weights.max()).any():
        return None
    return NoiseProfile(np.maximum.accumulate(levels[trusted]), np.sqrt(variances[trusted]))
