"""The part of the built-in network that decides how far a plane's neighbours agree with it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_noise2vst.networks.layers import (
    Block,
    Head,
    channels_last,
    enlarged,
    halved,
    in_quarters,
    of_two_by_two,
)
from napari_noise2vst.networks.table import GRID

# The first and last distance of the planes that are averaged into each candidate.
RINGS = ((-12, -5), (-4, -2), (-1, -1), (1, 1), (2, 4), (5, 12))
# One mean is denoised. A more trusting and a more wary one serve as hints.
MEANS = 3
OTHER_SAMPLES = 2  # The candidates of a red, green or blue plane.
COARSE_HALO = 8
FEATURES = 32
_FULL_TRUST = 1.25  # Above 1, so that a sigmoid can reach the plane's own weight.
_PLAINLY_DIFFERENT = 12.0  # In noise deviations.


@dataclass(frozen=True)
class Evidence:
    """Weighted sums over the candidates, for each 2 x 2 block. Those of two axes add up."""

    differences: Tensor  # (N, MEANS, 4, h, w): from the plane, for the block's four pixels.
    weights: Tensor  # (N, MEANS, 1, h, w)
    variance: Tensor  # (N, 1, h, w): of the first sum, were the planes' noise independent.
    shared: Tensor  # (N, 1, h, w): the first weight, times the share of noise that is not.
    # (N, FEATURES, h / 2, w / 2): what the gate saw, such as a faint change. No two axes' add up.
    features: Tensor | None

    @property
    def _sums(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.differences, self.weights, self.variance, self.shared

    def __add__(self, other: "Evidence") -> "Evidence":
        differences, weights, variance, shared = map(torch.add, self._sums, other._sums)
        return Evidence(differences, weights, variance, shared, None)

    def part(self, rows: slice, columns: slice) -> "Evidence":
        """The evidence for a rectangle of pixels that starts on the grid."""

        def cut(blocks: Tensor, side: int = 2) -> Tensor:
            down, across = (
                slice(one.start // side, -(-one.stop // GRID) * GRID // side)
                for one in (rows, columns)
            )
            return blocks[..., down, across]

        differences, weights, variance, shared = map(cut, self._sums)
        features = None if self.features is None else cut(self.features, 4)
        return Evidence(differences, weights, variance, shared, features)


def _finest(quarters: Tensor) -> Tensor:
    """The chequered part of each 2 x 2 block, which holds noise and hardly any specimen."""
    a, b, c, d = quarters.unbind(1)
    return (a - b).sub_(c).add_(d).mul_(0.5)


def as_candidates(differences: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """(N, rings, H, W) `differences` and `counts`, as a gate takes them."""
    fewest = in_quarters(counts).amin((2, 3))
    return (in_quarters(differences).flatten(2, 3) * (fewest > 0)[:, :, None]), fewest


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
        self.structure = Head(8)
        self.entry = nn.Conv2d(6 * rings + 8, FEATURES, 1)
        self.fine = nn.Conv2d(FEATURES, FEATURES, 3, padding=1)
        self.down = nn.Conv2d(FEATURES, FEATURES, 2, stride=2)
        self.noise = nn.Conv2d(2 * rings + 1, FEATURES, 1, bias=False)
        self.coarse = Block(FEATURES, (1, 3))
        self.up = nn.ConvTranspose2d(FEATURES, FEATURES, 2, stride=2, bias=False)
        self.merge = nn.Conv2d(FEATURES, FEATURES, 3, padding=1)
        self.verdict = nn.Conv2d(FEATURES, MEANS * rings + 1, 1)

    def _examine(self, image: Tensor, differences: Tensor, counts: Tensor, code: Tensor) -> Tensor:
        """The features of each 4 x 4 block."""
        limit, own = _PLAINLY_DIFFERENT, _finest(in_quarters(image[:, 0]).flatten(1, 2))
        bounded, each = own.clamp(-4, 4), []
        # One candidate at a time stays in the processor's cache.
        for quarters, count in zip(differences.unbind(1), counts.unbind(1), strict=True):
            other = _finest(quarters).add_(own).clamp_(-4, 4)
            parts = (quarters.square().sum(1), count, bounded * other, other.square().mul_(count))
            each.append((in_quarters(quarters.sum(1)).flatten(1, 2), *map(halved, parts)))
        coarse, energy, count, common, power = (
            torch.stack(part, 1) for part in zip(*each, strict=True)
        )
        structure = self.structure(halved(image))
        seen = [
            coarse.flatten(1, 2).mul_(0.25).clamp_(-limit, limit),
            energy.mul_(0.25).log1p_().clamp_(max=8),
            count.log1p_(),
        ]
        seen = [part.to(structure.dtype, memory_format=torch.channels_last) for part in seen]
        features = self.entry(torch.cat([*seen, structure.clamp(-limit, limit)], 1)).relu_()
        features = self.fine(features).relu_()

        products = torch.cat([halved(bounded.square())[:, None], common, power], 1)
        wide = self.down(features) + self.noise(channels_last(halved(products)))
        features = self.up(self.coarse(wide.relu_(), code)).add_(features)
        merged: Tensor = self.merge(features)
        return merged.relu_()

    def forward(self, image: Tensor, differences: Tensor, counts: Tensor, code: Tensor) -> Evidence:
        """`differences` is (N, rings, 4, h, w): each candidate less `image`, in quarters.

        `counts` is (N, rings, h, w): how many planes it holds. Where none, it differs by 0.
        """
        features = self._examine(image, differences, counts, code)
        # The trust in each candidate for each mean, and then the share of noise that they share.
        verdict = self.verdict(features).to(torch.float32, memory_format=torch.contiguous_format)
        verdict = verdict.sigmoid_()
        trusts = (_FULL_TRUST * verdict[:, :-1]).unflatten(1, (MEANS, -1)).unbind(2)
        sums = differences.new_zeros(len(image), MEANS, *differences.shape[2:])
        totals, variance = torch.zeros_like(sums[:, :, 0]), torch.zeros_like(counts[:, :1])
        for trust, count, quarters in zip(
            trusts, counts.split(1, 1), differences.split(1, 1), strict=True
        ):
            trust = enlarged(trust, 2)
            weights = trust * count
            sums.addcmul_(weights[:, :, None], quarters)
            totals += weights
            variance.addcmul_(weights[:, :1], trust[:, :1])
        shared = totals[:, :1] * enlarged(verdict[:, -1:], 2)
        is_colour = len(trusts) == OTHER_SAMPLES  # A colour lends only through its weights.
        return Evidence(sums, totals[:, :, None], variance, shared, None if is_colour else features)
