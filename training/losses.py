"""What the built-in network is scored on."""

from dataclasses import replace

import torch
from torch import Tensor

from batches import Batch
from napari_noise2vst.networks.builtin import BuiltinNetwork

# Errors below these shares of the noise's variance are hardly worth another decibel.
PLANE_FLOOR, SERIES_FLOOR = 0.006, 0.003
# An error in what is measured of an effect counts this much more.
PLANE_MEASUREMENTS, SERIES_MEASUREMENTS = 8.0, 20.0
UNCERTAINTY_WEIGHT = 0.1
TWO_AXES_SHARE = 0.12  # With neighbours along two, the network gets no features of a gate.
_STEEP = 4.0  # Deviations from pixel to pixel. A steeper scene's gradient would drown the others.


def _outputs(network: BuiltinNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
    code, evidence = network.encode(batch.correlation), None
    if batch.candidates is not None:
        gate = network.gate_for(batch.candidates[1].shape[1])
        evidence = gate(batch.noisy, *batch.candidates, code)
        if evidence.features is not None:
            has_one_axis = torch.rand(len(code), 1, 1, 1) > TWO_AXES_SHARE
            evidence = replace(evidence, features=evidence.features * has_one_axis)
    return network(batch.noisy, code, evidence, batch.missing)


def losses(network: BuiltinNetwork, batch: Batch, bfloat16: bool) -> Tensor:
    """The one to descend; then that of the pixels alone, and the measurements' squared error."""
    with torch.autocast(batch.noisy.device.type, torch.bfloat16, bfloat16, cache_enabled=False):
        result, log_error = _outputs(network, batch)
    present, is_alone = 1 - batch.missing, batch.candidates is None
    pixels = present.sum((1, 2, 3)).clamp(min=1)
    error = (result - batch.clean) * present
    squared = ((result - batch.target) * present).square().sum((1, 2, 3))
    squared = squared + pixels * (PLANE_FLOOR if is_alone else SERIES_FLOOR)
    measured = torch.zeros_like(squared)
    if batch.measurements is not None:
        both = torch.cat([error, (batch.noisy - batch.clean) * present], 1).flatten(2)
        shown, raw = (batch.measurements.weights.flatten(2) @ both.mT).unbind(2)
        measured = (shown - raw * batch.measurements.follows_raw).square().sum(1)
    weight = PLANE_MEASUREMENTS if is_alone else SERIES_MEASUREMENTS
    surprise = (error.detach().square() + 1e-5).log() - log_error
    # Gaussian likelihood, made gentler beyond five deviations.
    misfit = surprise.clamp(max=3.2).exp() * (1 + (surprise - 3.2).clamp(min=0))
    misfit = ((misfit + log_error) * present).mean((1, 2, 3))
    # The logarithm makes a decibel count the same on smooth and on detailed scenes.
    each = (squared + weight * measured).log() + UNCERTAINTY_WEIGHT * misfit
    share = (1 + batch.clean.diff().square().mean((1, 2, 3)) / _STEEP**2).rsqrt()
    return torch.stack([each * share, (squared / pixels).log(), measured]).mean(1)
