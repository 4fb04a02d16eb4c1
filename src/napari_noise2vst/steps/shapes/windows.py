"""Shapes in windows of cells: their means, how much changes around them, and their amounts."""

from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import as_enlarged, binomial, blurred_cells, mean_under, ramp

_LEAST_COVERED = 0.02  # Of a window.
_RING, _CROWD = 14.0, (1.4, 2.0)  # Pixels to the places around one, and their mean square z.


def in_windows(cells: Tensor, rounds: int) -> Tensor:
    """Binomial means of (N, rows, columns) `cells`."""
    return binomial(F.pad(cells, (rounds,) * 4), rounds)


def _ring(cells: Tensor) -> Tensor:
    return blurred_cells(cells, _RING) - blurred_cells(cells, _RING / 2)


def loneliness(power: Tensor) -> Tensor:
    """From 0 to 1, given each place's mean square z. Among many changes, one more is expected."""
    return 1 - ramp(mean_under(_ring, power), _CROWD)


def amounts(
    removed: Tensor, energy: Tensor | float, share: Tensor, blur: int, rounds: int
) -> Tensor:
    """For each cell, given the sums of the pattern times what was `removed`, and times itself.

    A cell counts by its `share`, so a plain patch is neither diluted by its ground nor spread.
    """
    covered = (share.square() + _LEAST_COVERED).mul_(energy)
    weights, found = share / in_windows(covered, blur).add_(1e-6), 0 * share
    for _ in range(rounds):  # Again, for what the windows flattened.
        found.addcmul_(weights, in_windows(share * (removed - energy * as_enlarged(found)), blur))
    return found
