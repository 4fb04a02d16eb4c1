"""The published recipe (Herbreteau and Unser, 2025)."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.vst.blindspot import BlindSpots, blind_spot_loss, cut_crops
from napari_noise2vst.vst.spline import from_rises, interpolate
from napari_noise2vst.vst.transform import KNOTS, FitStep, Transform

STEPS = 2000
_CROP, _BATCH = 64, 4
_RATE = 0.01
_SIGMA = 25 / 255
_SPOTS = BlindSpots(period=(4, 4))
_STEPS_PER_REPORT = 5


class _Model(torch.nn.Module):
    """The 130 parameters: a first value, 127 log rises, and the inverse's alpha and beta."""

    def __init__(self) -> None:
        super().__init__()
        self.first = torch.nn.Parameter(torch.zeros(()))
        self.log_rises = torch.nn.Parameter(torch.full((KNOTS - 1,), -np.log(KNOTS - 1)))
        self.alpha = torch.nn.Parameter(torch.zeros(()))
        self.beta = torch.nn.Parameter(torch.zeros(()))

    def curves(self) -> tuple[Tensor, Tensor]:
        """At each knot, the transform in noise deviations and the inverse's correction."""
        values = from_rises(self.first, self.log_rises)
        return values / _SIGMA, self.alpha * values + self.beta

    @torch.no_grad()
    def transform(self, low: float, high: float) -> Transform:
        bias = self.curves()[1].cpu().double().numpy() * (high - low)
        # Summed again in float64, where even a flattened segment still rises.
        rises = self.log_rises.cpu().double().exp().numpy()
        values = (self.first.item() + np.r_[0, np.cumsum(rises)]) / _SIGMA
        identity = np.linspace(0, 1 / _SIGMA, KNOTS)
        return Transform(
            np.linspace(low, high, KNOTS), values, bias, identity, (low, high), recipe="paper"
        )


def _turned(batch: Tensor, turns: int, flip: int) -> Tensor:
    return (batch.flip(2) if flip else batch).rot90(turns, (1, 2))


def fit_paper(
    planes: NDArray[Any], extent: tuple[float, float], denoiser: Denoiser, seed: int
) -> Generator[FitStep, None, Transform]:
    """Learn one spline for (N, samples, H, W) `planes`, whose values lie within `extent`."""
    low, high = extent
    if low == high:
        return Transform.unchanged(low, high)
    device = denoiser.device
    images = torch.from_numpy((np.asarray(planes, np.float64) - low) / (high - low)).float()
    count, samples, height, width = images.shape
    images = images.flatten(0, 1)
    present = images.isfinite()
    images = bad_pixels.filled(images.masked_fill(~present, 0), ~present).to(device)
    present = present.to(device)

    shape = (min(_CROP, height), min(_CROP, width))
    random = np.random.default_rng(seed)
    limits = (count, height - shape[0] + 1, width - shape[1] + 1)
    places = random.integers(limits, size=(STEPS, _BATCH, 1, 3)) * [samples, 1, 1]
    corners = torch.from_numpy(places + np.outer(range(samples), [1, 0, 0])).to(device)
    choices = random.integers((4, 2, 4, 4), size=(STEPS, 4)).tolist()
    hidden_samples = random.integers(samples, size=STEPS).tolist()

    knots = torch.linspace(0, 1, KNOTS, device=device)
    model = _Model().to(device)
    optimiser = torch.optim.Adam(model.parameters(), _RATE)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [STEPS // 3, 2 * STEPS // 3], 0.1)
    losses = torch.zeros(STEPS, device=device)
    for index, (turns, flip, *offset) in enumerate(choices):
        # Pixels are hidden in one sample. A grey network is not shown the others.
        sample, together = hidden_samples[index], denoiser.row.samples
        shown = corners[index].flatten(0, 1) if together > 1 else corners[index, :, sample]
        own = slice(sample % together, None, together)
        raw = _turned(cut_crops(images, shown, shape), turns, flip)
        usable = _turned(cut_crops(present, shown[own], shape), turns, flip)
        with torch.enable_grad():
            values, bias = model.curves()
            noisy = interpolate(raw, knots, values)
            noisy[own] = _SPOTS.hide(noisy[own].clone(), offset)
            denoised = denoiser(noisy, Correlation(), values[:: KNOTS - 1])[own]
            predicted = interpolate(_SPOTS.scored(denoised, offset), values, knots + bias)
            loss = blind_spot_loss(
                predicted - _SPOTS.scored(raw[own], offset), _SPOTS.scored(usable, offset)
            )
            optimiser.zero_grad()
            loss.backward()
        optimiser.step()
        schedule.step()
        losses[index] = loss.detach()
        if (index + 1) % _STEPS_PER_REPORT == 0:
            history = losses[: index + 1].cpu().double() * (high - low) ** 2
            yield FitStep(model.transform(low, high), tuple(history.tolist()), STEPS)
    return model.transform(low, high)
