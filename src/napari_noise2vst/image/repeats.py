"""Repeated captures: planes that show one scene, and differ by little more than noise."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.image.patches import evenly
from napari_noise2vst.image.stack import Stack

_SIDE, _BIN, _PLANES = 512, 8, 8
_FEWEST_PLANES, _FEWEST_BINS = 3, 16
# How far a plane may differ: in brightness, and in shape as a share of the scene's variance.
# Channels may be nearly alike, and only bleaching and drift over many frames need more room.
_AS_CHANNELS, _AS_SLICES = (0.02, 0.0), (0.25, 0.02)
_BY_CHANCE = 1.5  # A difference's power in bins over that in half as wide ones, if it is noise.


def _binned(planes: NDArray[np.float64], side: int) -> NDArray[np.float64]:
    count, height, width = planes.shape
    return np.asarray(planes.reshape(count, height // side, side, width // side, side).mean((2, 4)))


def shows_one_scene(stack: Stack, axis: str) -> bool:
    """Judged in the middle of the field, on a few planes from one end of `axis` to the other."""
    middle = {a: stack.size(a) // 2 * (a not in "CS") for a in stack.plane_axes}
    sides = [min(_SIDE, size) // _BIN * _BIN for size in stack.plane_shape]
    if np.prod(sides) < _FEWEST_BINS * _BIN**2:
        return False
    place = [
        slice((size - side) // 2, (size + side) // 2)
        for size, side in zip(stack.plane_shape, sides, strict=True)
    ]
    positions = (middle | {axis: at} for at in evenly(stack.size(axis), _PLANES))
    planes = np.array([stack.read(tuple(at.values()), *place) for at in positions], float)
    planes[:, ~np.isfinite(planes).all(0)] = 0
    fine = _binned(planes, _BIN // 2)
    levels = fine.mean((1, 2), keepdims=True)
    scene = (fine := fine - levels).mean(0)
    if not scene.any():
        return False
    brightness, shape = _AS_CHANNELS if axis == "C" else _AS_SLICES
    factors = (fine * scene).mean((1, 2), keepdims=True) / scene.var()
    left = fine - factors.clip(1 - brightness, 1 + brightness) * scene
    left += (levels - levels.mean()) * (axis == "C")
    coarse = _binned(left, 2)
    within = (left - coarse.repeat(2, 1).repeat(2, 2)).var((1, 2))
    chance = _BY_CHANCE * within / 3 * (1 + 3 * np.sqrt(2 / coarse[0].size))
    structure = _binned(scene[None], 2).var()
    is_alike = (coarse**2).mean((1, 2)) <= chance + shape * structure
    return bool(is_alike.all() and structure > chance.mean() > 0)


def may_be_time(channels: Collection[int] | None, fit: object = None) -> str:
    """The axes that may be: not C, if some `channels` were chosen or a saved `fit` has several."""
    return "Z" if any(channels or ()) or len(getattr(fit, "transforms", ())) > 1 else "ZC"


def with_time_recognised(stack: Stack, candidates: str) -> Stack:
    """An axis of `candidates` that was only guessed becomes T if its planes are such captures."""
    if stack.are_axes_guessed and "T" not in stack.axes:
        named = {*stack.metadata.calibration, *"C" * bool(stack.metadata.channel_names)}
        for axis in (one for one in candidates if one not in named and one != stack.axes[-1]):
            if stack.size(axis) >= _FEWEST_PLANES and shows_one_scene(stack, axis):
                return replace(stack, axes=stack.axes.replace(axis, "T"))
    return stack
