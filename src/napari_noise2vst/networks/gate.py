"""The part of the built-in network that decides how far a plane's neighbours agree with it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_noise2vst.networks.layers import Block, Head, channels_last
from napari_noise2vst.networks.table import GRID

# The first and last distance of the planes that are averaged into each candidate.
RINGS = ((-12, -5), (-4, -2), (-1, -1), (1, 1), (2, 4), (5, 12))
# One mean is denoised. A more trusting and a more wary one serve as hints.
MEANS = 3
OTHER_SAMPLES = 2  # The candidates of a red, green or blue plane.
COARSE_REACH = 8
_WIDTH = 32
_FULL_TRUST = 1.25  # Above 1, so that a sigmoid can reach the plane's own weight.
_PLAINLY_DIFFERENT = 12.0  # In noise deviations.


@dataclass(frozen=True)
class Evidence:
    """Weighted sums over the candidates, for each 2 x 2 block. Those of two axes add up."""

    differences: Tensor  # (N, MEANS, 4, h, w): from the plane, for the block's four pixels.
    weights: Tensor  # (N, MEANS, 1, h, w)
    variance: Tensor  # (N, 1, h, w): of the first sum, were the planes' noise independent.
    shared: Tensor  # (N, 1, h, w): the first weight, times the share of noise that is not.

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def part(self, rows: slice, columns: slice) -> "Evidence":
        """The evidence for a rectangle of pixels that starts on the grid."""
        halved = [
            slice(part.start // 2, -(-part.stop // GRID) * GRID // 2) for part in (rows, columns)
        ]
        return Evidence(*(sums[..., halved[0], halved[1]] for sums in vars(self).values()))


def _finest(quarters: Tensor) -> Tensor:
    """The chequered part of each 2 x 2 block, which holds noise and hardly any specimen."""
    a, b, c, d = quarters.unbind(2)
    return (a - b - c + d).mul_(0.5)


def coarse_part(images: Tensor) -> Tensor:
    """(N, K, H, W) `images`, sides a multiple of 4, blurred by 3.5 pixels."""
    cells = F.pad(F.avg_pool2d(images, 4), (1, 1, 1, 1), mode="replicate")
    cells = F.avg_pool2d(F.avg_pool2d(cells, 2, 1), 2, 1)
    return F.interpolate(cells, scale_factor=4.0, mode="bilinear")


def in_its_colour(image: Tensor, others: Tensor) -> Tensor:
    """The fine detail of the `others` on the coarse part of `image`, so that no light crosses."""
    return others + coarse_part(image - others)


class Gate(nn.Module):
    """Weighs candidates for a plane: the means of its neighbours, or its other samples."""

    def __init__(self, rings: int) -> None:
        super().__init__()
        self.structure = Head(4, 8)
        self.entry = nn.Conv2d(6 * rings + 8, _WIDTH, 1)
        self.fine = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)
        self.down = nn.Conv2d(_WIDTH, _WIDTH, 2, stride=2)
        self.noise = nn.Conv2d(2 * rings + 1, _WIDTH, 1, bias=False)
        self.coarse = Block(_WIDTH, (1, 3))
        self.up = nn.ConvTranspose2d(_WIDTH, _WIDTH, 2, stride=2, bias=False)
        self.merge = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)
        self.verdict = nn.Conv2d(_WIDTH, MEANS * rings + 1, 1)

    def _judge(self, plane: Tensor, differences: Tensor, counts: Tensor, code: Tensor) -> Tensor:
        """For each 4 x 4 block, the trust in each candidate for each mean, and the shared noise."""
        limit = _PLAINLY_DIFFERENT
        coarse = differences.sum(2).mul_(0.25).clamp_(-limit, limit)
        energy = F.avg_pool2d(differences.square().sum(2), 2).mul_(0.25).log1p_().clamp_(max=8)
        seen = [F.pixel_unshuffle(coarse, 2), energy, F.avg_pool2d(counts, 2).log1p_()]
        structure = self.structure(F.pixel_unshuffle(plane.mean(2), 2))
        seen = [channels_last(part).to(structure.dtype) for part in seen]
        features = self.entry(torch.cat([*seen, structure.clamp(-limit, limit)], 1)).relu_()
        features = self.fine(features).relu_()

        own = _finest(plane)
        others = (_finest(differences) + own).clamp_(-4, 4)
        own = own.clamp(-4, 4)
        products = torch.cat([own * own, own * others, others.square() * counts], 1)
        wide = self.down(features) + self.noise(channels_last(F.avg_pool2d(products, 4)))
        features = self.up(self.coarse(wide.relu_(), code)).add_(features)
        verdict: Tensor = self.verdict(self.merge(features).relu_())
        return verdict.float().contiguous().sigmoid()

    def forward(self, image: Tensor, means: Tensor, counts: Tensor, code: Tensor) -> Evidence:
        """`means` is (N, rings, H, W); `counts`, half as large, is how many planes each holds."""
        plane = F.pixel_unshuffle(image, 2)[:, None]
        differences = F.pixel_unshuffle(means, 2).unflatten(1, (-1, 4)).sub_(plane)
        differences.mul_((counts > 0)[:, :, None])
        verdict = self._judge(plane, differences, counts, code)
        verdict = F.interpolate(verdict, scale_factor=2.0, mode="bilinear")
        trust = _FULL_TRUST * verdict[:, :-1].unflatten(1, (MEANS, -1))
        weights = trust * counts[:, None]
        sums = weights[:, :, 0, None] * differences[:, None, 0]
        for weight, difference in zip(
            weights.unbind(2)[1:], differences.unbind(1)[1:], strict=True
        ):
            sums.addcmul_(weight[:, :, None], difference[:, None])
        totals = weights.sum(2, keepdim=True)
        variance = (weights[:, 0] * trust[:, 0]).sum(1, keepdim=True)
        return Evidence(sums, totals, variance, totals[:, 0] * verdict[:, -1:])
