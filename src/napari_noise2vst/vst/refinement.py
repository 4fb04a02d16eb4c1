"""The start's slopes times a smooth factor, learned and scored through the blind spot."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.noise.estimate import Estimate
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.vst import inverse
from napari_noise2vst.vst.blindspot import BlindSpots, blind_spot_loss, cut_crops
from napari_noise2vst.vst.spline import from_rises, interpolate, interpolate_with_slope
from napari_noise2vst.vst.start import closed_form
from napari_noise2vst.vst.transform import Transform

_SPOTS = BlindSpots((3, 3))
_CROP, _BATCH, _STRIDE = 48, 10, 8
_SCORED = 2**17  # Of more pixels, every other patch is scored.
_BENDS = 9
_RATE, _MOMENTUM = 0.06, 0.6
_FAINT_GRADIENT = 0.01  # Where the loss cares less than this, the closed form stands.
_BRIGHTEST_SCORED = 1.5  # Of the ordinary range: one bead's error would outweigh all the rest.
# In noise variances. Above it a hidden pixel's error is detail that cannot be guessed from its
# neighbours, and the steps would answer with a blur.
_MOSTLY_NOISE = 1.8
# Of the log slope. Structure only adds to a variance, so it is seldom low, except beside a knee.
_LEAST_CHANGE, _LEAST_CHANGE_IF_BENT = -0.05, -0.2


@dataclass(frozen=True)
class Score:
    """How well a transform predicts the same hidden pixels of the same patches."""

    transform: Transform
    denoised: Tensor
    errors: Tensor  # Squared, at each hidden pixel.
    loss: float  # Their mean, in the image's units squared.
    tells_of_the_noise: bool


class Refinement:
    def __init__(self, estimate: Estimate, denoiser: Denoiser, seed: int) -> None:
        patches, (start, spikes) = estimate.patches, closed_form(estimate)
        self.patches, self.start, self.denoiser = patches, start, denoiser
        knots = torch.from_numpy((start.knots - patches.origin) / patches.unit).float()
        self.knots = knots.to(denoiser.device)
        self.log_rises = self._tensor(np.log(np.diff(start.values)))
        self.ends = self._tensor((np.array(start.span) - patches.origin) / patches.unit)
        position = start.values[1:] / start.forward(patches.origin + patches.unit)
        bends = inverse.hats(position, np.linspace(0, 1, _BENDS))
        self.basis = self._tensor(np.column_stack([np.ones_like(position), bends]))
        self.coefficients = torch.zeros(1 + _BENDS, device=denoiser.device, requires_grad=True)
        self.momentum, self.power = torch.zeros(2, 1 + _BENDS, device=denoiser.device)
        self.rate, self.steps, self.random = _RATE, 0, np.random.default_rng(seed)
        self.shape = (min(_CROP, patches.pixels.shape[1]), min(_CROP, patches.pixels.shape[2]))

        self.pixels = bad_pixels.filled(patches.pixels, spikes).to(denoiser.device)
        self.targets = self.pixels
        self.usable = (patches.present & ~patches.saturated & ~spikes).to(denoiser.device)
        self.least_change = _LEAST_CHANGE_IF_BENT if estimate.is_bent else _LEAST_CHANGE
        self.scored_offset = self._offset()
        self.scored = slice(
            None, None, 1 + (self.pixels.numel() > _SCORED and len(self.pixels) > 7)
        )

    def _tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.denoiser.device)

    def _offset(self) -> tuple[int, int]:
        row, column = self.random.integers(np.minimum(_SPOTS.period, self.shape)).tolist()
        return row, column

    @cached_property
    def _chances(self) -> tuple[Floats, tuple[int, ...]]:
        """Of each crop, summed up. Structure, not background, is where a wrong transform costs."""
        light = self.patches.pixels.clamp(0, 1)
        light = (1 - light if self.start.inverted else light) * (
            self.patches.present & ~self.patches.saturated
        )
        brightness = F.avg_pool2d(light, self.shape, _STRIDE).double().numpy()
        return np.cumsum(brightness - 0.8 * brightness.min() + 1e-9), brightness.shape

    def _change(self) -> Tensor:
        return (self.basis * self.coefficients).sum(1).clamp(min=self.least_change)

    def _values(self) -> Tensor:
        values = from_rises(self.log_rises.new_zeros(()), self.log_rises + self._change())
        return values - interpolate(self.ends[:1], self.knots, values)

    def _denoise(self, noisy: Tensor, values: Tensor) -> Tensor:
        span = interpolate(self.ends, self.knots, values)
        if self.start.inverted:
            return -self.denoiser(-noisy, self.start.correlation, -span.flip(0))
        return self.denoiser(noisy, self.start.correlation, span)

    def _predict(
        self, raw: Tensor, targets: Tensor, usable: Tensor, offset: tuple[int, int]
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """All pixels denoised; and the hidden ones' errors, noise deviations and usability."""
        values = self._values()
        hidden = _SPOTS.hide(interpolate(raw, self.knots, values), offset)
        denoised = self._denoise(hidden, values)
        guess, raw, usable = (_SPOTS.scored(part, offset) for part in (denoised, targets, usable))
        usable = usable & (raw < _BRIGHTEST_SCORED)
        predicted, deviation = interpolate_with_slope(guess, values, self.knots)
        predicted = predicted + inverse.affine_correction(guess, raw - predicted, usable)
        return denoised, predicted - raw, deviation, usable

    def step(self) -> None:
        """One step on fresh crops, without waiting for the device."""
        chances, places = self._chances
        chosen = np.searchsorted(chances, self.random.random(_BATCH) * chances[-1])
        corners = np.stack(np.unravel_index(chosen, places), -1) * [1, _STRIDE, _STRIDE]
        on_device = torch.from_numpy(corners).to(self.denoiser.device)
        raw, targets, usable = (
            cut_crops(part, on_device, self.shape)
            for part in (self.pixels, self.targets, self.usable)
        )
        # One thread, so that the sums do not depend on how busy the computer is.
        with torch.enable_grad(), free_cores(most=1):
            _, errors, _, usable = self._predict(raw, targets, usable, self._offset())
            loss = blind_spot_loss(errors, usable)
            (gradient,) = torch.autograd.grad((loss + 1e-20).log(), self.coefficients)
        self.steps += 1
        with torch.no_grad():
            # Adam, with a floor under the gradient's size. torch.optim takes a second to import.
            self.momentum.lerp_(gradient.nan_to_num_(0, 0, 0), 1 - _MOMENTUM)
            self.power.lerp_(gradient.square(), max(1 / self.steps, 0.15))
            self.coefficients -= self.rate * self.momentum / (self.power.sqrt() + _FAINT_GRADIENT)

    @torch.no_grad()
    def seal(self) -> None:
        """Take from each pixel the noise that its neighbours share, which passes the blind spot."""
        values, lags = self._values(), self.start.correlation
        denoised = self._denoise(interpolate(self.pixels, self.knots, values), values)
        noise = F.pad(self.pixels - interpolate(denoised, values, self.knots), (1, 1, 1, 1))
        along_y, along_x = (
            noise[:, 2:, 1:-1] + noise[:, :-2, 1:-1],
            noise[:, 1:-1, 2:] + noise[:, 1:-1, :-2],
        )
        self.targets = self.pixels - lags.y[0] * along_y - lags.x[0] * along_x

    def turn_over(self) -> None:
        self.start = replace(self.start, inverted=not self.start.inverted)

    def slow_down(self) -> None:
        self.rate /= 2

    @torch.no_grad()
    def score(self) -> Score:
        denoised, errors, deviation, usable = self._predict(
            self.pixels[self.scored],
            self.targets[self.scored],
            self.usable[self.scored],
            self.scored_offset,
        )
        squared = errors[usable].square().cpu()
        # As `_values`, but in float64, where a tiny rise after large ones is not rounded away.
        rises = np.diff(self.start.values) * np.exp(self._change().cpu().double().numpy())
        values = np.r_[0, np.cumsum(rises)]
        values -= np.interp(self.start.span[0], self.start.knots, values)
        return Score(
            replace(self.start, values=values),
            denoised,
            squared,
            float(squared.mean().nan_to_num()) * self.patches.unit**2,
            bool(squared.sum() < _MOSTLY_NOISE * deviation[usable].square().sum().cpu()),
        )

    @torch.no_grad()
    def bias(self, score: Score) -> Floats:
        """The inverse's correction, from the pass that gave the score unless hiding spoiled it."""
        values, denoised = self._tensor(score.transform.values), score.denoised
        pixels = self.pixels[self.scored]
        if not score.tells_of_the_noise:
            denoised = self._denoise(interpolate(pixels, self.knots, values), values)
        tensors = (pixels, denoised, self.usable[self.scored], self.knots, values)
        return inverse.measure_bias(*(tensor.cpu() for tensor in tensors)) * self.patches.unit
