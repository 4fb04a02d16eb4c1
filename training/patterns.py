"""Pixel-fine patterns that an instrument puts on a scene. They are signal, not noise."""

import math

import torch
from torch import Tensor

from draws import Draws, between, happens, log_between


def _stripes(frames: Tensor, other: Tensor) -> Tensor:
    """Structured light, whose phase may step from frame to frame."""
    y, x = Draws(1, frames.shape[-1]).grid()
    angle = between(0, math.pi) if happens(0.7) else math.pi / 2 * happens(0.5)
    phase = 2 * math.pi / log_between(2.1, 9) * (y * math.cos(angle) + x * math.sin(angle))
    steps = between(0, 6.3) + happens(0.7) * between(1, 2.2) * torch.arange(len(frames))
    return frames * (1 + between(0.15, 1) * (phase + steps[:, None, None]).cos())


def _offset_lines(frames: Tensor, other: Tensor) -> Tensor:
    """A scanner that reads odd lines on its way back."""
    whole, part = divmod(between(-3, 3) if happens(0.6) else round(between(-2.5, 2.5)), 1)
    frames, odd = frames.clone(), int(happens(0.5))
    lines = frames[:, odd::2].roll(int(whole), 2)
    frames[:, odd::2] = lines.lerp(lines.roll(1, 2), part)
    return frames if happens(0.85) else frames.mT


def _mosaic(frames: Tensor, other: Tensor) -> Tensor:
    """A colour camera's filters."""
    d = Draws(3, frames.shape[-1])
    hue = d.uniform(0, 0.4) * d.smooth(3, 30) + d.uniform(-0.5, 0.5) * other.clamp(max=3)
    red, green, blue = (hue + d.uniform(-0.9, 0.4)).exp()
    filters = green.clone()
    filters[::2, ::2], filters[1::2, 1::2] = red[::2, ::2], blue[1::2, 1::2]
    return frames * filters.roll(torch.randint(2, (2,)).tolist(), (0, 1))


def _line_scan(frames: Tensor, other: Tensor) -> Tensor:
    """One line of the scene, whose rows are points in time: with events, or with a flicker."""
    size = frames.shape[-1]
    events = (torch.rand(size, 1) < log_between(0.01, 0.2)) * log_between(0.1, 1.5)
    age = torch.arange(size)[:, None] - torch.arange(size)
    course = ((age >= 0) * torch.exp(-age.clamp(min=0) / log_between(0.1, 6))) @ events
    lines = frames[:, size // 2, None] * (1 + course)
    return lines if happens(0.7) else lines.mT


def patterned(frames: Tensor, other: Tensor, often: float = 1) -> Tensor:
    """(frames, size, size) light, now and then with a pattern. `other` is any scene."""
    shares = {_stripes: 0.025, _offset_lines: 0.02, _mosaic: 0.015, _line_scan: 0.008}
    for pattern, probability in shares.items():
        if happens(often * probability):
            return pattern(frames, other)
    return frames
