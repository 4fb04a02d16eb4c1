"""The test for what is plain in a residual: Gaussians of many widths in space and time.

A recording has millions of such tests, so each kind is held to a false discovery rate (Benjamini
and Hochberg, 1995), and chance marks next to nothing. Images are in noise deviations.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import places_of

CELL = 8  # What is found is told by cells.
WIDTHS, _DURATIONS = (1.3, 3.0, 7.0, 16.0), (0.1, 1.5, 4.0, 11.0)  # In pixels, and in frames.
LEAST = 4.0  # The z under which nothing is a discovery, however many there are.
AT_ONCE = 16  # Frames: a copy of all would be the peak of a run's memory.
_REACH = 2.0  # Widths, to which a Gaussian marks its surroundings.
_FALSE_SHARE = 0.03
_FAINTEST = 0.3  # A pattern's root mean square in a window, for the window to be tested.
Places = tuple[Tensor, ...]


def as_gaussian(z: Tensor, skew: Tensor) -> Tensor:
    """The size of `z`, less what the long upper tail of few photons explains (Wilson-Hilferty)."""
    skew = skew.clamp(min=1e-3)
    return torch.where(z > 0, 6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6, -z)


def are_discoveries(z: Tensor, tests: int) -> Tensor:
    """Of the highest `z` among so many `tests`."""
    ranked = z.sort(descending=True).values
    by_chance = tests * torch.special.erfc(ranked.double() / 2**0.5)
    held = ranked[(by_chance < _FALSE_SHARE * torch.arange(1, len(z) + 1)) & (ranked > LEAST)]
    return z >= (held[-1] if len(held) else torch.inf)


@dataclass(frozen=True)
class _Gaussians:
    """Of one width, evenly spaced along one axis."""

    weights: Tensor  # (Gaussians, samples), each of unit length.
    covered: Tensor  # (Gaussians, cells): 1 where it reaches.
    cells: Tensor  # That of each centre.

    @classmethod
    def along(cls, length: int, width: float, sample: int, cell: int) -> "_Gaussians":
        """All sizes are in pixels, or in frames."""
        stride = sample * max(1, round(1.1 * width / sample))
        centres = torch.arange(sample / 2, length, stride)[:, None]
        far = (torch.arange(sample / 2, length, sample) - centres) / width
        weights = torch.exp(-0.5 * far.square().clamp_(max=16)) * (far.abs() < 4)
        covered = (torch.arange(cell / 2, length, cell) - centres).abs() < _REACH * width + cell / 2
        return cls(F.normalize(weights), covered.float(), (centres[:, 0] / cell).long())

    @property
    def skew(self) -> float:
        """The share of a sample's skewness that a weighted sum keeps."""
        return float(self.weights[len(self.weights) // 2].pow(3).sum())


@dataclass(frozen=True)
class Scores:
    """Of the Gaussians of one width and duration."""

    z: Tensor
    tests: int
    axes: tuple[_Gaussians, _Gaussians, _Gaussians]

    def highest(self, skew: Tensor) -> tuple[Places, Tensor]:
        """Those that could be discoveries, and their z, given the `skew` of each cell's pixels."""
        at, (times, down, across) = places_of(self.z.abs(), LEAST), self.axes
        own = skew[down.cells[at[1]], across.cells[at[2]]] * times.skew * down.skew * across.skew
        return at, as_gaussian(self.z[at], own / 2)

    def cells(self, at: Places, chosen: Tensor) -> Tensor:
        """For each frame and cell, whether one of those `chosen` covers it."""
        found, (times, down, across) = torch.zeros_like(self.z), self.axes
        found[*(along[chosen] for along in at)] = 1
        return torch.gt(
            torch.tensordot(times.covered.T, down.covered.T @ (found @ across.covered), 1), 0
        )


def scores(binned: Tensor, width: float, pattern: Tensor | None = None) -> Iterator[Scores]:
    """For each duration, of (frames, H, W) sums of 2 x 2 pixels that have unit noise.

    With a `pattern`, the Gaussians are windows on it.
    """
    down, across = (_Gaussians.along(2 * size, width, 2, CELL) for size in binned.shape[1:])
    blurred = binned.new_empty(len(binned), len(down.weights), len(across.weights))
    for own, part in zip(blurred.split(AT_ONCE), binned.split(AT_ONCE), strict=True):
        torch.matmul(
            down.weights, (part if pattern is None else part * pattern) @ across.weights.T, out=own
        )
    places = blurred[0].numel()
    if pattern is not None:
        power = down.weights.square() @ pattern.square() @ across.weights.square().T
        blurred *= (is_tested := power > _FAINTEST**2) / power.clamp(min=_FAINTEST**2).sqrt()
        places = int(is_tested.sum())
    for duration in (one for one in _DURATIONS if 2 * one < len(binned)):
        times = _Gaussians.along(len(binned), duration, 1, 1)
        z = torch.tensordot(times.weights, blurred, 1) if duration > 1 else blurred
        yield Scores(z, len(z) * places, (times, down, across))
