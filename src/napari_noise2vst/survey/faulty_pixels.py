"""Pixels that a series shows to be the camera's: whatever the optics form lifts its neighbours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate, maximum_filter, uniform_filter
from scipy.special import expit

from napari_noise2vst.noise.model import Floats, NoiseModel

_BESIDE = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32) / 4
_BEYOND = (np.abs(np.indices((5, 5)) - 2).sum(0) == 2).astype(np.float32) / 8
_PLAIN = 5.5  # Deviations.
_LEAST_LIFT = 0.15  # The neighbours over those beyond, by a spot half a pixel wide; of its height.
_SURE = 0.8
_PARTS, _BLANK = 4, 0.9  # Of a series, in each of which a pixel must stand out; of a frame.
_MOST = 0.01  # Of the pixels. More is a texture.
_LARGEST_SQUARE, _NOISY = 25.0, 3.0  # In noise variances: of one frame, and the mean of all.


def _are_unlifted(heights: Floats, lifts: Floats, errors: Floats) -> NDArray[np.bool_]:
    """Faint ones cannot be told one by one, so they are taken to be like the rest."""
    least = _LEAST_LIFT * heights
    odds = ((np.maximum(least - lifts, 0) ** 2 - lifts**2) / (2 * errors**2)).clip(-30, 30)
    share = 0.5
    for _ in range(20):
        chances = expit(odds + np.log(share / (1 - share)))
        share = (chances.sum() + 0.5) / (len(chances) + 1.5)
    return np.asarray((chances > _SURE) & (np.abs(lifts) < 3 * errors + 0.02 * heights))


def _standing_out(planes: Floats, variance: Floats) -> NDArray[np.bool_]:
    """Hot or dead, all along."""
    mean, quarters = (
        planes.mean(0),
        np.array([one.mean(0) for one in np.array_split(planes, _PARTS)]),
    )
    # At the edge, neither mean may hold the pixel itself.
    beside, beyond = (
        correlate(mean, _BESIDE, mode="mirror"),
        correlate(mean, _BEYOND, mode="reflect"),
    )
    heights, lifts = mean - beside, beside - beyond
    # On a curved ground the lift is twice the height.
    noise, excess = variance / len(planes), heights - lifts / 2
    usual = 1.6 * noise
    rough = uniform_filter(np.minimum(np.nan_to_num(excess) ** 2, 9 * usual), 7)
    found = (heights**2 > _PLAIN**2 * 1.25 * noise) & (excess**2 > 16 * np.maximum(usual, rough))
    found &= lifts * np.sign(heights) < np.maximum(
        _LEAST_LIFT * np.abs(heights), 2 * np.sqrt(noise)
    )
    sign = np.sign(heights[found])
    lasting = [(one - correlate(one, _BESIDE, mode="mirror"))[found] * sign for one in quarters]
    curved = uniform_filter(np.minimum(np.nan_to_num(lifts) ** 2, 9 * noise), 7)
    errors = np.sqrt(np.maximum(noise / 2, curved)[found])
    is_lasting = np.min(lasting, 0) > 0.3 * np.abs(heights[found])
    found[found] = is_lasting & _are_unlifted(np.abs(heights[found]), lifts[found] * sign, errors)
    return np.asarray(found)


def _restless(planes: Floats, variance: Floats) -> NDArray[np.bool_]:
    """Noisy or blinking, while their neighbours do not follow."""
    mean, total, count = planes.mean(0), np.zeros_like(variance), len(planes)
    for plane in planes:
        total += np.minimum((plane - mean) ** 2 / variance, _LARGEST_SQUARE)
    squares = np.nan_to_num(total / count)
    around = np.maximum(1, correlate(squares, _BESIDE, mode="mirror"))
    found = squares > _NOISY * around + 4 * _LARGEST_SQUARE / count
    found[[0, -1]] = found[:, [0, -1]] = False
    y, x = found.nonzero()
    own, *sides = (
        planes[:, y + down, x + right] - mean[y + down, x + right]
        for down, right in ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
    )
    size, beside = np.linalg.norm(own, axis=0), np.mean(sides, 0)
    found[y, x] = _are_unlifted(size, (own * beside).sum(0) / size, beside.std(0) + 1e-9 * size)
    return found


def faulty_pixels(planes: Floats, origin: float, noise: NoiseModel) -> dict[str, NDArray[np.intp]]:
    """By kind, their (N, 2) places in `planes`, from which `origin` was subtracted."""
    absent = np.isnan(planes)
    if (is_kept := absent.mean((1, 2)) < _BLANK).sum() < _PARTS:
        return {}
    unknown = np.zeros(planes.shape[1:], bool)
    if absent.any():
        planes, absent = planes[is_kept], absent[is_kept]
        usual = planes.sum(0, where=~absent) / (~absent).sum(0, np.float32).clip(1)
        planes, unknown = np.where(absent, usual, planes), maximum_filter(absent.mean(0) > 0.5, 5)
    level = correlate(planes.mean(0), _BESIDE, mode="mirror")
    variance: NDArray[Any] = noise.stabilised_variance(origin + level.astype(float)).astype(
        np.float32
    )
    fixed = _standing_out(planes, variance)
    found = {"hot_or_dead_pixels": fixed, "noisy_pixels": _restless(planes, variance) & ~fixed}
    found = {kind: mask & ~unknown for kind, mask in found.items()}
    return {kind: np.argwhere(mask) for kind, mask in found.items() if 0 < mask.mean() < _MOST}
