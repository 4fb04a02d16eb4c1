"""Lone, faint objects and changes, planted in noise deviations at a size that is just plain.

Scenes have structure that comes in crowds, from which a network learns to doubt a single spot.
Each effect comes with the measurement that a user would make of it, which the loss also scores.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from draws import Draws
from napari_noise2vst.networks.filters import binomial

MOST = 6  # In one example.
SPOT, CELL, FIBRE = range(3)
_SIDE = 66
_Z = (4.5, 16.0)  # Of an effect, measured over all its pixels and frames.
_BLOTCHY = 1.3  # From this coarse deviation, whatever mixed the noise also blurred the specimen.


@dataclass(frozen=True)
class Measurements:
    weights: Tensor  # (N, K, H, W), each of unit length or all 0.
    # (N, K): whether it should give what the raw plane gives. Other planes may know better.
    follows_raw: Tensor


def _unit(shapes: Tensor) -> Tensor:
    return shapes / (shapes.square().sum((-1, -2), keepdim=True).sqrt() + 1e-9)


def _bank(count: int) -> Tensor:
    """(sharp or blurred, kind, count, 4, side, side) maps, which are 0 along their edges.

    They are a shape, the weights that measure it over its ground, and two ways for it to move.
    """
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
    sharp = torch.cat([spots, cells, fibres]).clamp(min=-30).exp()
    shapes = torch.cat([sharp, binomial(F.pad(sharp, (1, 1, 1, 1)), 1)]).view(2, 3, *far.shape)
    body = (shapes > 0.3 * shapes.amax((-1, -2), keepdim=True)).float()
    near = d.blurred(body, d.uniform(2, 4.5))
    window = near > 0.06 * near.amax((-1, -2), keepdim=True)
    ground = (shapes * window).sum((-1, -2), keepdim=True) / window.sum((-1, -2), keepdim=True)
    weights = _unit((shapes - ground) * window)
    down, right = torch.gradient(shapes, dim=(-2, -1))
    aside, ahead = (
        right * angle.cos() - down * angle.sin(),
        down * angle.cos() + right * angle.sin(),
    )
    wave = along * d.log_uniform(0.05, 0.25) + d.uniform(0, 6.3)
    ahead[:, FIBRE] = aside[:, FIBRE] * wave.sin()
    aside[:, FIBRE] *= wave.cos()
    shapes = shapes / (shapes * weights).sum((-1, -2), keepdim=True)
    maps = torch.stack([shapes, weights, _unit(aside), _unit(ahead)], 3)
    return F.pad(maps[..., 1:-1, 1:-1], (1, 1, 1, 1))


def _courses(d: Draws, distance: Tensor, is_there: Tensor) -> tuple[Tensor, Tensor]:
    """(3, N, MOST, frames) transients, pulses, waves, flickers or walks near the plane itself.

    The three of one effect are of one kind. And whether that kind goes on and on.
    """
    kind, lasts = d.uniform(0, 1, MOST), d.log_uniform(0.4, 12, MOST)
    age = distance + (d.uniform(0, 1, MOST) * (3.5 + 2 * lasts) - 2.5).round()
    flicker = torch.randn(3, *age.shape)
    phase = 6.3 * torch.rand(3, d.count, MOST, 1)
    walk = flicker.cumsum(3)
    course = torch.where(kind < 0.92, flicker, walk - walk.mean(3, keepdim=True))
    course = torch.where(
        kind < 0.8, (age * 6.3 / d.log_uniform(2.5, 24, MOST) + phase).sin(), course
    )
    pulse = (age >= 0) & (age < lasts * (1 + 9 * (d.uniform(0, 1, MOST) < 0.3)))
    course = torch.where(kind < 0.7, pulse.float(), course)
    course = torch.where(kind < 0.48, (age >= 0) * torch.exp(-age.clamp(min=0) / lasts), course)
    course = course * is_there
    varying = (course - course.sum(3, keepdim=True) / is_there.sum(2, keepdim=True)) * is_there
    size = varying.norm(dim=3, keepdim=True).maximum(0.6 * course.norm(dim=3, keepdim=True))
    # What goes on and on is measured in each few frames.
    goes_on = kind >= 0.7
    return course / (size + 1e-9) * d.log_uniform(1, 2.5, MOST) ** goes_on, goes_on


class Effects:
    def __init__(self, count: int) -> None:
        self.bank = _bank(count)

    def _placed(self, d: Draws, lags: Tensor, maps: int) -> tuple[Tensor, Tensor, Tensor]:
        """The first `maps` of each effect, which are 0 if it is absent; its kind; and its size."""
        deviation = (1 + 2 * lags.view(-1, 2, 2).sum(2)).clamp(min=1).prod(1).sqrt()[:, None, None]
        kind = (d.uniform(0, 1, MOST) * 3).sub(0.35).clamp(min=0).long()
        entry = ((deviation > _BLOTCHY) * 3 + kind) * self.bank.shape[2]
        entry = entry + d.uniform(0, self.bank.shape[2] - 0.01, MOST).long()
        rows, columns = (
            (torch.arange(d.size) - d.uniform(4, d.size - 4, MOST).long() + _SIDE // 2)
            for _ in "yx"
        )
        pixels = (
            rows.clamp(0, _SIDE - 1)[..., None] * _SIDE + columns.clamp(0, _SIDE - 1)[:, :, None]
        )
        is_there = d.chance(0.65) & (torch.arange(MOST)[:, None] < d.uniform(0, MOST))
        chosen = self.bank.flatten(0, 2)[entry[..., 0], :maps].flatten(3) * is_there[..., None]
        placed = chosen.gather(3, pixels.flatten(2)[:, :, None].expand(-1, -1, maps, -1))
        return placed, kind, deviation * d.log_uniform(*_Z, MOST)

    def in_planes(self, side: int, lags: Tensor) -> tuple[Tensor, Measurements]:
        """What to add to (N, 1, side, side) planes, whose noise has those `lags`."""
        d = Draws(len(lags), side)
        placed, kind, z = self._placed(d, lags, 2)
        z = z.where((kind != CELL) | (d.uniform(0, 1, MOST) > 0.15), -z)
        planted, weights = (one.unflatten(2, (side, side)) for one in placed.unbind(2))
        follows_raw = torch.ones_like(z[..., 0])
        return (z[..., None] * planted).sum(1, keepdim=True), Measurements(weights, follows_raw)

    def in_series(
        self, side: int, lags: Tensor, distance: Tensor, is_there: Tensor
    ) -> tuple[Tensor, Measurements]:
        """The same for frames at these (N, 1, frames) distances from the plane itself."""
        d = Draws(len(lags), side)
        placed, kind, z = self._placed(d, lags, 4)
        ((light, *aside), goes_on) = _courses(d, distance, is_there)

        def chance(probability: float) -> Tensor:
            return d.uniform(0, 1, MOST) < probability

        is_still, is_dark = chance(0.08), (kind != FIBRE) & chance(0.4)
        has_body = ~is_still & chance(0.55)  # It is a bright object that changes, or moves.
        moves = has_body & (kind != CELL) & chance(0.6)
        light = light.where(~is_still, is_there.sum(2, keepdim=True).rsqrt())
        light = z * light * (1 - 2.0 * is_dark) * (~moves | chance(0.15))
        angle = d.uniform(0, 6.3, MOST)
        shifts = [
            z * course * moves * share.where(~goes_on, 1)
            for course, share in zip(aside, (angle.cos(), angle.sin()), strict=True)
        ]
        largest = light.abs().amax(2, keepdim=True)
        body = z * d.log_uniform(0.7, 10, MOST) + 2.5 * torch.hypot(*shifts).amax(2, keepdim=True)
        body = has_body * body.where(moves | chance(0.75), largest)  # Some go quite dark.
        amounts = torch.stack([light + body, 0 * light, *shifts], 2)
        planted = amounts.flatten(1, 2).mT @ placed.flatten(1, 2)

        # A measurement is the plane's own while the effect lasts, if other planes differ.
        courses = torch.stack([light, *shifts], 2)
        now = (courses * (distance == 0)[:, None]).sum(3).abs()
        sizes = courses.abs().amax(3)
        least = courses.abs().where(is_there[:, None], torch.inf).amin(3)
        follows_raw = ((now > 0.12 * sizes) | goes_on) & (least < 0.6 * sizes)
        weights = placed[:, :, 1:] * (sizes > 0)[..., None]
        measurements = Measurements(
            weights.view(d.count, -1, side, side), follows_raw.flatten(1).float()
        )
        return planted.unflatten(2, (side, side)), measurements
