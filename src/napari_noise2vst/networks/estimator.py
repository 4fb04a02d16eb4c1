"""The network that reads noise: how much of each block's variance it is, and its correlation.

Everything that it sees is free of the image's scale and offset. A block is first judged by itself,
then beside the blocks of like brightness and the darkest ones: noise grows with the light and has
one spectrum throughout, while texture grows with the light's square and spares the background.
"""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_noise2vst.networks.filters import power_of

BLOCK, STRIDE = 16, 8
LEAST_SHARE = 1e-5  # Of a block's fine detail, that noise can be told to be.
_WIDTH, _BINS = 64, 8
_BANDS = 40
_AROUND = ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0))
_FLOOR = 0.003  # Of the typical fine detail: a blank block has no scale of its own.


@cache
def _tables() -> tuple[Tensor, Tensor, Tensor]:
    """The window, and the weights that sum a power spectrum into bands and into fine detail."""
    with torch.inference_mode(False):
        taper = torch.hann_window(2 * BLOCK + 1, periodic=False, device="cpu")[1::2]
        window = torch.outer(taper, taper)
        fy, fx = torch.fft.fftfreq(BLOCK, device="cpu"), torch.fft.rfftfreq(BLOCK, device="cpu")
        apart = (((f - f[::2, None] + 0.5) % 1 - 0.5).abs() * BLOCK for f in (fy, fx))
        bands = torch.kron(*((1 - far / 2).clamp(min=0) for far in apart))
        blur = torch.outer(*((torch.pi * f).cos().square() for f in (fy, fx)))
        fine = ((1 - blur).square() * torch.where(fx % 0.5 > 0, 2, 1)).flatten()
        return window / window.norm(), (bands / bands.sum(1, keepdim=True)).T, fine / fine.sum()


def _blocks(images: Tensor) -> Tensor:
    return images.unfold(-2, BLOCK, STRIDE).unfold(-2, BLOCK, STRIDE)


def block_means(images: Tensor) -> Tensor:
    """Of (N, H, W) `images`, weighted as their power spectra are."""
    weights = _tables()[0].square().sum(0).to(images)
    rows = images.unfold(-1, BLOCK, STRIDE) @ weights
    means: Tensor = rows.unfold(-2, BLOCK, STRIDE) @ weights
    return means


def _power(images: Tensor, means: Tensor) -> Tensor:
    centred = _blocks(images) - means[..., None, None]
    return power_of(torch.fft.rfft2(centred.mul_(_tables()[0]))).flatten(-2)


def _blurred(images: Tensor) -> Tensor:
    padded = F.pad(images, (1, 1, 1, 1), mode="reflect")
    rows = (padded[:, :-2] + padded[:, 2:]).add_(padded[:, 1:-1], alpha=2)
    return (rows[..., :-2] + rows[..., 2:]).add_(rows[..., 1:-1], alpha=2).div_(16)


def _peak_shapes(bumps: Tensor) -> Tensor:
    """How high each block's peaks are, and their surroundings: a photon has none, a spot has."""
    (height, width), padded = bumps.shape[1:], F.pad(bumps, (2, 2, 2, 2))
    cubes = bumps.relu().pow_(3)

    def beside(y: int, x: int) -> Tensor:
        return padded[:, 2 + y : 2 + y + height, 2 + x : 2 + x + width]

    peaks = block_means(cubes * bumps).add_(0.1)
    around = (block_means(cubes * (beside(y, x) + beside(-y, -x))) / peaks for y, x in _AROUND)
    return torch.stack([peaks.log() / 2, block_means(bumps.pow(3)).asinh_(), *around], 3)


