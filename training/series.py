"""Generated time-lapses and Z-stacks, without noise."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from draws import Draws, between, happens, log_between
from scenes import normalised

Pick = Callable[[], Tensor]  # Returns a random scene.


def _time(d: Draws) -> Tensor:
    return (torch.arange(d.count) - d.count / 2)[:, None, None]


def _volume(d: Draws, across: float, along: float) -> Tensor:
    """A unit Gaussian field with a grain of `across` pixels and `along` frames."""
    fy, fx = d.frequencies()
    fz = 2 * math.pi * torch.fft.fftfreq(d.count)[:, None, None]
    transfer = torch.exp(-0.5 * across**2 * (fy**2 + fx**2)) * torch.exp(-0.5 * (along * fz) ** 2)
    white = torch.view_as_complex(torch.randn(*transfer.shape, 2))
    field = torch.fft.irfftn(white * transfer, s=(d.count, d.size, d.size))
    return (field - field.mean()) / (field.std() + 1e-12)


def _moving(d: Draws, scene: Tensor, speed: float) -> Tensor:
    """A scene that flows and trembles, perhaps only in places."""
    fields = Draws(4, d.size).smooth(8, 40)
    if happens(0.4):
        fields = fields * torch.sigmoid(5 * (Draws(1, d.size).smooth(8, 25) - between(-0.5, 1)))
    wander = torch.randn(d.count, 1, 1, 1).cumsum(0) * between(0, 1)
    shift = speed * (_time(d)[..., None] * fields[:2] + (wander - wander.mean()) * fields[2:])
    y, x = d.grid()
    grid = torch.stack([x + shift[:, 0], y + shift[:, 1]], -1) * (2 / (d.size - 1)) - 1
    return F.grid_sample(
        scene[None, None], grid.flatten(0, 1)[None], "bilinear", "reflection", True
    ).view(d.count, d.size, d.size)


def traces(frames: int, count: int) -> Tensor:
    """(frames, count) signals from 0 up: transients, flashes, or steps on and off."""
    lead = 10
    fired = (torch.rand(frames + lead, count) < log_between(0.01, 0.2)).float()
    if happens(0.15):
        return (fired.cumsum(0) + torch.randint(2, (count,)))[lead:] % 2
    age = torch.arange(frames + lead)
    age = (age[lead:, None] - age).float()
    decay = 0.1 if happens(0.25) else log_between(1, 14)
    response = torch.exp(-age.clamp(min=0) / decay) * (age >= 0)
    if happens(0.3):
        response = response * (1 - torch.exp(-(age.clamp(min=0) + 1) / between(0.5, 2)))
    signals = response @ (fired * (0.6 * torch.randn_like(fired)).exp())
    return signals if happens(0.8) else signals.flip(0)


def _activity(d: Draws) -> Tensor:
    """The factor by which cells light up or are bleached, each in its own time."""
    count = int(log_between(3, 40))
    cells = Draws(count, d.size)
    y, x = Draws(1, d.size).warped_grid(3)
    radius = log_between(3, 14) * cells.log_uniform(0.7, 1.5)
    distance = torch.hypot(y - cells.uniform(0, d.size), x - cells.uniform(0, d.size))
    shapes = torch.sigmoid((radius - distance) / log_between(0.2, 2.5))
    rises = log_between(0.3, 3) * traces(d.count, count) @ shapes.flatten(1)
    return (1 + rises.view(d.count, d.size, d.size)) ** (-1 if happens(0.25) else 1)


def _time_lapse(d: Draws, pick: Pick) -> Tensor:
    is_still = happens(0.5)
    frames = (
        pick().expand(d.count, -1, -1) if is_still else _moving(d, pick(), log_between(0.02, 5))
    )
    if happens(0.25):
        frames = frames + log_between(0.15, 2) * _moving(d, pick(), log_between(0.05, 5))
    if happens(0.1):
        fade = torch.sigmoid((_time(d) - between(-10, 10)) / log_between(0.1, 8))
        frames = frames + log_between(0.2, 2) * fade * pick()
    if happens(0.25):
        change = _volume(d, log_between(0.8, 10), log_between(0.3, 6))
        frames = frames * (log_between(0.04, 0.6) * change).exp()
    if happens(0.5 if is_still else 0.2):
        frames = frames * _activity(d)
    return frames


def _defocus(d: Draws, depth: Tensor, focus: float, spread: float, section: float) -> Tensor:
    """The transfer function `depth` pixels from the focus, for an optical `section` that thick."""
    fy, fx = d.frequencies()
    blur = torch.exp(-0.5 * (focus**2 + (spread * depth) ** 2) * (fy**2 + fx**2))
    return blur / (1 + (depth / section) ** 2)


def _optics() -> tuple[float, float, float]:
    focus = log_between(0.6, 2.5)
    return focus, between(0.15, 0.6), focus * (log_between(1.5, 5) if happens(0.65) else 100)


def _layered_stack(d: Draws, pick: Pick) -> Tensor:
    """Scenes at several depths, each slanting through the slices near it."""
    step, (_, spread, section) = log_between(0.4, 10), _optics()
    fy, fx = d.frequencies()
    spectrum = torch.zeros(d.count, d.size, d.size // 2 + 1, dtype=torch.complex64)
    for _ in range(int(between(3, 8))):
        depth = step * (_time(d) - between(-0.55, 0.55) * d.count)
        beyond = (depth.abs() - step * log_between(0.1, 5)).clamp(min=0)
        slant = between(0, 0.5) * depth * torch.randn(2, 1, 1, 1)
        moved = torch.exp(1j * slant[0] * fy) * torch.exp(1j * slant[1] * fx)
        layer = torch.fft.rfft2(pick() * log_between(0.3, 1))
        spectrum += layer * moved * _defocus(d, beyond, 0, spread, section)
    return torch.fft.irfft2(spectrum, s=(d.size, d.size))


def _solid_stack(d: Draws, pick: Pick) -> Tensor:
    """Bodies, shells, tubes or points in three dimensions."""
    step, grain, kind = log_between(0.5, 8), log_between(3, 16), between(0, 4)
    field = _volume(d, grain, grain / step)
    thin = log_between(0.7, 2) / grain
    if kind < 2:
        level = field - between(0, 1.8)
        wall = happens(0.6) * between(0, 2) * torch.exp(-(level / thin).square().clamp(max=60))
        solid = torch.sigmoid(2 * level / thin) * log_between(0.1, 1.5) + wall
    elif kind < 3.2:
        second = _volume(d, grain, grain / step)
        solid = torch.exp(-((field**2 + second**2) / thin**2).clamp(max=60))
    else:
        solid = (torch.rand_like(field) < log_between(1e-4, 1e-2)) * field.exp()
    if kind >= 2 and happens(0.6):
        solid = solid * (torch.sigmoid(6 * (_volume(d, 18, 18 / step) - between(0, 1.2))) + 1e-3)
    fine = log_between(0.7, 3)
    solid = solid * (between(0.1, 1) * _volume(d, fine, fine / step)).exp()
    depth = step * d.count * torch.fft.fftfreq(d.count)[:, None, None]
    transfer = torch.fft.fft(_defocus(d, depth, *_optics()), dim=0)
    return torch.fft.irfftn(torch.fft.rfftn(solid) * transfer, s=solid.shape)


def _unrelated(d: Draws, pick: Pick) -> Tensor:
    """Other fields, or other channels of one field, taken for slices."""
    frames = torch.stack([pick() for _ in range(d.count)])
    if happens(0.5):
        return frames
    mixture = torch.rand(d.count, 4) ** between(1, 4)
    return (mixture @ frames[:4].flatten(1)).view_as(frames) + log_between(0.02, 0.5) * frames


def _unsteady(d: Draws, frames: Tensor, pick: Pick) -> Tensor:
    """What is left of a shaking stage and a flickering lamp once planes are matched."""
    if happens(0.35):
        fy, fx = d.frequencies()
        size = 0.5 if happens(0.75) else log_between(0.1, 4)
        moved = torch.exp(1j * fy * d.uniform(-size, size)) * torch.exp(
            1j * fx * d.uniform(-size, size)
        )
        frames = d.filtered(frames, moved)
    if happens(0.3):
        frames = frames * (log_between(0.005, 0.2) * d.normal()).exp()
    if happens(0.25):
        frames = frames * torch.exp(-log_between(0.003, 0.1) * _time(d))
    if happens(0.06):
        frames = torch.where(d.chance(0.1), pick() * happens(0.5), frames)
    return frames


def series(frames: int, size: int, pick: Pick) -> Tensor:
    """(frames, size, size) non-negative light whose typical structure has brightness 1."""
    d, kind = Draws(frames, size), between(0, 1)
    make = (
        _time_lapse
        if kind < 0.6
        else _layered_stack
        if kind < 0.73
        else _solid_stack
        if kind < 0.94
        else _unrelated
    )
    light = normalised(make(d, pick).flatten(0, 1)[None]).view(frames, size, size)
    return _unsteady(d, light, pick).clamp(min=0)
