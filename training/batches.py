"""Training batches, put together on the device from pools of exposures.

Nothing here waits for the device or branches on a value, so it can be recorded as a CUDA graph.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from draws import Draws
from effects import Effects, Measurements
from exposures import FRAMES, Exposure
from napari_noise2vst.networks.gate import OTHER_SAMPLES, RINGS, as_candidates, finer_than_colour
from napari_noise2vst.noise.bad_pixels import filled_without_looking

MASKED_SHARE = 0.08


@dataclass(frozen=True)
class Batch:
    noisy: Tensor
    clean: Tensor
    target: Tensor  # What the result is drawn towards.
    correlation: Tensor
    missing: Tensor  # 1 where a pixel was filled in.
    measurements: Measurements | None = None
    candidates: tuple[Tensor, Tensor] | None = None


class Pool:
    """The latest `room` exposures that were added."""

    def __init__(self, room: int) -> None:
        self.room, self.parts = room, Exposure()

    def add(self, number: int, exposure: Exposure) -> None:
        rows = len(exposure["noisy"])
        if not self.parts:
            self.rows = exposure["noisy"].new_zeros(())
            for name, part in exposure.items():
                self.parts[name] = part.new_zeros(self.room * rows, *part.shape[1:])
        for name, part in exposure.items():
            self.parts[name].narrow(0, number % self.room * rows, rows).copy_(part)
        self.rows.fill_(min(number + 1, self.room) * rows)

    def drawn(self, count: int) -> Exposure:
        """A quarter of them for each way of flipping, which leaves the correlation as it is."""
        chosen = (torch.rand(count) * (self.rows - 0.01)).long()

        def flipped(images: Tensor) -> Tensor:
            ways = ((), (2,), (3,), (2, 3))
            return torch.cat(list(map(torch.flip, images.tensor_split(4), ways)))

        picked = {name: part[chosen] for name, part in self.parts.items()}
        return {name: flipped(one) if one.ndim == 4 else one for name, one in picked.items()}


def _masked(noisy: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 1, side, side) planes as the network gets them, and the pixels that a few lacked."""
    some = noisy[:: round(1 / MASKED_SHARE), 0]
    d = Draws(len(some), some.shape[-1])
    kind, (y, x) = d.uniform(0, 1), d.grid()
    level = d.blurred(some, d.uniform(0.7, 4))
    darkest, mean = level.amin((1, 2), keepdim=True), level.mean((1, 2), keepdim=True)
    holes = (y < d.uniform(-20, 30)) | (x + d.chance(0.5) * d.normal() * y < d.uniform(-20, 30))
    holes = torch.where(kind < 0.85, d.smooth(1, 15) > d.uniform(0, 1.5), holes)
    holes = torch.where(kind < 0.6, level < darkest.lerp(mean, d.uniform(0.3, 1)), holes)
    holes = torch.where(kind < 0.35, d.white() > d.uniform(0, 2.2), holes)
    lowest, shown, missing = some.amin((1, 2), keepdim=True), noisy.clone(), torch.zeros_like(noisy)
    shown[:: round(1 / MASKED_SHARE), 0] = filled_without_looking(some.where(~holes, lowest), holes)
    missing[:: round(1 / MASKED_SHARE), 0] = holes
    return shown, missing


def planes(drawn: Exposure, effects: Effects) -> Batch:
    correlation = drawn["correlation"]
    planted, measurements = effects.in_planes(drawn["noisy"].shape[-1], correlation)
    noisy, clean, target = (drawn[name] + planted for name in ("noisy", "clean", "target"))
    noisy, missing = _masked(noisy)
    return Batch(noisy, clean, target, correlation, missing, measurements)


def stacks(drawn: Exposure, effects: Effects) -> Batch:
    """One plane of a part of each series, with the means of its neighbours."""
    count, _, side, _ = drawn["noisy"].shape
    d, frame = Draws(count, side), torch.arange(FRAMES)
    length = torch.where(d.chance(0.65), FRAMES, d.log_uniform(2, 20).floor())
    first = (d.uniform(0, 1) * (FRAMES - length + 1)).floor()
    place = torch.where(d.chance(0.7), d.uniform(0, 0.5) + d.uniform(0, 0.5), d.uniform(0, 1))
    centre = (first + (0.999 * place * length).floor()).long()
    distance, is_there = frame - centre, (frame >= first) & (frame < first + length)
    rings = torch.cat([(distance >= low) & (distance <= high) for low, high in RINGS], 1)
    rings = (rings & is_there).float()
    planted, measurements = effects.in_series(side, drawn["correlation"], distance, is_there)
    frames, weights = drawn["noisy"] + planted, drawn["present"].float()
    counts, sums = (
        (rings @ one.flatten(2)).view(count, -1, side, side) for one in (weights, frames * weights)
    )
    own, clean, effect = (
        one[torch.arange(count), centre.flatten(), None]
        for one in (frames, drawn["clean"], planted)
    )
    (noisy, missing), clean = _masked(own), clean + effect
    candidates = as_candidates(sums / counts.clamp(min=1) - noisy, counts)
    return Batch(noisy, clean, clean, drawn["correlation"], missing, measurements, candidates)


def colours(drawn: Exposure) -> Batch:
    count, _, side, _ = drawn["noisy"].shape
    order = torch.arange(count)[:, None], torch.rand(count, 1 + OTHER_SAMPLES).argsort(1)
    (noisy, others), clean = (
        drawn["noisy"][order].tensor_split([1], 1),
        drawn["clean"][order][:, :1],
    )
    counts = (torch.rand(count, OTHER_SAMPLES, 1, 1) > 0.06).float().expand(-1, -1, side, side)
    candidates = as_candidates(finer_than_colour(others - noisy), counts)
    missing = torch.zeros_like(noisy)
    return Batch(noisy, clean, clean, drawn["correlation"], missing, None, candidates)
