"""The default recipe: a closed-form start, a few blind-spot steps, a measured inverse."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.devices import repeatable
from napari_noise2vst.noise import awkward
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.sample import Sample, prepare
from napari_noise2vst.vst import crops, inverse
from napari_noise2vst.vst.blindspot import BlindSpots, blind_spot_loss
from napari_noise2vst.vst.spline import from_rises, interpolate
from napari_noise2vst.vst.start import closed_form
from napari_noise2vst.vst.transform import FitStep, Transform

STEPS = 16
_CROP, _BATCH = 48, 10
_BENDS = 5
_RATE = 0.025
_FAINT_GRADIENT = 0.01
_BRIGHTEST_SCORED = 1.5  # Of the ordinary range: one bead's error would outweigh all the rest.
_STEPS_PER_GPU_REPORT = 8  # A report waits for the device.


class _Refinement:
    """The start's slopes times a smooth factor, learned through the blind-spot loss."""

    def __init__(self, sample: Sample, start: Transform, denoiser: Denoiser, seed: int) -> None:
        self.start, self.denoiser = start, denoiser
        knots = torch.from_numpy((start.knots - sample.origin) / sample.unit).float()
        self.knots = knots.to(denoiser.device)
        self.log_rises = self._tensor(np.log(np.diff(start.values)))
        self.ends = self._tensor((np.array(start.span) - sample.origin) / sample.unit)
        position = start.values[1:] / start.forward(sample.origin + sample.unit)
        bends = inverse.hats(position, np.linspace(0, 1, _BENDS))
        self.basis = self._tensor(np.column_stack([np.ones_like(position), bends]))
        self.coefficients = torch.zeros(1 + _BENDS, device=denoiser.device, requires_grad=True)
        self.momentum, self.power = torch.zeros(2, 1 + _BENDS, device=denoiser.device)

        values = torch.from_numpy(start.values).float()
        stabilised = interpolate(sample.patches, knots, values)
        spikes = awkward.spikes(stabilised, torch.zeros(()), ~sample.present)
        self.patches = patches = awkward.filled(sample.patches, spikes).to(denoiser.device)
        self.usable = (sample.present & ~sample.saturated & ~spikes).to(denoiser.device)

        # Correlated noise has tails that pass any blind spot, and the loss rewards keeping them.
        shared = max(0, start.correlation.y[0], start.correlation.x[0])
        self.rate = _RATE * (1 - shared) ** 3 / (1 + min(shared / 0.04, 1.5))
        radius = start.correlation.reach
        self.spots = BlindSpots((3 + 3 * radius[0], 3 + 3 * radius[1]), radius)
        self.shape = (min(_CROP, patches.shape[1]), min(_CROP, patches.shape[2]))
        random = np.random.default_rng(seed)
        self.corners = self._draw_corners(sample, random)
        self.offsets = random.integers(np.minimum(self.spots.period, self.shape), size=(STEPS, 2))

    def _tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.denoiser.device)

    def _draw_corners(self, sample: Sample, random: np.random.Generator) -> Tensor:
        # Structure, not background, is where a wrong transform costs.
        stride = 8
        light = sample.patches.clamp(0, 1) * (sample.present & ~sample.saturated)
        brightness = F.avg_pool2d(light, self.shape, stride).double().numpy()
        chance = np.cumsum(brightness - 0.8 * brightness.min() + 1e-9)
        chosen = np.searchsorted(chance, random.random((STEPS, _BATCH)) * chance[-1])
        corners = np.stack(np.unravel_index(chosen, brightness.shape), -1) * [1, stride, stride]
        return torch.from_numpy(corners).to(self.denoiser.device)

    def _values(self) -> Tensor:
        log_rises = self.log_rises + (self.basis * self.coefficients).sum(1)
        values = from_rises(log_rises.new_zeros(()), log_rises)
        return values - interpolate(self.ends[:1], self.knots, values)

    def _denoise(self, noisy: Tensor, values: Tensor) -> Tensor:
        span = interpolate(self.ends, self.knots, values)
        return self.denoiser(noisy, self.start.correlation, span)

    def step(self, index: int) -> Tensor:
        """Take one step without waiting for the device, and return its loss."""
        offset = tuple(self.offsets[index].tolist())
        raw = crops.cut(self.patches, self.corners[index], self.shape)
        usable = self.spots.scored(crops.cut(self.usable, self.corners[index], self.shape), offset)
        with torch.enable_grad(), repeatable(self.denoiser.device):
            values = self._values()
            hidden = self.spots.hide(interpolate(raw, self.knots, values), offset)
            denoised = self.spots.scored(self._denoise(hidden, values), offset)
            raw = self.spots.scored(raw, offset)
            usable = usable & (raw < _BRIGHTEST_SCORED)
            predicted = interpolate(denoised, values, self.knots)
            predicted = predicted + inverse.affine_correction(denoised, raw - predicted, usable)
            loss = blind_spot_loss(predicted, raw, usable)
            (gradient,) = torch.autograd.grad((loss + 1e-20).log(), self.coefficients)
        with torch.no_grad():
            # Adam with a floor under the gradient's size: where the loss hardly cares, the
            # closed form stands. torch.optim would add a second of imports.
            self.momentum.lerp_(gradient.nan_to_num_(0, 0, 0), 0.4)
            self.power.lerp_(gradient.square(), 1 / (index + 1))
            rate = self.rate * min(1.0, 2 * (1 - index / STEPS))
            self.coefficients -= rate * self.momentum / (self.power.sqrt() + _FAINT_GRADIENT)
        return loss.detach()

    @torch.no_grad()
    def transform(self) -> Transform:
        change = (self.basis * self.coefficients).sum(1).cpu().double().numpy()
        # As `_values`, but in float64, where a tiny rise after large ones is not rounded away.
        values = np.r_[0, np.cumsum(np.diff(self.start.values) * np.exp(change))]
        values -= np.interp(self.start.span[0], self.start.knots, values)
        return replace(self.start, values=values)

    @torch.no_grad()
    def bias(self, values: Floats) -> Floats:
        on_device = self._tensor(values)
        with repeatable(self.denoiser.device):
            denoised = self._denoise(interpolate(self.patches, self.knots, on_device), on_device)
        tensors = (self.patches, denoised, self.usable, self.knots, on_device)
        return inverse.measure_bias(*(tensor.cpu() for tensor in tensors))


def fit_fast(
    patches: NDArray[Any], denoiser: Denoiser, seed: int
) -> Generator[FitStep, None, Transform]:
    """Learn the transform of the channel that (N, H, W) `patches` were cut from."""
    sample = prepare(patches)
    if sample is None:
        finite = patches[np.isfinite(patches)]
        return Transform.unchanged(float(finite.min()), float(finite.max()))
    start = closed_form(sample)
    if start.noiseless:
        return start
    yield FitStep(start, (), STEPS)
    refinement = _Refinement(sample, start, denoiser, seed)
    interval = 1 if denoiser.device.type == "cpu" else _STEPS_PER_GPU_REPORT
    losses = []
    for index in range(STEPS):
        losses.append(refinement.step(index))
        if len(losses) % interval == 0:
            history = tuple(loss * sample.unit**2 for loss in torch.stack(losses).tolist())
            yield FitStep(refinement.transform(), history, STEPS)
    transform = refinement.transform()
    return replace(transform, bias=refinement.bias(transform.values) * sample.unit)
