"""Intensities as they are shown."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.stack import Stack
from napari_noise2vst.image.views import removed

_DISPLAYED = (0.1, 99.9)  # Centiles.
_SAMPLED = 512  # Pixels a side.
_BINS = 64


def thinned(plane: NDArray[Any], longest: int) -> NDArray[Any]:
    """Every few pixels. Averaging them would hide the noise."""
    step = -(-max(plane.shape[:2]) // longest)
    return plane[::step, ::step]


def typical_values(stack: Stack, channel: int) -> NDArray[Any]:
    """Finite ones, from the centre of a channel's middle plane."""
    centre = (slice(max(0, size // 2 - 1024), size // 2 + 1024) for size in stack.plane_shape)
    plane = stack.read(stack.plane(channel, stack.planes_per_channel // 2), *centre)
    values = thinned(plane, _SAMPLED)
    return np.asarray(values[np.isfinite(values)])


def display_range(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite if finite.size else 0, _DISPLAYED).tolist()
    return low, high if high > low else low + 1


def brightness(values: NDArray[Any], limits: tuple[float, float]) -> NDArray[np.float64]:
    """From 0 to 1."""
    shares = (values.astype(float) - limits[0]) / (limits[1] - limits[0])
    return np.asarray(np.nan_to_num(shares).clip(0, 1))


def round_length(longest: float) -> float:
    """For a scale bar: 1, 2 or 5 times a power of ten."""
    power = 10.0 ** np.floor(np.log10(longest))
    return float(max(digit for digit in (1, 2, 5) if digit * power <= longest) * power)


def histogram(values: NDArray[Any], low: float, high: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Edges, and heights up to 1: roots of the counts, or the background would hide the rest."""
    width = (high - low) / _BINS
    if values.dtype.kind != "f":  # Bins that hold unequal numbers of levels would draw a comb.
        width, low = np.ceil(width), np.round(low) - 0.5
    counts, edges = np.histogram(values, np.arange(low, high + width, width))
    return edges, np.sqrt(counts / max(1, counts.max()))


def in_colour(channels: Sequence[tuple[Any, Any, Any, Any]]) -> NDArray[np.uint8]:
    """(3, H, W, 3): raw, denoised, and their difference around grey at the same contrast.

    Each channel is its two planes, its display range, and its 256 colours or None if it is RGB.
    """
    total = np.zeros((3, *channels[0][0].shape[:2], 3))
    total[2] = 0.5
    for raw, denoised, limits, table in channels:
        shares = np.array([brightness(one, limits) for one in (raw, denoised)])
        difference = removed(raw, denoised) / (limits[1] - limits[0])
        if table is None:
            total += [*shares[..., :3], difference[..., :3]]
        else:
            colours = table[np.rint(255 * shares).astype(int)]
            total += [*colours, difference[..., None] * (table[-1] - table[0])]
    return np.asarray(np.rint(255 * np.nan_to_num(total).clip(0, 1)), np.uint8)
