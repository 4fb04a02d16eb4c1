"""The patches that a transform is learned from, with the misleading pixels marked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from skimage.registration import phase_cross_correlation
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.noise import bad_pixels, drawings
from napari_noise2vst.noise.model import Floats, Masks

_FEWEST_MEASURED = 64
_COMMON_VALUE = 0.1  # A value that fills this share of the picture is a count, such as no photon.
# Along a straight border 3 of a pixel's 9 are its value; around stray photons, most are.
_SURROUNDED = 0.42
_GAP = 3  # Times the step between dark neighbouring pixels, or between values.
_SPIKE_OVER_RISES = 10  # Times the 90th centile of how far pixels stand above their neighbours.
_OUTLYING_SHARE = 2000  # One pixel in so many lies beyond each end of the ordinary range.
_RANGE_OVER_BULK = 3  # A few very bright beads must not squeeze everything else into a corner.


@dataclass(frozen=True)
class Patches:
    """(N, H, W) patches on the CPU, in coordinates where ordinary intensities are 0 to 1."""

    pixels: Tensor  # Finite everywhere: missing pixels and spikes are filled in.
    present: Tensor  # Where a patch holds a measurement.
    saturated: Tensor
    origin: float
    unit: float
    brightest: float  # But for a few pixels, in the image's units.
    masks: Masks
    next_frames: Tensor | None  # The same places in the next frame or slice, registered.

    def to_image_units(self, working: Floats) -> Floats:
        return working * self.unit + self.origin


def is_background(is_value: Tensor, runs: Tensor) -> bool:
    """Whether a value is a true measurement, such as zero photons, rather than a border."""
    if (is_value & ~runs).sum() > _COMMON_VALUE * (~runs).sum():
        return True
    if not runs.any():
        return False
    beside_run = (F.max_pool2d(runs.float(), 3, 1, 1) > 0) & ~is_value
    company = F.avg_pool2d(is_value.float(), 3, 1, 1, count_include_pad=False)
    return bool(company[beside_run].mean() > _SURROUNDED)


def _zero_stands_alone(raw: NDArray[np.float32]) -> bool:
    """Whether zero lies farther below all other values than noise or a photon can."""
    others = np.where(np.isfinite(raw) & (raw > 0), raw, np.nan)
    pairs = sliding_window_view(others[:, ::4], 2, 2)
    steps = np.ptp(pairs, 3).ravel()
    if np.isfinite(steps).sum() < _FEWEST_MEASURED:
        return False
    second, sums = np.nanmin(others), pairs.sum(3).ravel()
    third = np.min(others, where=others > second, initial=np.inf)
    return bool(
        second > _GAP * max(third - second, np.mean(steps[sums <= np.nanquantile(sums, 0.25)]))
    )


def _padding(raw: Tensor, finite: Tensor) -> Masks:
    darkest = raw.masked_fill(~finite, torch.inf).min().item()
    if darkest == 0 and raw.shape[2] > 1 and _zero_stands_alone(raw.numpy()):
        return Masks(0.0, is_ragged=True)
    for value in (darkest, 0.0):
        is_value = raw == value
        runs = bad_pixels.long_runs(is_value)
        # Zero counts even if these patches missed the border: other planes may have one.
        if (value == 0 or runs.any()) and not is_background(is_value, runs):
            return Masks(value)
    return Masks()


def _spikes(patches: Tensor, present: Tensor) -> Tensor:
    """Pixels that stand farther from their neighbours than the whole picture ranges."""
    around = bad_pixels.surroundings(patches)
    height = patches - around
    heights, levels, known = (one.numpy().ravel()[::3] for one in (height, around, present))
    # NumPy sorts several times faster than it finds quantiles.
    rises, levels = np.sort(heights[known & (heights > 0)]), np.sort(levels[known])
    if not len(rises):
        return torch.zeros_like(present)
    span = levels[-1 - len(levels) // 1000] - levels[len(levels) * 3 // 100]
    return height > float(max(span, _SPIKE_OVER_RISES * rises[-1 - len(rises) // 10]))


def are_photons(patches: Tensor, present: Tensor, spikes: Tensor) -> bool:
    """Whether the `spikes` are the picture: single photons on an analogue detector's offset.

    Hot pixels are fewer, and leave a picture when they are taken away.
    """
    if spikes.sum() < bad_pixels.MORE_THAN_HOT * present.sum() or min(patches.shape[1:]) < 8:
        return False
    rest = patches.masked_fill(spikes | ~present, torch.nan)
    blocks = rest.unfold(1, 8, 8).unfold(2, 8, 8).nanmean((3, 4)).numpy()
    dark, bright = np.nanquantile(blocks, [0.05, 0.95])
    return bool(bright - dark < np.nanstd(rest.numpy()))


def _aligned(next_frames: NDArray[Any], pixels: Tensor, origin: float, unit: float) -> Tensor:
    """To the whole pixel, which keeps the noise as it is."""
    moved = []
    for own, raw in zip(pixels.numpy(), next_frames.astype(np.float64), strict=True):
        other = np.where(np.isfinite(raw), ((raw - origin) / unit).clip(-1e6, 1e6), own)
        detail = [one - np.roll(one, (1, 1), (0, 1)) for one in (own, other.astype(np.float32))]
        if all(one.any() for one in detail):
            shift = phase_cross_correlation(*detail, normalization=None)[0]
            moved.append(np.roll(other, shift.astype(int), (0, 1)))
        else:  # A blank frame tells as little as a repeated one.
            moved.append(own)
    return torch.from_numpy(np.array(moved, np.float32))


def prepare(patches: NDArray[Any], next_frames: NDArray[Any] | None = None) -> Patches | None:
    """Raw `patches` made ready, or None if they are blank or drawn."""
    exact = np.asarray(patches, np.float64)
    raw = torch.from_numpy(exact.astype(np.float32))
    masks = _padding(raw, raw.isfinite())
    present = ~bad_pixels.absent(raw, masks)
    if present.sum() < _FEWEST_MEASURED or min(raw.shape[1:]) < 2:
        return None
    if drawings.is_a_mask(exact) or drawings.are_labels(exact):
        return None

    def scaled(ordinary: Tensor) -> tuple[Tensor, float, float, float]:
        ranked = np.sort(exact[ordinary.numpy()])
        margin = len(ranked) // _OUTLYING_SHARE
        low, top = ranked[margin], ranked[-1 - margin]
        if low == top:
            low, top = ranked[0], ranked[-1]
        bulk = ranked[-1 - len(ranked) // 100] - low
        high = min(top, low + _RANGE_OVER_BULK * bulk) if bulk else top
        working = np.where(ordinary.numpy(), (exact - low) / ((high - low) or 1), 0)
        return torch.from_numpy(working.clip(-1e6, 1e6)).float(), low, high - low, top

    working, origin, unit, top = scaled(present)
    spikes = _spikes(working, present) | _spikes(-working, present)
    if spikes.any() and not are_photons(working, present, spikes):
        present &= ~spikes
        working, origin, unit, top = scaled(present)
    if unit == 0:
        return None
    plateau, pixels = float(np.float32(top)), bad_pixels.filled(working, ~present)
    return Patches(
        pixels=pixels,
        present=present,
        saturated=bad_pixels.plateaus(raw, plateau),
        origin=float(origin),
        unit=float(unit),
        brightest=float(top),
        masks=replace(masks, plateau=plateau),
        next_frames=None if next_frames is None else _aligned(next_frames, pixels, origin, unit),
    )
