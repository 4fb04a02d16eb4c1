"""Finding where a recording's shared part leaves more than noise: what travels or happens once.

What is left is tested for plain shapes, for shifts of the mean, and for its energy.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import cell_sums, halved, places_of, repeated
from napari_noise2vst.steps import plain
from napari_noise2vst.steps.plain import AT_ONCE, CELL, are_discoveries, as_gaussian

# The whole needs no help; or the neighbours' result is to be compared; or to be taken.
SUFFICES, DOUBTED, REFUTED = -1, 1, 2
_PLAIN_IN_A_PIXEL = 6.5
_MODEL_ERROR, _MOST_UNDERRATED = 0.03, 1.5  # Of the noise's variance.


def _energies(binned: Tensor, skew: Tensor) -> Iterator[Tensor]:
    """The cells with too much energy for noise, though no one shape may stand out."""
    for side in (2, 4):
        count = (CELL // side) ** 2
        parts = (part if side == 2 else 2 * halved(part) for part in binned.split(AT_ONCE))
        energy = torch.cat([cell_means(part.square(), CELL // side) for part in parts])
        scatter = (2 + 1.5 * (skew / side) ** 2) / count  # Few photons have a high kurtosis.
        for reach, frames in ((1, 9), (0, len(energy)), (2, len(energy))):
            means = energy.unfold(0, frames, frames // 3).mean(3) - 1 - _MODEL_ERROR
            means = F.avg_pool2d(means, 2 * reach + 1, 1, reach)
            deviation = (F.avg_pool2d(scatter[None], 2 * reach + 1, 1, reach) / frames).sqrt()
            deviation = (deviation / (2 * reach + 1)).expand_as(means)
            at = places_of(z := means.clamp_(min=0) / deviation, plain.LEAST)
            # A mean square is as skewed as twice its deviation, and more so with few photons.
            own = deviation[at] * scatter[at[1:]] * count
            found = torch.zeros_like(z, dtype=torch.bool)
            found[at] = are_discoveries(as_gaussian(z[at], own), z.numel())
            yield found[
                ((torch.arange(len(energy)) - frames // 3) // (frames // 3)).clamp(0, len(z) - 1)
            ]


def cell_means(images: Tensor, side: int = CELL) -> Tensor:
    return cell_sums(images, side).div_(side**2)


def verdicts(left: Tensor, mean: Tensor, skew: Tensor, coarse: float) -> Tensor:
    """For each frame and cell, given what is `left` and the frames' `mean`, in noise deviations.

    `skew` is the noise's skewness in each pixel, and `coarse` its deviation on coarse scales.
    """
    total = torch.zeros(len(left), *(size // CELL for size in left.shape[1:]), dtype=torch.int8)
    binned = left.new_empty(len(left), *(size // 2 for size in left.shape[1:]))
    power, binned_power = torch.zeros_like(left[0]), torch.zeros_like(binned[0])
    for own, part, sums in zip(*(one.split(AT_ONCE) for one in (total, left, binned)), strict=True):
        torch.mul(halved(part), 2, out=sums)
        power += part.square().sum(0)
        binned_power += sums.square().sum(0)
        frame, y, x = at = places_of(part.abs(), _PLAIN_IN_A_PIXEL)
        is_plain = as_gaussian(part[at], skew[y, x]) > _PLAIN_IN_A_PIXEL
        own[frame[is_plain], y[is_plain] // CELL, x[is_plain] // CELL] = REFUTED
    # The detail within 2 x 2 pixels is nearly all noise, and tells where the model is too low.
    finest = cell_means(power).sub_(cell_means(binned_power, CELL // 2), alpha=0.25).mul_(4)
    noise = (finest / (3 * len(left))).clamp_(1, _MOST_UNDERRATED).sqrt_() * coarse
    binned /= repeated(noise, CELL // 2)
    skew = cell_means(skew)
    for cells in _energies(binned, skew):
        total.clamp_(min=cells.char() * DOUBTED)
    kinds = [plain.scores(binned, width) for width in plain.WIDTHS]
    # A shift adds the mean's slope.
    kinds += [plain.scores(binned, plain.WIDTHS[1], one) for one in torch.gradient(halved(mean))]
    for scores in (one for kind in kinds for one in kind):
        at, z = scores.highest(skew)
        if (are_plain := are_discoveries(z, scores.tests)).any():
            total.masked_fill_(scores.cells(at, are_plain), REFUTED)
    return total
