"""The published FFDNet (Zhang, Zuo and Zhang, 2018), named as its weights are."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class FFDNet(nn.Module):
    """Denoises (N, samples, H, W) images in 0-1 with even sides."""

    def __init__(self, samples: int = 1, width: int = 64, depth: int = 15) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs in [4 * samples + 1] + [width] * (depth - 2):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)]
        self.model = nn.Sequential(*layers, nn.Conv2d(width, 4 * samples, 3, padding=1))

    def forward(self, image: Tensor, sigma: Tensor) -> Tensor:
        quarters = F.pixel_unshuffle(image, 2)
        noise_map = sigma.expand_as(quarters[:, :1])
        return F.pixel_shuffle(self.model(torch.cat([quarters, noise_map], 1)), 2)


class ColourFFDNet(FFDNet):
    def __init__(self) -> None:
        super().__init__(samples=3, width=96, depth=12)
