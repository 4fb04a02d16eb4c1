"""Layers and small operations on images that the networks and the steps share."""

from functools import lru_cache, reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CODE_SIZE, CELL = 32, 4
_CAN_FUSE = (
    torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
)


def channels_last(features: Tensor) -> Tensor:
    return features.contiguous(memory_format=torch.channels_last)


def halved(images: Tensor) -> Tensor:
    """The mean of each 2 x 2 block, four times faster than torch's pooling."""
    height, width = (size // 2 * 2 for size in images.shape[-2:])
    rows = images[..., :height:2, :width] + images[..., 1:height:2, :width]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def run_sums(images: Tensor, axis: int, length: int = CELL) -> Tensor:
    """The sum of each `length` pixels along one of the last two axes; the last may be fewer."""
    is_along_rows = axis % images.ndim == images.ndim - 1
    if rest := -images.shape[axis] % length:
        images = F.pad(images, (0, rest) if is_along_rows else (0, 0, 0, rest))
    if is_along_rows:
        return reduce(torch.add, (images[..., n::length] for n in range(length)))
    sums: Tensor = images.unflatten(-2, (-1, length)).sum(-2)
    return sums


def cell_sums(images: Tensor) -> Tensor:
    """The sum of each `CELL` x `CELL` block, of which the last may be smaller."""
    return run_sums(run_sums(images, -2), -1)


def over_pixels(cells: Tensor, like: Tensor) -> Tensor:
    """(N, h, w) `cells`, interpolated to the size of the images that they came from."""
    enlarged: Tensor = F.interpolate(cells[None], scale_factor=float(CELL), mode="bilinear")[0]
    return enlarged[:, : like.shape[-2], : like.shape[-1]]


@lru_cache(maxsize=32)
def _blur(size: int, width: float, device: torch.device) -> Tensor:
    """A Gaussian as a matrix, cut off at 2.4 widths."""
    apart = (torch.arange(size)[:, None] - torch.arange(size)).abs() * (CELL / width)
    return torch.exp(-0.5 * apart**2).mul_(apart <= 2.4).to(device)


def blurred_cells(cells: Tensor, width: float) -> Tensor:
    """Sums under a Gaussian of height 1, whose `width` is in pixels."""
    down, across = (_blur(size, width, cells.device) for size in cells.shape[1:])
    return down @ cells @ across


def binomial(images: Tensor, rounds: int) -> Tensor:
    """Blurred, without a margin of `rounds` pixels."""
    for axis in (1, 2) * 2 * rounds:
        length = images.shape[axis] - 1
        images = images.narrow(axis, 0, length) + images.narrow(axis, 1, length)
    return images * 0.0625**rounds


def add_blocks(total: Tensor, places: tuple[Tensor, ...], blocks: Tensor) -> None:
    """Add square `blocks` that overlap by half to (N, H, W) `total`, at (image, row, column)."""
    step, (image, row, column) = blocks.shape[-1] // 2, places
    cells = total.view(len(total), -1, step, total.shape[2] // step, step)
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        quarter = blocks[:, down * step :, right * step :][:, :step, :step]
        cells[image, row + down, :, column + right] += quarter


def ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp_(0, 1)


def in_quarters(images: Tensor) -> Tensor:
    """A view of (..., H, W) `images` as (..., 2, 2, H / 2, W / 2)."""
    blocks: Tensor = images.unflatten(-1, (-1, 2)).unflatten(-3, (-1, 2))
    return blocks.movedim((-3, -1), (-4, -3))


class Head(nn.Conv2d):
    """A convolution whose weights sum to zero, so that the image's offset is unseen."""

    def __init__(self, planes: int, width: int) -> None:
        super().__init__(planes, width, 3)

    def forward(self, input: Tensor, deviation: Tensor | None = None) -> Tensor:
        """The features of `input`, in units of its noise's `deviation`."""
        assert self.bias is not None
        weight = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        # F.pad's gradient adds in no fixed order on CUDA, and fits must repeat exactly.
        padded = torch.cat([input[:, :, :1], input, input[:, :, -1:]], 2)
        padded = channels_last(torch.cat([padded[..., :1], padded, padded[..., -1:]], 3))
        bias = self.bias if deviation is None else None
        if torch.is_autocast_enabled("cpu") and padded.is_cpu:
            # Only differences are small enough for reduced precision. torch would take another
            # algorithm for small tiles, and its last bit changes how all later layers round.
            with torch.autocast("cpu", enabled=False):
                features = torch.mkldnn_convolution(padded, weight, bias, (0, 0), (1, 1), (1, 1), 1)
            features = features.bfloat16()
        else:
            features = F.conv2d(padded, weight, bias)
        if deviation is None:
            return features
        return features.mul_((1 / deviation).to(features.dtype)).add_(
            self.bias[:, None, None].to(features.dtype)
        )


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
        elif _CAN_FUSE and features.is_cpu and not torch.is_grad_enabled():
            return self._fused(features, bias[0])
        else:  # One noise for the whole batch: the convolution adds it for free.
            hidden = F.conv2d(features, first.weight, bias[0], 1, first.padding, first.dilation)
        update: Tensor = self.second(hidden.relu_())
        return update.add_(features)

    def _fused(self, features: Tensor, bias: Tensor) -> Tensor:
        """With the threshold and the sum inside the convolutions, as torch's compiler does."""
        first, second = (
            (one.weight.to(features.dtype), (one.padding, (1, 1), one.dilation, 1))
            for one in (self.first, self.second)
        )
        fused = torch.ops.mkldnn
        hidden = fused._convolution_pointwise(
            features, first[0], bias.to(features.dtype), *first[1], "relu", [], ""
        )
        result: Tensor = fused._convolution_pointwise_.binary(
            features, hidden, second[0], None, *second[1], "add", None, None, [], None
        )
        return result
