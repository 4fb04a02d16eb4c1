"""The layers that the built-in network and its gates are made of."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_noise2vst.networks.filters import halved, in_blocks

CODE_SIZE, DETAILS = 32, 6


@cache
def _can_fuse() -> bool:
    """The fused convolutions are private to torch, so they are tried before they are trusted."""
    if "AVX" not in torch.backends.cpu.get_cpu_capability():
        return False
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.device("cpu"):
        features = channels_last(torch.linspace(-1, 1, 256).view(1, 16, 4, 4))
        weight, bias = torch.linspace(-1, 1, 2304).sin().view(16, 16, 3, 3), torch.ones(16)
        right = features + F.conv2d(
            F.conv2d(features, weight, bias, 1, 1).relu(), weight, None, 1, 1
        )
        try:
            return _fused(features, bias, (weight, 1), (weight, 1)).allclose(right, 1e-3, 1e-2)
        except (AttributeError, RuntimeError, TypeError):
            return False


def _fused(features: Tensor, bias: Tensor, *layers: tuple[Tensor, int]) -> Tensor:
    """A block with its threshold and sum inside the convolutions, each a weight and a dilation."""
    first, second = (
        (weight.to(features.dtype), ((step, step), (1, 1), (step, step), 1))
        for weight, step in layers
    )
    hidden = torch.ops.mkldnn._convolution_pointwise(
        features, first[0], bias.to(features.dtype), *first[1], "relu", [], ""
    )
    result: Tensor = torch.ops.mkldnn._convolution_pointwise_.binary(
        features, hidden, second[0], None, *second[1], "add", None, None, [], None
    )
    return result


def channels_last(features: Tensor) -> Tensor:
    return features.contiguous(memory_format=torch.channels_last)


def haar(images: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The means of the 2 x 2 blocks of (N, 1, H, W) `images`, and `DETAILS` planes of differences.

    Those are free of any offset, and so small enough for reduced precision.
    """
    means = halved(images)
    within = (in_blocks(images[:, 0], 2).contiguous().flatten(1, 2)) - means
    return means, [within, *(means.diff(dim=n, append=means.narrow(n, -1, 1)) for n in (2, 3))]


def as_features(parts: Sequence[Tensor]) -> Tensor:
    """Side by side, in the layout and the precision in which convolutions will take them."""
    kind = parts[0].device.type
    is_reduced = kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)
    dtype = torch.bfloat16 if is_reduced else torch.float32
    (count, _, height, width), first = parts[0].shape, 0
    # A spare row: planes that lie a power of two apart would share the same lines of the cache.
    shape = count, sum(part.shape[1] for part in parts), height + 1, width
    together = parts[0].new_empty(shape, dtype=dtype)[:, :, :height]
    for part in parts:
        together[:, first : (first := first + part.shape[1])] = part
    return channels_last(together)


class Entry(nn.Conv2d):
    """A convolution whose last inputs may be left out, and then count as 0."""

    def __init__(self, inputs: int, width: int, side: int = 3) -> None:
        super().__init__(inputs, width, side, padding=side // 2)

    def forward(self, *parts: Tensor) -> Tensor:
        features = as_features(parts)
        weight = self.weight[:, : features.shape[1]]
        return F.conv2d(features, weight, self.bias, padding=self.padding)


class Block(nn.Module):
    """A residual block whose thresholds move with the noise's correlation."""

    def __init__(self, width: int, dilations: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Conv2d(width, width, 3, padding=step, dilation=step, bias=False)
            for step in dilations
        )
        self.bias = nn.Linear(CODE_SIZE, width)

    def forward(self, features: Tensor, code: Tensor) -> Tensor:
        """`features` are overwritten, unless gradients are being recorded."""
        bias, first = self.bias(code), self.first
        if len(bias) > 1:
            hidden = first(features) + bias[:, :, None, None]
        elif features.is_cpu and not torch.is_grad_enabled() and _can_fuse():
            layers = ((one.weight, one.dilation[0]) for one in (first, self.second))
            return _fused(features, bias[0], *layers)
        else:  # One noise for the whole batch: the convolution adds it for free.
            hidden = F.conv2d(features, first.weight, bias[0], 1, first.padding, first.dilation)
        update: Tensor = self.second(hidden.relu_())
        return update.add_(features)
