"""Raw colour mosaics: four Bayer phases that take turns, pixel by pixel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PHASES = [(..., slice(y, None, 2), slice(x, None, 2)) for y in (0, 1) for x in (0, 1)]
_BLOCK = 16
_OF_THE_NOISE = 0.004  # The chequering of FMD's widefield camera is far below it.
_STANDARD_ERRORS = 5.0


def phases_apart(patches: NDArray[Any]) -> NDArray[Any]:
    """(N, H, W) `patches` that start on even pixels, as four times as many of one phase each."""
    even = patches[:, : patches.shape[1] // 2 * 2, : patches.shape[2] // 2 * 2]
    return np.concatenate([even[phase] for phase in PHASES])


def _least_mean(values: NDArray[Any], weights: NDArray[Any]) -> float:
    """Their weighted mean, less what chance could add to it."""
    values, weights = values[known := np.isfinite(values)], weights[known]
    if len(values) <= 8:
        return -np.inf
    mean = np.average(values, weights=weights)
    return float(
        mean - _STANDARD_ERRORS * np.linalg.norm(weights * (values - mean)) / weights.sum()
    )


def alternation(patches: NDArray[Any]) -> list[float]:
    """The variance of what alternates along X, along Y and along both, over that of the noise.

    Chance is subtracted, and a pattern counts only as far as it lasts from block to block.
    """
    count, height, width = patches.shape
    blocks = patches[:, : height // _BLOCK * _BLOCK, : width // _BLOCK * _BLOCK].astype(float)
    blocks = blocks.reshape(count, -1, _BLOCK, width // _BLOCK, _BLOCK).swapaxes(2, 3)
    blocks[~np.isfinite(blocks)] = np.nan
    # Second differences within a phase, which ignore slopes.
    bends = blocks[..., 4:] - 2 * blocks[..., 2:-2] + blocks[..., :-4]
    noise = np.sqrt(np.square(bends).mean((3, 4)) / 6)
    taper = np.sin(np.pi * (np.arange(_BLOCK) + 0.5) / _BLOCK) ** 2 / (_BLOCK / 2)
    wave, found = taper * (-1) ** np.arange(_BLOCK), []
    blocks -= blocks.mean((3, 4), keepdims=True)
    for down, across in ((taper, wave), (wave, taper), (wave, wave)):
        heights = np.einsum("nabij,i,j->nab", blocks, down, across) / np.where(
            noise > 0, noise, np.nan
        )
        heights = heights.clip(-2, 2)
        lasting = (heights[:, 1:, 1:] * heights[:, :-1, :-1]).ravel()
        # A few beads on a dark ground show it only in their own blocks, but all the same way.
        overall = _least_mean(heights.ravel() * np.sign(np.nansum(heights * noise)), noise.ravel())
        found.append(max(_least_mean(lasting, np.ones_like(lasting)), max(overall, 0) ** 2))
    return found


def is_a_mosaic(patches: NDArray[Any]) -> bool:
    """Alternation along one axis alone is that of scan lines, or of a camera's two amplifiers."""
    if min(patches.shape[1:]) < 2 * _BLOCK:
        return False
    along_x, along_y, along_both = alternation(patches)
    return max(min(along_x, along_y), along_both) > _OF_THE_NOISE
