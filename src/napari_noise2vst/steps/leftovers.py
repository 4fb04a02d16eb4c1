"""Finding where a recording's shared part leaves more than noise: what travels or happens once."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.layers import halved

CELL = 8
DOUBTED, REFUTED = 1, 2  # The neighbours' result is to be compared; or to be taken.
_PLAIN, _PLAIN_IN_A_PIXEL = 5.0, 6.5  # Deviations.
_FRAMES, _OCTAVES = (1, 3, 9, 27), 6
_AT_ONCE = 16  # Frames: a copy of all would be the peak of a run's memory.
_UNEVEN = 3.5  # Deviations of a mean square.


def _over_time(values: Tensor, frames: int) -> Tensor:
    """Moving sums along the first axis that keep unit noise so."""
    if frames == 1:
        return values
    sums = F.pad(values, (0, 0, 0, 0, frames // 2 + 1, frames // 2)).cumsum_(0)
    return (sums[frames:] - sums[:-frames]).div_(frames**0.5)


def _marked(total: Tensor, found: Tensor, side: int, frames: int) -> None:
    """Mark in `total` the `found` windows, which are `side` pixels wide and overlap by half."""
    for frame, row, column in found.nonzero().tolist():
        top, left = row * side // 2, column * side // 2
        rows, columns = (
            slice(max(0, at - 2) // CELL, (at + side + 1) // CELL + 1) for at in (top, left)
        )
        total[max(0, frame - frames // 2) : frame + frames // 2 + 1, rows, columns] = REFUTED


def verdicts(left: Tensor, coarse: float) -> Tensor:
    """For each frame and cell, given what is `left` in noise deviations.

    `coarse` is the noise's deviation on coarse scales.
    """
    total = torch.zeros(len(left), *(size // CELL for size in left.shape[1:]), dtype=torch.uint8)
    energies, means = [], left
    for octave in range(1, _OCTAVES + 1):
        if min(means.shape[1:]) < 4:
            break
        side, means = 2**octave, torch.cat([halved(part) for part in means.split(_AT_ONCE)])
        if octave <= 2:
            energies.append(F.avg_pool2d((means * (side / coarse)).square_(), CELL >> octave))
        windows = F.avg_pool2d(means, 2, 1).mul_(2 * side / coarse)
        for frames in _FRAMES:
            found = torch.cat(
                [_over_time(rows, frames).abs() > _PLAIN for rows in windows.split(_AT_ONCE, 1)], 1
            )
            if found.sum() < total.numel() // 50:
                _marked(total, found, 2 * side, frames)
            else:  # The same at once, if less exactly.
                spread = F.max_pool3d(found[None].float(), (frames, 3, 3), 1, (frames // 2, 1, 1))
                total[F.adaptive_max_pool2d(spread[0], total.shape[1:]) > 0] = REFUTED
    for own, part in zip(total.split(_AT_ONCE), left.split(_AT_ONCE), strict=True):
        highest = part.abs().unflatten(1, (-1, CELL)).amax(2).unflatten(2, (-1, CELL)).amax(3)
        own[highest > _PLAIN_IN_A_PIXEL] = REFUTED
    return total.maximum(_doubted(energies, total.shape))


def _doubted(energies: list[Tensor], shape: torch.Size) -> Tensor:
    """Where there is too much energy for noise, though no one shape stands out."""
    found = torch.zeros(shape, dtype=torch.bool)
    for octave, energy in enumerate(energies, 1):
        across, cells = CELL >> octave, energy - 1
        for reach, frames in ((1, 9), (0, 2 * len(cells) - 1), (2, 2 * len(cells) - 1)):
            near = F.avg_pool2d(cells, 2 * reach + 1, 1, reach)
            sums = (
                _over_time(near, frames) if frames < len(cells) else near.sum(0) / len(cells) ** 0.5
            )
            deviation = math.sqrt(2) / (across * (2 * reach + 1))
            slack = 0.03 * min(frames, len(cells)) ** 0.5  # The noise model's own error.
            found |= sums > _UNEVEN * deviation + slack
    return found.to(torch.uint8) * DOUBTED
