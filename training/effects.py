"""Lone, faint objects and changes, planted in noise deviations at a size that is just plain.

Scenes have structure that comes in crowds, from which a network learns to doubt a single spot.
Each effect comes with the measurement that a user would make of it, which the loss also scores.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from draws import Draws, between, happens, index, log_between
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.layers import binomial

MOST = 6  # In one example.
_SIDE = 64
_Z = (4.5, 16.0)  # Of an effect, measured over all its pixels and frames.
_BLOTCHY = 1.3  # From this coarse deviation, whatever mixed the noise also blurred the specimen.


def _unit(shapes: Tensor) -> Tensor:
    return shapes / (shapes.square().sum((-1, -2), keepdim=True).sqrt() + 1e-9)


def _shapes(count: int) -> Tensor:
    """(3, count, side, side): spots, cells and fibres."""
    d = Draws(count, _SIDE)
    y, x = (line - _SIDE / 2 + d.uniform(0, 1) for line in d.grid())
    angle = torch.where(d.chance(0.1), d.chance(0.5) * math.pi / 2, d.uniform(0, math.pi))
    along, across = y * angle.cos() + x * angle.sin(), x * angle.cos() - y * angle.sin()
    stretch = d.log_uniform(1, 1.5) ** d.uniform(0, 1)
    far = torch.hypot(along / stretch, across * stretch)
    spots = -0.5 * (far / d.log_uniform(0.55, 2.8)) ** 2
    inside = d.log_uniform(3, 20) - far + d.uniform(0, 1) * d.smooth(3, 8)
    bent = across - d.chance(0.6) * 0.012 * d.normal() * along**2
    fibres = -0.5 * (bent / d.log_uniform(0.6, 2)) ** 2 - (along / d.log_uniform(5, 28)) ** 6
    cells = F.logsigmoid(inside / d.log_uniform(0.3, 1.5))
    return _unit(torch.stack([spots, cells, fibres]).clamp(min=-30).exp())


def _course(frames: int, centre: int) -> Tensor:
    """Of unit length: a transient, a pulse, a step, a wave or a flicker near the `centre` frame."""
    kind, lasts = between(0, 1), log_between(0.4, 12)
    age = torch.arange(frames) - centre + round(between(-3, 1 + 1.5 * lasts))
    if kind < 0.5:
        course = (age >= 0) * torch.exp(-age.clamp(min=0) / lasts)
    elif kind < 0.75:
        course = ((age >= 0) & (age < lasts * (1 + 9 * happens(0.3)))).float()
    elif kind < 0.88:
        course = (age * 2 * math.pi / log_between(2.5, 24) + between(0, 6.3)).sin()
    else:
        course = torch.randn(frames)
    course = course / (course.norm() + 1e-9)
    # What goes on and on is measured in each few frames.
    return course * (log_between(1, 2.5) if kind >= 0.75 else 1)


class Effects:
    def __init__(self, count: int) -> None:
        sharp = _shapes(count)
        blurred = binomial(F.pad(sharp.flatten(0, 1), (1, 1, 1, 1)), 1)
        self.banks = sharp, _unit(blurred.view_as(sharp))

    def _placed(self, kind: int, side: int, is_blurred: bool) -> Tensor:
        bank = self.banks[is_blurred][kind]
        top, left = (index(side - 8) + 4 - _SIDE // 2 for _ in "yx")
        return F.pad(bank[index(len(bank))], (left, side - left - _SIDE, top, side - top - _SIDE))

    def drawn(self, frames: int, centre: int, side: int, lags: Tensor) -> tuple[Tensor, Tensor]:
        """What to add to (frames, side, side) images, and `MOST` measurements of unit length."""
        y1, y2, x1, x2 = lags.tolist()
        deviation = Correlation((y1, y2), (x1, x2)).coarse_deviation
        shapes, courses = torch.zeros(2 * MOST, side, side), torch.zeros(2 * MOST, frames)
        for n in range(happens(0.65) * (1 + index(MOST))):
            kind = (0, 0, 0, 1, 1, 2)[index(6)]
            shapes[n] = shape = self._placed(kind, side, deviation > _BLOTCHY)
            z = deviation * log_between(*_Z)
            if frames == 1 or happens(0.15):
                courses[n] = z / frames**0.5 * (-1 if kind == 1 and happens(0.15) else 1)
                continue
            is_dark = kind < 2 and happens(0.35)
            courses[n] = z * _course(frames, centre) * (-1 if is_dark else 1)
            if happens(0.5):  # It is a bright object that changes, or moves aside.
                shapes[MOST + n], courses[MOST + n] = shape, deviation * log_between(6, 90)
                if kind != 1 and happens(0.55):
                    down, right = torch.gradient(shape)
                    angle = between(0, 6.3)
                    shapes[n] = _unit(down * math.cos(angle) + right * math.sin(angle))
                    courses[MOST + n] += 3 * courses[n].abs().max()
        return torch.tensordot(courses.T, shapes, 1), shapes[:MOST]
