"""What each kind of shape is shown, and what it answers. All images are in noise deviations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.polynomial.chebyshev import chebvander
from torch import Tensor

from napari_noise2vst.networks.correlation import Correlation


@dataclass(frozen=True)
class Series:
    """A plane and then its neighbours along one axis, each less the plane's result."""

    times: tuple[int, ...]
    quarters: Tensor  # (frames, 4, rows, columns): the means of each cell's 2 x 2 blocks.


@dataclass(frozen=True)
class Seen:
    """(N, H, W) planes, and what the network made of them."""

    noisy: Tensor
    denoised: Tensor
    variance: Tensor  # As it predicts.
    deviation: Tensor  # Of the noise in the image's own units, up to a factor.
    correlation: Correlation
    weight: Tensor  # That the neighbours had, in each cell.
    alone: Tensor  # From 0 to 1 for each cell: how little they helped around it.
    is_in_a_recording: bool = False


@dataclass(frozen=True)
class Shapes:
    """Many of one kind, in any layout."""

    z: Tensor  # How plain each is in the raw data.
    plain: tuple[float, float]  # The z from which one comes back in part, and whole.
    need: Tensor | float  # From 0 to 1: how far the network may have taken from it.
    # Given what was removed and each one's share, the least-squares part that they make of it.
    fit: Callable[[Tensor, Tensor], Tensor]


@lru_cache(maxsize=128)
def polynomials(times: tuple[int, ...], device: torch.device) -> Tensor:
    """Orthonormal (courses, frames), from the constant to the fastest."""
    at = np.array(times) - np.mean(times)
    courses = np.linalg.qr(chebvander(at / max(1, np.abs(at).max()), len(times) - 1))[0].T
    with torch.inference_mode(False):
        return torch.tensor(courses, dtype=torch.float32, device=device)
