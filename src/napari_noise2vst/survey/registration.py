"""Registration: how a neighbouring plane must be moved and brightened to match a plane.

Both are judged on the planes' probes, so they do not depend on how the work is cut up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from napari_noise2vst.networks.filters import halved
from napari_noise2vst.noise.bad_pixels import overwritten
from napari_noise2vst.noise.model import Floats

FARTHEST = 24  # Pixels. A larger jump is not followed, and the gate then refuses the plane.
_BAND = (1.4, 12.0)  # Blurs, in pixels: finer is noise and fixed pattern, coarser is shading.
_TAPER = 8  # Binned pixels at a probe's edge, which would otherwise hold the peak at zero.
SIGNIFICANT_SHIFT = 4.5  # Deviations: pure noise seldom has a higher peak among all shifts.
_BOX = 8  # Binned pixels, over which brightness is compared.
_AGREES_WITHIN = 2.5  # Deviations of a box. A cell that fires is beyond it, and sets no brightness.
_SIGNIFICANT_SLOPE = 4.0  # Standard errors.
_LARGEST_FACTOR = 3.0


@dataclass(frozen=True)
class Registration:
    """The neighbour at (y + down, x + right), times `factor`, plus `offset`, is like the plane."""

    down: int = 0
    right: int = 0
    factor: float = 1.0
    offset: float = 0.0

    def reversed(self) -> "Registration":
        return Registration(-self.down, -self.right, 1 / self.factor, -self.offset / self.factor)


@dataclass(frozen=True)
class Landmarks:
    """What is remembered of a plane's stabilised probe, binned 2 x 2."""

    spectrum: Tensor
    boxes: Floats  # The mean of the box that starts at each pixel; NaN if some of it is missing.
    shape: tuple[int, int]
    deviation: float  # Of the noise, on coarse scales.

    def are_those_of(self, other: "Landmarks | None") -> bool:
        return (
            other is not None and self.spectrum.equal(other.spectrum) and bool(self.spectrum.any())
        )


@dataclass(frozen=True)
class _Filters:
    taper: Tensor
    band: Tensor
    to_rows: Tensor  # With `to_columns`, a spectrum's inverse transform at whole-pixel shifts.
    to_columns: Tensor
    noise: float  # The deviation of the correlation of two planes of unit noise.


@lru_cache(maxsize=8)
def filters_for(height: int, width: int) -> _Filters:
    ramps = [((torch.arange(n) + 0.5) / min(_TAPER, n / 4)).clamp(max=1) for n in (height, width)]
    taper = torch.outer(*((ramp * ramp.flip(0) * torch.pi / 2).sin().square() for ramp in ramps))
    fy, fx = torch.pi * torch.fft.fftfreq(height), torch.pi * torch.fft.rfftfreq(width)
    fine, coarse = (torch.exp(-0.5 * blur**2 * (fy[:, None] ** 2 + fx**2)) for blur in _BAND)
    both_halves = torch.where(fx > 0, 2.0, 1.0) / (height * width)
    down, right = (torch.arange(-(far := min(FARTHEST, n // 2)), far + 1) for n in (height, width))
    # Binning leaves a quarter of the variance.
    noise = (((fine - coarse) ** 4 * both_halves).sum() * taper.pow(4).sum()).sqrt() / 4
    to_columns = both_halves[:, None] * torch.exp(1j * fx[:, None] * right)
    return _Filters(
        taper, fine - coarse, torch.exp(1j * down[:, None] * fy), to_columns, float(noise)
    )


def landmarks_of(stabilised: Tensor, absent: Tensor, deviation: float) -> Landmarks | None:
    """None for a probe too small to compare."""
    if min(stabilised.shape[1:]) < 2 * _BOX:
        return None
    binned = halved(overwritten(stabilised, absent, torch.nan))
    filters = filters_for(*binned.shape[1:])
    centred = (binned - binned.nanmean((1, 2), keepdim=True)).nan_to_num_(0)
    boxes = binned.unfold(1, _BOX, 1).mean(3).unfold(2, _BOX, 1).mean(3)
    spectrum = torch.fft.rfft2(centred * filters.taper) * filters.band
    return Landmarks(spectrum[0], boxes.numpy(), (binned.shape[1], binned.shape[2]), deviation)


def _shifts(pairs: Sequence[tuple[Landmarks, Landmarks]]) -> list[tuple[int, int]]:
    """By cross-correlation, where that is significant."""
    filters, shifts = filters_for(*pairs[0][0].shape), []
    cross = torch.stack([other.spectrum * own.spectrum.conj() for own, other in pairs])
    scores = (filters.to_rows @ cross @ filters.to_columns).real.numpy()
    middle = np.array(scores.shape[1:]) // 2
    for score, (own, other) in zip(scores, pairs, strict=True):
        chance = filters.noise * own.deviation * other.deviation
        down, right = np.unravel_index(score.argmax(), score.shape) - middle
        is_significant = score.max() - score[*middle] > SIGNIFICANT_SHIFT * chance
        shifts.append((int(down), int(right)) if is_significant else (0, 0))
    return shifts


def _moved_boxes(other: Landmarks, shift: tuple[int, int]) -> Floats:
    (rows, columns), (height, width) = (
        [
            np.arange(0, size, _BOX) + round(by / 2)
            for size, by in zip(other.boxes.shape[1:], shift, strict=True)
        ],
        other.boxes.shape[1:],
    )
    inside = np.outer((rows >= 0) & (rows < height), (columns >= 0) & (columns < width))
    return np.where(inside, other.boxes[:, rows[:, None] % height, columns % width], np.nan).ravel()


def _brightness(own: Floats, others: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """For each row of `others`, the factor and offset by which most boxes agree with its `own`."""
    known = np.isfinite(others + own)
    change, level = np.where(known, own - others, 0), np.where(known, (own + others) / 2, 0)
    noise, left = deviation * np.sqrt(2) / (2 * _BOX), change
    # Ever stricter, so that a change of the whole field is found before outliers are dropped.
    for leniency in (8, 3, 1, 1):
        weights = known / (1 + (left / (leniency * _AGREES_WITHIN * noise)) ** 2)
        total = weights.sum(1, keepdims=True) + 1e-9
        centre, rise = ((weights * part).sum(1, keepdims=True) / total for part in (level, change))
        spread = (weights * (level - centre) ** 2).sum(1, keepdims=True) + 1e-9
        slope = (weights * (level - centre) * change).sum(1, keepdims=True) / spread
        limit = 2 * (_LARGEST_FACTOR - 1) / (_LARGEST_FACTOR + 1)
        slope *= (np.abs(slope) * np.sqrt(spread) > _SIGNIFICANT_SLOPE * noise) & (
            np.abs(slope) < limit
        )
        left = change - rise - slope * (level - centre)
    return ((2 + slope) / (2 - slope))[:, 0], ((rise - slope * centre) / (1 - slope / 2))[:, 0]


def register(pairs: Sequence[tuple[Landmarks | None, Landmarks | None]]) -> list[Registration]:
    """How the second of each pair matches the first."""
    known = [(own, other) for own, other in pairs if own and other]
    if not known:
        return [Registration()] * len(pairs)
    shifts = _shifts(known)
    factors, offsets = _brightness(
        np.stack([_moved_boxes(own, (0, 0)) for own, _ in known]),
        np.stack([_moved_boxes(one[1], by) for one, by in zip(known, shifts, strict=True)]),
        np.array([[own.deviation] for own, _ in known]),
    )
    return [
        Registration(*shift, float(a), float(b))
        for shift, a, b in zip(shifts, factors, offsets, strict=True)
    ]
