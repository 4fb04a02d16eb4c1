"""The patches that a transform is learned from, with the misleading pixels marked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.vst import pixels
from napari_noise2vst.vst.transform import Floats, Guards

_FEWEST_PIXELS = 64


@dataclass(frozen=True)
class Sample:
    """(N, H, W) patches on the CPU, in coordinates where ordinary intensities are 0 to 1."""

    patches: Tensor  # Finite everywhere: missing pixels and spikes are filled in.
    present: Tensor  # Where a patch holds a measurement.
    saturated: Tensor
    origin: float
    unit: float
    brightest: float  # But for a few pixels, in the image's units.
    step: float  # The spacing of the values, or about 0 if they are continuous.
    guards: Guards

    def to_image_units(self, working: Floats) -> Floats:
        return working * self.unit + self.origin


def _is_background(is_value: Tensor, runs: Tensor) -> bool:
    """Whether a value is a true measurement, such as zero photons, rather than a border."""
    if (is_value & ~runs).sum() > 0.1 * (~runs).sum():
        return True
    if not runs.any():
        return False
    # Along a straight border 3 of a pixel's 9 are that value; around stray photons, most are.
    beside_run = (F.max_pool2d(runs.float(), 3, 1, 1) > 0) & ~is_value
    company = F.avg_pool2d(is_value.float(), 3, 1, 1, count_include_pad=False)
    return bool(company[beside_run].mean() > 0.42)


def _padding_value(raw: Tensor, finite: Tensor) -> float | None:
    darkest = raw.masked_fill(~finite, torch.inf).min().item()
    for value in (darkest, 0.0):
        is_value = raw == value
        runs = pixels.long_runs(is_value)
        # Zero counts even if these patches missed the border: other planes may have one.
        if (value == 0 or runs.any()) and not _is_background(is_value, runs):
            return value
    return None


def _spikes(patches: Tensor, present: Tensor) -> Tensor:
    """Pixels that stand farther from their neighbours than the whole picture ranges."""
    around = pixels.surroundings(patches)
    height = patches - around
    rises = height[present & (height > 0)].numpy()[::3]
    if not len(rises):
        return torch.zeros_like(present)
    dark, bright = np.quantile(around[present].numpy()[::3], [0.03, 0.999])
    return height > float(max(bright - dark, 10 * np.quantile(rises, 0.9)))


def prepare(patches: NDArray[Any]) -> Sample | None:
    """The sample made of raw `patches`, or None if they hold nothing that varies."""
    exact = np.asarray(patches, np.float64)
    raw = torch.from_numpy(exact.astype(np.float32))
    present = raw.isfinite()
    padding = _padding_value(raw, present)
    if padding is not None:
        present &= ~pixels.long_runs(raw == padding)
    if present.sum() < _FEWEST_PIXELS or min(raw.shape[1:]) < 2:
        return None

    def scaled(ordinary: Tensor) -> tuple[Tensor, Floats, float, float, float]:
        ranked = np.sort(exact[ordinary.numpy()])
        margin = len(ranked) // 2000
        low, top = ranked[margin], ranked[-1 - margin]
        if low == top:
            low, top = ranked[0], ranked[-1]
        # A few very bright beads must not squeeze everything else into a corner of the range.
        bulk = ranked[-1 - len(ranked) // 100] - low
        high = min(top, low + 3 * bulk) if bulk else top
        working = np.where(ordinary.numpy(), (exact - low) / ((high - low) or 1), 0)
        return torch.from_numpy(working.clip(-1e6, 1e6)).float(), ranked, low, high - low, top

    working, ranked, origin, unit, top = scaled(present)
    if (spikes := _spikes(working, present) | _spikes(-working, present)).any():
        present &= ~spikes
        working, ranked, origin, unit, top = scaled(present)
    if unit == 0:
        return None
    gaps = np.diff(ranked)
    plateau = float(np.float32(top))
    return Sample(
        patches=pixels.filled(working, ~present),
        present=present,
        saturated=pixels.plateaus(raw, plateau),
        origin=float(origin),
        unit=float(unit),
        brightest=float(top),
        step=float(gaps[gaps > 0].min() / unit),
        guards=Guards(padding, plateau),
    )
