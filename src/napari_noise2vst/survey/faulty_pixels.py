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


def sides_of(images: NDArray[Any], y: NDArray[np.intp], x: NDArray[np.intp]) -> list[NDArray[Any]]:
    """The four pixels beside each of these. At an edge, the other side serves twice."""
    height, width = (size - 1 for size in images.shape[-2:])
    rows, columns = (
        (abs(at - 1), last - abs(last - at - 1)) for at, last in ((y, height), (x, width))
    )
    return [*(images[..., row, x] for row in rows), *(images[..., y, column] for column in columns)]


def _are_unlifted(heights: Floats, lifts: Floats, errors: Floats) -> NDArray[np.bool_]:
    """Faint ones cannot be told one by one, so they are taken to be like the rest."""
    least = _LEAST_LIFT * heights
    odds = ((np.maximum(least - lifts, 0) ** 2 - lifts**2) / (2 * errors**2)).clip(-30, 30)
    share = 0.5
    for _ in range(20):
        chances = expit(odds + np.log(share / (1 - share)))
        share = (chances.sum() + 0.5) / (len(chances) + 1.5)
    return np.asarray((chances > _SURE) & (np.abs(lifts) < 3 * errors + 0.02 * heights))


def _standing_out(planes: Floats, mean: Floats, variance: Floats) -> NDArray[np.bool_]:
    """Hot or dead, all along."""
    # At the edge, neither mean may hold the pixel itself.
    beside, beyond = (
        correlate(mean, _BESIDE, mode="mirror"),
        correlate(mean, _BEYOND, mode="reflect"),
    )
    heights, lifts = mean - beside, beside - beyond
    # On a curved ground the lift is twice the height.
    noise, excess = variance / len(planes), heights - lifts / 2
    usual = 1.6 * noise
    rough = uniform_filter(np.minimum(excess**2, 9 * usual), 7)
    found = (heights**2 > _PLAIN**2 * 1.25 * noise) & (excess**2 > 16 * np.maximum(usual, rough))
    found &= lifts * np.sign(heights) < np.maximum(
        _LEAST_LIFT * np.abs(heights), 2 * np.sqrt(noise)
    )
    sign = np.sign(heights[found])
    y, x = found.nonzero()
    own, sides = planes[:, y, x], np.mean(sides_of(planes, y, x), 0)
    lasting = [one.mean(0) * sign for one in np.array_split(own - sides, _PARTS)]
    curved = uniform_filter(np.minimum(lifts**2, 9 * noise), 7)
    errors = np.sqrt(np.maximum(noise / 2, curved)[found])
    is_lasting = np.min(lasting, 0) > 0.3 * np.abs(heights[found])
    found[found] = is_lasting & _are_unlifted(np.abs(heights[found]), lifts[found] * sign, errors)
    return np.asarray(found)


def _restless(planes: Floats, mean: Floats, variance: Floats) -> NDArray[np.bool_]:
    """Noisy or blinking, while their neighbours do not follow."""
    (total, square), count, largest = (
        np.zeros((2, *mean.shape), mean.dtype),
        len(planes),
        _LARGEST_SQUARE * variance,
    )
    for plane in planes:
        total += np.minimum(
            np.square(np.subtract(plane, mean, square), square), largest, out=square
        )
    squares = total / (count * variance)
    around = np.maximum(1, correlate(squares, _BESIDE, mode="mirror"))
    found = squares > _NOISY * around + 4 * _LARGEST_SQUARE / count
    found[[0, -1]] = found[:, [0, -1]] = False
    y, x = found.nonzero()
    own = planes[:, y, x] - mean[y, x]
    beside = np.mean(sides_of(planes, y, x), 0) - np.mean(sides_of(mean, y, x), 0)
    size = np.linalg.norm(own, axis=0)
    found[y, x] = _are_unlifted(size, (own * beside).sum(0) / size, beside.std(0) + 1e-9 * size)
    return np.asarray(found)


def known_mean(planes: Floats) -> Floats:
    """Of each pixel, over the planes in which it is not NaN."""
    if not np.isnan(mean := planes.mean(0)).any():
        return np.asarray(mean)
    total, counts = np.zeros((2, *mean.shape), mean.dtype)
    for plane in planes:
        total += np.where(is_known := ~np.isnan(plane), plane, 0)
        counts += is_known
    return np.asarray(total / np.where(counts, counts, np.nan))


def faulty_pixels(planes: Floats, origin: float, noise: NoiseModel) -> dict[str, NDArray[np.intp]]:
    """By kind, their (N, 2) places in `planes`, from which `origin` was subtracted.

    NaN is overwritten.
    """
    absent, is_kept = np.zeros(planes.shape[1:], np.uint8), np.ones(len(planes), bool)
    usual = np.nan_to_num(known_mean(planes))
    for number, plane in enumerate(planes):
        if count := np.count_nonzero(holes := np.isnan(plane)):
            is_kept[number] = count < _BLANK * plane.size
            absent += holes & is_kept[number]
            np.copyto(plane, usual, where=holes)
    if is_kept.sum() < _PARTS:
        return {}
    planes = planes if is_kept.all() else planes[is_kept]
    unknown = maximum_filter(absent > len(planes) / 2, 5) if absent.any() else absent > 0
    level = correlate(mean := planes.mean(0), _BESIDE, mode="mirror")
    variance: NDArray[Any] = noise.stabilised_variance(origin + level.astype(float)).astype(
        np.float32
    )
    fixed = _standing_out(planes, mean, variance)
    found = {
        "hot_or_dead_pixels": fixed,
        "noisy_pixels": _restless(planes, mean, variance) & ~fixed,
    }
    found = {kind: mask & ~unknown for kind, mask in found.items()}
    return {kind: np.argwhere(mask) for kind, mask in found.items() if 0 < mask.mean() < _MOST}