@dataclass(frozen=True)
class Blocks:
    """What the network is shown of (N, H, W) patches, for (N, h, w) overlapping blocks."""

    means: Tensor
    detail: Tensor  # The variance of white noise with as much fine detail.
    varies: Tensor
    pixels: Tensor  # (N, 2, H, W): the fine and the middling detail, over the former's deviation.
    spectra: Tensor  # (N, h, w, many): log power over `detail`, and the shape of the peaks.
    between_frames: Tensor  # (N, h, w, bands and a flag): the difference's power over the frame's.
    standing: Tensor  # (N, h, w, 4): how bright and how rough a block is among the others.
    bins: Tensor  # (N, h, w, bins): its share in each bin of brightness.

    @classmethod
    def of(
        cls,
        patches: Tensor,
        usable: Tensor | None = None,
        next_frames: Tensor | None = None,
        typical: float | None = None,
    ) -> "Blocks":
        """The sides of `patches` are multiples of `STRIDE`. Only `usable` blocks inform others.

        `next_frames` show the same places a moment later. Given the `typical` variance, nothing
        that is shown of a block by itself depends on distant ones.
        """
        _, to_bands, to_detail = _tables()
        means = block_means(patches)
        power, cells = _power(patches, means), patches.unflatten(1, (-1, STRIDE))
        highest, lowest = (
            F.max_pool2d(part.unflatten(2, (-1, STRIDE)).amax(3), 2, 1)
            for part in (cells.amax(2), -cells.amin(2))
        )
        varies = highest > -lowest if usable is None else (highest > -lowest) & usable
        detail, judged = power @ to_detail, varies if varies.any() else ~varies
        if typical is None:
            typical = float((detail[judged] + 1e-24).pow(0.125).mean() ** 8)
        detail += _FLOOR**2 * typical
        bands = power @ to_bands
        spectra = torch.cat([power, bands], 3).div_(detail[..., None]).add_(LEAST_SHARE).log_()

        between_frames = bands.new_zeros(*means.shape, _BANDS + 1)
        if next_frames is not None:
            change = (patches - next_frames) * 0.5**0.5
            least = LEAST_SHARE * detail[..., None]
            ratios = (_power(change, block_means(change)) @ to_bands + least) / (bands + least)
            between_frames = F.pad(ratios.log_().clamp_(-9, 3), (0, 1), value=1.0)
            between_frames *= change.flatten(1).any(1)[
                :, None, None, None
            ]  # A repeat is no witness.

        smooth = _blurred(patches)
        of_cells = F.avg_pool2d(F.pad(detail, (1, 1, 1, 1), mode="replicate"), 2, 1)
        scale = F.interpolate(of_cells.rsqrt_()[:, None], scale_factor=STRIDE, mode="bilinear")
        pixels = torch.stack([patches - smooth, smooth - _blurred(_blurred(smooth))], 1).mul_(scale)
        pixels.clamp_(-12, 12)

        ranked = means[judged].sort().values
        dark, bright = ranked[len(ranked) // 50], ranked[-1 - len(ranked) // 200]
        rank = torch.searchsorted(ranked, means) / len(ranked)
        height = ((means - dark) / (bright - dark + _FLOOR * typical**0.5)).clamp_(0, 1).sqrt_()
        above = ((means - dark) / typical**0.5, (means - dark) * detail.rsqrt())
        standing = [*((4 * part).asinh_() / 2 for part in above), (detail / typical).log_(), height]
        apart = ((rank + height) * (_BINS - 1) / 2)[..., None] - torch.arange(_BINS)
        return cls(
            means,
            detail,
            varies,
            pixels,
            torch.cat([spectra.mul_(0.4), _peak_shapes(pixels.sum(1))], 3),
            between_frames,
            torch.stack(standing, 3),
            (1 - apart.abs()).clamp_(min=0) * judged[..., None],
        )


@dataclass(frozen=True)
class Reading:
    log_share: Tensor  # For each block, of its noise's variance over its `detail`.
    log_error: Tensor  # Of the mean absolute error expected of that.

    @classmethod
    def of(cls, outputs: Tensor) -> "Reading":
        return cls(outputs[..., 0], F.softplus(outputs[..., 1] + 2) - 3.5)


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 2 * _WIDTH), nn.ReLU(inplace=True), nn.Linear(2 * _WIDTH, outputs)
    )


class _Comparison(nn.Module):
    """Tells each block what those as bright as it, the darkest and all the others are like."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.Linear(_WIDTH, 2)
        self.across_bins, self.update = _mlp(3 * _WIDTH + 1, _WIDTH), _mlp(_WIDTH, _WIDTH)

    def forward(self, features: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
        """(images, blocks, width) `features` updated, and a summary of each bin."""
        weights = self.attention(features).sigmoid().square().unbind(2)
        halves = []
        for weight, half in zip(weights, features.chunk(2, 2), strict=True):
            shares = (bins * weight[..., None]).mT
            halves.append(shares @ half / (shares.sum(2, keepdim=True) + 1e-3))
        pooled, mass = torch.cat(halves, 2), bins.sum(1)[..., None] + 1e-3
        mass = mass / mass.sum(1, keepdim=True)
        others = (pooled[:, :1], (pooled * mass).sum(1, keepdim=True))
        summary = self.across_bins(
            torch.cat([pooled, *(one.expand_as(pooled) for one in others), 4 * mass], 2)
        )
        features = features + bins @ summary
        return features + self.update(features), (summary * mass).sum(1)


class NoiseEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.from_pixels = nn.Sequential(
            nn.Conv2d(2, 16, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 2, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 48, 2, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(48, _WIDTH, 2),
        )
        self.from_spectra = _mlp(BLOCK * (BLOCK // 2 + 1) + _BANDS + 2 + len(_AROUND), _WIDTH)
        self.around = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, padding_mode="replicate")
        self.mixed, self.local = _mlp(_WIDTH, _WIDTH), _mlp(_WIDTH + 4, 2)
        self.from_the_rest = nn.Linear(_BANDS + 5, _WIDTH)
        self.comparisons = nn.ModuleList(_Comparison() for _ in range(3))
        self.reading, self.lags = nn.Linear(_WIDTH, 2), _mlp(3 * _WIDTH, 4)

    def features(self, blocks: Blocks) -> Tensor:
        """(N, h, w, width), of each block and those that touch it."""
        pixels = blocks.pixels.contiguous(memory_format=torch.channels_last)
        features = self.from_pixels(pixels).permute(0, 2, 3, 1) + self.from_spectra(blocks.spectra)
        features = features + self.around(features.relu().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        result: Tensor = features + self.mixed(features)
        return result

    def locally(self, features: Tensor, lags: Tensor) -> Reading:
        """Each block by itself, given the noise's correlation as (N, 4) or (1, 4) `lags`."""
        told = 4 * lags[:, None, None].expand(*features.shape[:3], -1)
        return Reading.of(self.local(torch.cat([features, told], 3)))

    def forward(self, features: Tensor, blocks: Blocks, images: int = 1) -> tuple[Reading, Tensor]:
        """The blocks of each of the `images` together, and its correlation.

        That is at lags 1 and 2 along Y, then along X.
        """
        rest = self.from_the_rest(torch.cat([blocks.between_frames, blocks.standing], 3))
        features, summaries = (features + rest).reshape(images, -1, _WIDTH), []
        for comparison in self.comparisons:
            features, summary = comparison(features, blocks.bins.reshape(images, -1, _BINS))
            summaries.append(summary)
        outputs = self.reading(features).view(*blocks.means.shape, 2)
        return Reading.of(outputs), self.lags(torch.cat(summaries, 1)) / 4
