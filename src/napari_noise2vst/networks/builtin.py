"""The built-in network: an FFDNet made narrow, with two coarser branches for reach."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_noise2vst.networks.gate import FEATURES, MEANS, OTHER_SAMPLES, RINGS, Evidence, Gate
from napari_noise2vst.networks.layers import (
    CODE_SIZE,
    Block,
    Head,
    channels_last,
    from_quarters,
    halved,
)

_WIDTHS = (32, 48, 96)
_LARGEST_HINT = 10.0  # In noise deviations.


def _fuse(image: Tensor, evidence: Evidence) -> tuple[Tensor, Tensor, Tensor]:
    """The weighted mean of a plane and its neighbours, its noise's deviation, and the hints."""
    mean, trusting, wary = (evidence.differences / (1 + evidence.weights)).unbind(1)
    weight = evidence.weights[:, 0]
    independent = (1 + evidence.variance) / (1 + weight).square()
    deviation = (independent + (1 - independent) * evidence.shared / (weight + 1e-3)).sqrt()
    hints = torch.cat([mean, (trusting - mean) / deviation, wary - mean, deviation.log()], 1)
    hints = channels_last(hints.clamp_(-_LARGEST_HINT, _LARGEST_HINT))
    return image + from_quarters(mean), deviation, hints


class BuiltinNetwork(nn.Module):
    """Removes noise of unit deviation from (N, 1, H, W) images, sides a multiple of 8."""

    def __init__(self) -> None:
        super().__init__()
        steps = list(itertools.pairwise(_WIDTHS))
        self.encoder = nn.Sequential(
            nn.Linear(4, CODE_SIZE), nn.SiLU(), nn.Linear(CODE_SIZE, CODE_SIZE), nn.SiLU()
        )
        self.gate = Gate(len(RINGS))
        self.hints = nn.Conv2d(4 * MEANS + 1, _WIDTHS[0], 3, padding=1, bias=False)
        self.changes = nn.Conv2d(FEATURES, _WIDTHS[1], 1)
        self.holes = nn.Conv2d(4, _WIDTHS[0], 3, padding=1, bias=False)
        self.heads = nn.ModuleList(Head(width) for width in _WIDTHS)
        self.blocks_down = nn.ModuleList(Block(width) for width in _WIDTHS)
        self.blocks_up = nn.ModuleList(Block(width) for width in _WIDTHS[:-1])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2, bias=False) for a, b in steps)
        self.tail = nn.Conv2d(_WIDTHS[0], 8, 3, padding=1)
        self.colour_gate = Gate(OTHER_SAMPLES)

    def gate_for(self, candidates: int) -> Gate:
        return self.colour_gate if candidates == OTHER_SAMPLES else self.gate

    def encode(self, correlation: Tensor) -> Tensor:
        """What takes the place of FFDNet's noise map.

        `correlation` is (N, 4) or (1, 4): the noise's at lags 1 and 2 along Y, then along X.
        """
        code: Tensor = self.encoder(4 * correlation)
        return code

    def forward(
        self,
        image: Tensor,
        code: Tensor,
        evidence: Evidence | None = None,
        missing: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The denoised images, and the logarithm of each pixel's expected squared error.

        `missing` is 1 where a pixel holds no measurement, and was filled in from those around it.
        """
        deviation = hints = None
        if evidence is not None:
            image, deviation, hints = _fuse(image, evidence)
        features = self.heads[0](image, deviation)
        if hints is not None:
            features = self.hints(hints).add_(features)
        if missing is not None:
            features = self.holes(channels_last(F.pixel_unshuffle(missing, 2))).add_(features)
        skips = [self.blocks_down[0](features, code)]
        binned, binned_deviation = image, deviation
        for level, down in enumerate(self.down, 1):
            binned = halved(binned)
            if binned_deviation is not None:
                binned_deviation = halved(binned_deviation)
            features = self.heads[level](binned, binned_deviation)
            if level == 1 and evidence is not None and evidence.features is not None:
                features = self.changes(evidence.features).add_(features)
            skips.append(self.blocks_down[level](down(skips[-1]).add_(features), code))
        features = skips.pop()
        for level in reversed(range(len(self.up))):
            features = self.blocks_up[level](self.up[level](features).add_(skips[level]), code)
        noise, log_error = self.tail(features).split(4, 1)
        if deviation is not None:
            noise, log_error = (
                noise.contiguous() * deviation,
                log_error.contiguous() + 2 * deviation.log(),
            )
        return image - from_quarters(noise), from_quarters(log_error)
