"""The built-in network: an FFDNet made narrow, with two coarser branches for reach."""

import itertools

import torch
from torch import Tensor, nn

from napari_noise2vst.networks.filters import CELL, from_blocks, halved, in_blocks, repeated
from napari_noise2vst.networks.gate import FEATURES, MEANS, OTHER_SAMPLES, RINGS, Evidence, Gate
from napari_noise2vst.networks.layers import CODE_SIZE, DETAILS, Block, Entry, as_features, haar

_WIDTHS = (32, 48, 96)
_LARGEST_HINT = 10.0  # In noise deviations.


def _fuse(image: Tensor, evidence: Evidence) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """The weighted mean of a plane and its neighbours, and its noise's deviation in each cell.

    Then the hints: how far that mean is from the plane, and what is known of each cell.
    """
    mean, trusting, wary = (evidence.differences / (1 + evidence.weights)).unbind(1)
    weight = evidence.weights[:, 0]
    independent = (1 + evidence.variance) / (1 + weight).square()
    deviation = (independent + (1 - independent) * evidence.shared / (weight + 1e-3)).sqrt()
    change, limits = from_blocks(mean), (-_LARGEST_HINT, _LARGEST_HINT)
    of_cells = [
        ((trusting - mean) / deviation).clamp_(*limits),
        (wary - mean).clamp_(*limits),
        evidence.weights[:, 1:, 0].log1p(),
        *([] if evidence.features is None else [evidence.features]),
    ]
    return image + change, deviation, _quarters(change).clamp(*limits), of_cells


def _quarters(images: Tensor) -> Tensor:
    return in_blocks(images[:, 0], 2).flatten(1, 2)


class BuiltinNetwork(nn.Module):
    """Removes noise of unit deviation from (N, 1, H, W) images, sides a multiple of 8."""

    def __init__(self) -> None:
        super().__init__()
        steps = list(itertools.pairwise(_WIDTHS))
        self.encoder = nn.Sequential(
            nn.Linear(4, CODE_SIZE), nn.SiLU(), nn.Linear(CODE_SIZE, CODE_SIZE), nn.SiLU()
        )
        self.gate = Gate(len(RINGS))
        self.hints = Entry((MEANS - 1) * (CELL**2 + 1) + FEATURES, _WIDTHS[1], 1)
        self.holes = nn.Conv2d(4, _WIDTHS[0], 3, padding=1, bias=False)
        self.heads = nn.ModuleList(map(Entry, (DETAILS + 5, DETAILS + 1, DETAILS + 1), _WIDTHS))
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
        if evidence is not None:
            image, deviation, change, hints = _fuse(image, evidence)
            deviations = repeated(deviation, 2), deviation, halved(deviation)
        binned, skips = image, list[Tensor]()
        for level, head in enumerate(self.heads):
            binned, parts = haar(binned)
            if evidence is not None:
                parts = [part / deviations[level] for part in parts]
                parts += [deviations[level].log(), *([] if level else [change])]
            features = head(*parts)
            if level:
                features += self.down[level - 1](skips[-1])
            elif missing is not None:
                features += self.holes(as_features([_quarters(missing)]))
            if level == 1 and evidence is not None:
                features += self.hints(*hints)
            skips.append(self.blocks_down[level](features, code))
        features = skips.pop()
        for level in reversed(range(len(self.up))):
            features = self.blocks_up[level](self.up[level](features).add_(skips[level]), code)
        outputs = self.tail(features).to(torch.float32, memory_format=torch.contiguous_format)
        noise, log_error = outputs.split(4, 1)
        if evidence is not None:
            noise, log_error = noise * deviations[0], log_error.add(deviations[0].log(), alpha=2)
        return image - from_blocks(noise, 2), from_blocks(log_error, 2)
