"""The published DRUNet (Zhang et al., 2021), named as its weights are."""

import torch
from torch import Tensor, nn


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.res = nn.Sequential(
            _convolution(width, width), nn.ReLU(inplace=True), _convolution(width, width)
        )

    def forward(self, features: Tensor) -> Tensor:
        update: Tensor = self.res(features)
        return features + update


def _blocks(width: int) -> list[nn.Module]:
    return [_Block(width) for _ in range(4)]


def _down(width: int) -> nn.Sequential:
    return nn.Sequential(*_blocks(width), nn.Conv2d(width, 2 * width, 2, stride=2, bias=False))


def _up(width: int) -> nn.Sequential:
    widen = nn.ConvTranspose2d(2 * width, width, 2, stride=2, bias=False)
    return nn.Sequential(widen, *_blocks(width))


class DRUNet(nn.Module):
    """Denoises (N, samples, H, W) images in 0-1 with sides a multiple of 8."""

    def __init__(self, samples: int = 1) -> None:
        super().__init__()
        self.m_head = _convolution(samples + 1, 64)
        self.m_down1, self.m_down2, self.m_down3 = _down(64), _down(128), _down(256)
        self.m_body = nn.Sequential(*_blocks(512))
        self.m_up3, self.m_up2, self.m_up1 = _up(256), _up(128), _up(64)
        self.m_tail = _convolution(64, samples)

    def forward(self, image: Tensor, sigma: Tensor) -> Tensor:
        full = self.m_head(torch.cat([image, sigma.expand_as(image[:, :1])], 1))
        half = self.m_down1(full)
        quarter = self.m_down2(half)
        eighth = self.m_down3(quarter)
        features = self.m_up3(self.m_body(eighth) + eighth)
        features = self.m_up2(features + quarter)
        features = self.m_up1(features + half)
        result: Tensor = self.m_tail(features + full)
        return result


class ColourDRUNet(DRUNet):
    def __init__(self) -> None:
        super().__init__(samples=3)
