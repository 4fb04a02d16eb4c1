"""The part of the built-in network that decides how far a plane's neighbours agree with it."""

from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_noise2vst.networks.filters import CELL, enlarged, halved, in_blocks, of_two_by_two
from napari_noise2vst.networks.layers import DETAILS, Block, as_features, haar
from napari_noise2vst.networks.table import GRID

# The first and last distance of the planes that are averaged into each candidate.
RINGS = ((-12, -5), (-4, -2), (-1, -1), (1, 1), (2, 4), (5, 12))
# One mean is denoised. A more trusting and a more wary one serve as hints.
MEANS = 3
OTHER_SAMPLES = 2  # The candidates of a red, green or blue plane.
COARSE_HALO = 8
_FINE, _COARSE = 32, 48  # Its widths.
FEATURES = _FINE + len(RINGS)
_FULL_TRUST = 1.25  # Above 1, so that a sigmoid can reach the plane's own weight.
_PLAINLY_DIFFERENT = 12.0  # In noise deviations.


@dataclass(frozen=True)
class Evidence:
    """Weighted sums over the candidates, for each cell. Those of two axes add up."""

    differences: Tensor  # (N, MEANS, 16, h, w): from the plane, for the cell's pixels.
    weights: Tensor  # (N, MEANS, 1, h, w)
    variance: Tensor  # (N, 1, h, w): of the first sum, were the planes' noise independent.
    shared: Tensor  # (N, 1, h, w): the first weight, times the share of noise that is not.
    # (N, FEATURES, h, w): what the gate saw, such as a faint change. No two axes' add up.
    features: Tensor | None

    @property
    def _sums(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.differences, self.weights, self.variance, self.shared

    def __add__(self, other: "Evidence") -> "Evidence":
        differences, weights, variance, shared = map(torch.add, self._sums, other._sums)
        return Evidence(differences, weights, variance, shared, None)

    def part(self, rows: slice, columns: slice) -> "Evidence":
        """The evidence for a rectangle of pixels that starts on the grid."""
        down, across = (
            slice(one.start // CELL, -(-one.stop // GRID) * GRID // CELL) for one in (rows, columns)
        )
        features = None if self.features is None else self.features[..., down, across]
        differences, weights, variance, shared = (one[..., down, across] for one in self._sums)
        return Evidence(differences, weights, variance, shared, features)


def _summed(parts: Tensor, axis: int = 1) -> Tensor:
    """In one order at any size, unlike torch's sum: its last bit changes how later layers round."""
    while parts.shape[axis] % 2 == 0:
        parts = torch.add(*parts.chunk(2, axis))
    return reduce(Tensor.add, list[Tensor](parts.split(1, axis)))


def _sums_and_chequers(cells: Tensor) -> tuple[Tensor, Tensor]:
    """Of the four 2 x 2 blocks of (N, 16, h, w) cells. A chequer holds little but noise."""
    upper, lower = cells.unflatten(1, (2, 2, 2, 2)).unbind(2)
    sums, steps = (one.unbind(3) for one in (upper + lower, upper - lower))
    return torch.add(*sums).flatten(1, 2), torch.sub(*steps).flatten(1, 2).mul_(0.5)


def as_candidates(differences: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """(N, rings, H, W) `differences` and `counts`, as a gate takes them."""
    fewest = in_blocks(counts).amin((2, 3))
    return in_blocks(differences).flatten(2, 3) * (fewest > 0)[:, :, None], fewest


def coarse_part(images: Tensor) -> Tensor:
    """(N, K, H, W) `images`, sides a multiple of 4, blurred by 3.5 pixels."""
    cells = F.pad(halved(halved(images)), (1, 1, 1, 1), mode="replicate")
    return enlarged(of_two_by_two(of_two_by_two(cells)).div_(16), 4)


def finer_than_colour(differences: Tensor) -> Tensor:
    """Of the `differences` between samples, only the fine detail, so that no light crosses."""
    return differences - coarse_part(differences)


class Gate(nn.Module):
    """Weighs candidates for a plane: the means of its neighbours, or its other samples."""

    def __init__(self, rings: int) -> None:
        super().__init__()
        self.entry = nn.Conv2d(7 * rings + DETAILS, _FINE, 1)
        self.fine = nn.Conv2d(_FINE, _FINE, 3, padding=1)
        self.down = nn.Conv2d(_FINE, _COARSE, 2, stride=2)
        self.wide = nn.Conv2d(3 * rings + 1, _COARSE, 1, bias=False)
        self.coarse = Block(_COARSE, (1, 3))
        self.up = nn.ConvTranspose2d(_COARSE, _FINE, 2, stride=2, bias=False)
        self.merge = nn.Conv2d(_FINE, _FINE, 3, padding=1)
        self.verdict = nn.Conv2d(_FINE, MEANS * rings + 1, 1)

    def _examine(
        self, image: Tensor, differences: Tensor, counts: Tensor, code: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The features of each cell, and by how much each candidate differs there."""
        limit = _PLAINLY_DIFFERENT
        _, own = _sums_and_chequers(in_blocks(image[:, 0]).flatten(1, 2))
        bounded, each = own.clamp(-4, 4), []
        # One candidate at a time stays in the processor's cache.
        for cells in differences.unbind(1):
            sums, other = _sums_and_chequers(cells)
            other = (other + own).clamp_(-4, 4)
            parts = (sums, sums.square(), cells.square(), bounded * other, other.square())
            each.append((sums, *map(_summed, parts)))
        sums, light, blurred, energy, common, power = (
            torch.cat(part, 1) for part in zip(*each, strict=True)
        )
        seen = [
            sums.mul_(0.25).clamp_(-limit, limit),
            torch.cat([blurred, energy], 1).div_(CELL**2).log1p_().clamp_(max=8),
            counts.log1p(),
            torch.cat(haar(halved(image))[1], 1).clamp_(-limit, limit),
        ]
        features = self.fine(self.entry(as_features(seen)).relu_()).relu_()

        light = light.div_(2 * CELL).clamp_(-limit, limit)
        noise = [_summed(bounded.square()), common, power * counts]
        wide = self.wide(as_features([halved(torch.cat(noise, 1)).mul_(0.25), 2 * halved(light)]))
        wide = self.coarse(wide.add_(self.down(features)).relu_(), code)
        return self.merge(self.up(wide).add_(features)).relu_(), light

    def forward(self, image: Tensor, differences: Tensor, counts: Tensor, code: Tensor) -> Evidence:
        """`differences` is (N, rings, 16, h, w): each candidate less `image`, by cells.

        `counts` is (N, rings, h, w): how many planes it holds. Where none, it differs by 0.
        """
        features, light = self._examine(image, differences, counts, code)
        # The trust in each candidate for each mean, and then the share of noise that they share.
        verdict = self.verdict(features).to(torch.float32, memory_format=torch.contiguous_format)
        verdict = verdict.sigmoid_()
        trusts = (_FULL_TRUST * verdict[:, :-1]).unflatten(1, (MEANS, -1))
        weights = trusts * counts[:, None]
        sums = differences.new_zeros(len(image), MEANS, *differences.shape[2:])
        for weight, cells in zip(weights.split(1, 2), differences.split(1, 1), strict=True):
            sums.addcmul_(weight, cells)
        totals = _summed(weights, 2)
        variance = _summed(weights[:, 0] * trusts[:, 0])
        is_colour = counts.shape[1] == OTHER_SAMPLES  # A colour lends only through its weights.
        saw = None if is_colour else torch.cat([features, as_features([light])], 1)
        return Evidence(sums, totals, variance, totals[:, 0] * verdict[:, -1:], saw)
