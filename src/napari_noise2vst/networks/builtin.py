"""The built-in network: an FFDNet made narrow, with two coarser branches for reach."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class _Head(nn.Conv2d):
    """A convolution whose weights sum to zero, so that the image's offset is unseen."""

    def __init__(self, planes: int, width: int) -> None:
        super().__init__(planes, width, 3)

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        # F.pad's gradient adds in no fixed order on CUDA, and fits must repeat exactly.
        padded = torch.cat([input[:, :, :1], input, input[:, :, -1:]], 2)
        padded = torch.cat([padded[..., :1], padded, padded[..., -1:]], 3)
        padded = padded.contiguous(memory_format=torch.channels_last)
        return F.conv2d(padded, weight, self.bias)


class _Block(nn.Module):
    """A residual block whose thresholds move with the noise's correlation."""

    def __init__(self, width: int, code_size: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bias = nn.Linear(code_size, width)

    def forward(self, features: Tensor, code: Tensor) -> Tensor:
        bias = self.bias(code)
        if len(bias) == 1:  # One noise for the whole batch: the convolution adds it for free.
            hidden = F.conv2d(features, self.first.weight, bias[0], padding=1)
        else:
            hidden = self.first(features) + bias[:, :, None, None]
        update: Tensor = self.second(hidden.relu_())
        return update.add_(features)


class BuiltinNetwork(nn.Module):
    """Removes noise of unit deviation from (N, 1, H, W) images, sides a multiple of 8.

    `correlation` is (N, 4) or (1, 4): the noise's correlation at lags 1 and 2 along Y,
    then along X. It takes the place of FFDNet's noise map.
    """

    def __init__(
        self,
        widths: Sequence[int] = (32, 48, 96),
        blocks_down: Sequence[int] = (1, 1, 1),
        blocks_up: Sequence[int] = (1, 1),
        code_size: int = 32,
    ) -> None:
        super().__init__()

        def stages(counts: Sequence[int]) -> nn.ModuleList:
            return nn.ModuleList(
                nn.ModuleList(_Block(width, code_size) for _ in range(count))
                for width, count in zip(widths, counts, strict=False)
            )

        steps = list(itertools.pairwise(widths))
        self.encode = nn.Sequential(
            nn.Linear(4, code_size), nn.SiLU(), nn.Linear(code_size, code_size), nn.SiLU()
        )
        self.heads = nn.ModuleList(_Head(4, width) for width in widths)
        self.blocks_down = stages(blocks_down)
        self.blocks_up = stages(blocks_up)
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2, bias=False) for a, b in steps)
        self.tail = nn.Conv2d(widths[0], 4, 3, padding=1, bias=False)

    def forward(self, image: Tensor, correlation: Tensor) -> Tensor:
        code = self.encode(4 * correlation)
        skips: list[Tensor] = []
        binned = image
        for level, head in enumerate(self.heads):
            if level:
                binned = F.avg_pool2d(binned, 2)
            features = head(F.pixel_unshuffle(binned, 2))
            if level:
                features = self.down[level - 1](skips[-1]).add_(features)
            for block in self.blocks_down[level].children():
                features = block(features, code)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            features = self.up[level](features).add_(skips[level])
            for block in self.blocks_up[level].children():
                features = block(features, code)
        return image - F.pixel_shuffle(self.tail(features), 2)
