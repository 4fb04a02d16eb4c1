"""Small blocks of a sample, split into cosines and grouped by brightness."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import dct
from torch import Tensor

from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.sample import Sample

SIDE = 8
_FEWEST_IN_GROUP = 16
_GROUPS = 10
_FULL_ENOUGH = 0.9  # Of the usual share of measured pixels: less is the edge of a border or mask.
_HOLED = 0.85  # With fewer measured pixels than this, the filling shapes the spectrum.


@cache
def cosines(size: int) -> Floats:
    """The orthonormal cosine basis, one frequency a row."""
    return np.asarray(dct(np.eye(size), axis=0, norm="ortho"))


def ranked(values: Floats, share: float) -> float:
    """The value that `share` of `values` lie below; np.quantile is slow on short arrays."""
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


@dataclass(frozen=True)
class Blocks:
    """Overlapping blocks in order of brightness."""

    means: Floats
    energy: NDArray[np.float32]  # (blocks, 8, 8), or less for narrow planes: squared coefficients.
    groups: tuple[slice, ...]  # Runs of blocks of like brightness.
    are_holed: bool  # So many pixels were filled in that the spectrum is not the noise's.

    @property
    def frequency(self) -> Floats:
        """Each coefficient's two frequencies summed, from 0 for the mean to 1 for the finest."""
        rows, columns = self.energy.shape[1:]
        total = np.add.outer(np.arange(rows), np.arange(columns))
        return np.asarray(total / (rows + columns - 2))

    def mean_energy(self, band: NDArray[np.bool_]) -> Floats:
        # einsum, because numpy's matrix product starts threads that would compete with torch's.
        weights = (band / band.sum()).astype(np.float32)
        return np.asarray(np.einsum("nij,ij->n", self.energy, weights), np.float64)


def _groups(means: Floats) -> tuple[slice, ...]:
    # Equal counts serve the crowded dark end, and even steps the sparse bright one.
    count = len(means)
    steps = means[0] + (means[-1 - count // 500] - means[0]) * np.linspace(0, 1, _GROUPS + 1) ** 2
    cuts = np.union1d(np.searchsorted(means, steps), np.arange(_GROUPS) * count // _GROUPS)
    starts = [0]
    for cut in cuts:
        if min(cut - starts[-1], count - cut) >= _FEWEST_IN_GROUP:
            starts.append(int(cut))
    return tuple(map(slice, starts, [*starts[1:], count]))


def split(sample: Sample) -> Blocks:
    """The blocks of `sample` that are mostly measurements and not saturated."""
    rows, columns = (min(SIDE, size) for size in sample.patches.shape[1:])

    def cut(images: Tensor) -> Tensor:
        windows = images.unfold(1, rows, rows // 2).unfold(2, columns, columns // 2)
        return windows.reshape(-1, rows * columns)

    share = cut((sample.present & ~sample.saturated).float()).mean(1)
    usable = (share >= _FULL_ENOUGH * share[share > 0].median().nan_to_num()).nonzero()[:, 0]
    values = cut(sample.patches)
    # Rounded, so that blocks of equal counts keep their order at any gain and offset.
    means, order = values.double().mean(1)[usable].round(decimals=6).sort(stable=True)
    values, share = values[usable[order]], share[usable[order]].clamp(min=0.1)
    basis = torch.from_numpy(np.kron(cosines(rows), cosines(columns))).float()
    energy = ((values - values[:, :1]) @ basis.T).square_() / share[:, None]
    return Blocks(
        means.numpy(),
        energy.view(-1, rows, columns).numpy(),
        _groups(means.numpy()),
        bool(share.median() < _HOLED),
    )
