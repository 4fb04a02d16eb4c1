"""Pixels that a series shows to be the camera's: whatever the optics form lifts its neighbours."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import correlate, maximum_filter
from scipy.special import expit

from napari_noise2vst.noise.model import Floats, NoiseModel

_BESIDE = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32) / 4
_BEYOND = (np.abs(np.indices((5, 5)) - 2).sum(0) == 2).astype(np.float32) / 8
_AROUND = np.abs(np.indices((7, 7)) - 3).sum(0) > 2
_PLAIN = 5.5  # Deviations.
_LEAST_LIFT = 0.15  # The neighbours over those beyond, by a spot half a pixel wide; of its height.
_EVEN = 0.3  # Of its height.
_OVER_THE_SPECIMEN = 5.0  # Deviations of the detail around it.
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


def _scatter_around(image: Floats, y: NDArray[np.intp], x: NDArray[np.intp]) -> Floats:
    """Beyond the reach of each of these pixels. In a bright series it is the specimen's detail."""
    around = sliding_window_view(np.pad(np.abs(image), 3, "symmetric"), (7, 7))[y, x][:, _AROUND]
    # Another faulty pixel nearby may spoil five.
    return np.asarray(np.sort(around, 1)[:, -6] / 1.4)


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
    found = (heights**2 > _PLAIN**2 * 1.25 * noise) & (excess**2 > 16 * 1.6 * noise)
    found &= lifts * np.sign(heights) < np.maximum(
        _LEAST_LIFT * np.abs(heights), 2 * np.sqrt(noise)
    )
    y, x = found.nonzero()
    sign, height, sides = (
        np.sign(heights[found]),
        np.abs(heights[found]),
        np.array(sides_of(planes, y, x)),
    )
    over = (planes[:, y, x] - sides) * sign
    # It stands out in each part of the series, and along each axis, as no slope or fibre does.
    parts = [one.mean((0, 1)) for one in np.array_split(over, _PARTS, 1)]
    is_even = np.min([*parts, over[:2].mean((0, 1)), over[2:].mean((0, 1))], 0) > _EVEN * height
    errors = np.maximum(np.sqrt(noise[found] / 2), _scatter_around(lifts, y, x))
    is_even &= np.abs(excess[found]) > _OVER_THE_SPECIMEN * _scatter_around(excess, y, x)
    found[found] = is_even & _are_unlifted(height, lifts[y, x] * sign, errors)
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
