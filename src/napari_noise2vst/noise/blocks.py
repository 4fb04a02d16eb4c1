"""Small blocks of the patches, split into cosines and grouped by brightness."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import dct
from torch import Tensor

from napari_noise2vst.noise.patches import Patches
from napari_noise2vst.noise.records import Floats

SIDE, TAPERED_SIDE = 8, 16
FINE = 0.55  # Of `Blocks.frequency`: optics leave little of a specimen above this.
FINER, FINEST = 0.7, 0.82  # For texture that is ever finer.
_TAPER = 7.0  # Kaiser's beta: the leak of a pattern of 20,000 photons stays below its noise.
_FEWEST_IN_GROUP = 16
_GROUPS = 10
_FULL_ENOUGH = 0.9  # Of the usual share of measured pixels: less is the edge of a border or mask.
_HOLED = 0.85  # With fewer measured pixels than this, the filling shapes the spectrum.


@cache
def cosines(size: int) -> Floats:
    """The orthonormal cosine basis, one frequency a row."""
    return np.asarray(dct(np.eye(size), axis=0, norm="ortho"))


@cache
def _basis(rows: int, columns: int) -> NDArray[np.float32]:
    return np.kron(cosines(rows), cosines(columns)).astype(np.float32)


@cache
def _frequency(rows: int, columns: int) -> Floats:
    return np.asarray(np.add.outer(np.arange(rows), np.arange(columns)) / (rows + columns - 2))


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
    patches: NDArray[np.intp]  # The patch that each block is from.
    are_holed: bool  # So many pixels were filled in that the spectrum is not the noise's.
    kurtoses: Floats | None = None  # Of each block's fine detail, pixel by pixel.

    @property
    def frequency(self) -> Floats:
        """Each coefficient's two frequencies summed, from 0 for the mean to 1 for the finest."""
        return _frequency(*self.energy.shape[1:])

    def mean_energy(self, band: NDArray[np.bool_]) -> Floats:
        # einsum, because numpy's matrix product starts threads that would compete with torch's.
        weights = (band / band.sum()).astype(np.float32)
        return np.asarray(np.einsum("nij,ij->n", self.energy, weights), np.float64)


def _groups(means: Floats, steps: int | None = None) -> tuple[slice, ...]:
    # Equal counts serve the crowded dark end, and even steps the sparse bright one.
    count = len(means)
    shares = np.linspace(0, 1, _GROUPS + 1) ** 2 if steps is None else np.linspace(0, 1, steps + 1)
    levels = means[0] + (means[-1 - count // 500] - means[0]) * shares
    cuts = np.union1d(np.searchsorted(means, levels), np.arange(_GROUPS) * count // _GROUPS)
    starts = [0]
    for cut in cuts:
        if min(cut - starts[-1], count - cut) >= _FEWEST_IN_GROUP:
            starts.append(int(cut))
    return tuple(map(slice, starts, [*starts[1:], count]))


def _kurtoses(coefficients: Tensor, basis: Tensor, frequency: Floats) -> Floats:
    detail = (coefficients @ (basis * torch.from_numpy(frequency.reshape(-1, 1) > FINE))).square_()
    detail /= detail.mean(1, keepdim=True) + 1e-30
    return detail.square_().mean(1).double().numpy()


def split(patches: Patches, most: int | None = None, groups: int | None = None) -> Blocks:
    """The blocks of `patches` that are mostly measurements and not saturated.

    There are about `most`, in `groups` even steps of brightness if that is given.
    """
    rows, columns = (min(SIDE, size) for size in patches.pixels.shape[1:])
    apart = (
        1 if most is None else max(1, round(math.sqrt(patches.pixels.numel() / most) / (SIDE // 2)))
    )

    def cut(images: Tensor) -> Tensor:
        windows = images.unfold(1, rows, apart * (rows // 2)).unfold(
            2, columns, apart * (columns // 2)
        )
        return windows.reshape(-1, rows * columns)

    share = everywhere = cut(patches.present & ~patches.saturated).float().mean(1)
    usable = (share >= _FULL_ENOUGH * share[share > 0].median().nan_to_num()).nonzero()[:, 0]
    values = cut(patches.pixels)
    # Rounded, so that blocks of equal counts keep their order at any gain and offset.
    means, order = values.double().mean(1)[usable].round(decimals=6).sort(stable=True)
    values, share = values[usable[order]], share[usable[order]].clamp(min=0.1)
    basis = torch.from_numpy(_basis(rows, columns))
    coefficients = (values - values[:, :1]) @ basis.T
    kurtoses = None if most or groups else _kurtoses(coefficients, basis, _frequency(rows, columns))
    energy = coefficients.square_() / share[:, None]
    return Blocks(
        means.numpy(),
        energy.view(-1, rows, columns).numpy(),
        _groups(means.numpy(), groups),
        usable[order].numpy() // (len(everywhere) // len(patches.pixels)),
        bool(share.median() < _HOLED),
        kurtoses,
    )


def split_tapered(patches: Patches) -> Blocks | None:
    """Larger blocks that fade towards their edges, so that a strong cosine leaks into no other."""
    if min(patches.pixels.shape[1:]) < TAPERED_SIDE:
        return None

    def cut(images: Tensor) -> Tensor:
        side, step = TAPERED_SIDE, TAPERED_SIDE // 2
        return images.unfold(1, side, step).unfold(2, side, step).reshape(-1, side, side)

    whole = cut(patches.present & ~patches.saturated).flatten(1).float().mean(1) > _FULL_ENOUGH
    if whole.sum() < _FEWEST_IN_GROUP:
        return None
    taper = np.kaiser(TAPERED_SIDE, _TAPER)
    tapered = cosines(TAPERED_SIDE) * taper
    basis = torch.from_numpy(tapered / np.linalg.norm(tapered, axis=1, keepdims=True)).float()
    weights, values = (
        torch.from_numpy(taper**2 / (taper**2).sum()).float(),
        cut(patches.pixels)[whole],
    )
    means, order = (values @ weights @ weights).sort(stable=True)
    energy = (basis @ (values[order] - means[:, None, None]) @ basis.T).square_()
    sources = whole.nonzero()[order, 0] // (len(whole) // len(patches.pixels))
    return Blocks(
        means.double().numpy(), energy.numpy(), _groups(means.numpy()), sources.numpy(), False
    )
