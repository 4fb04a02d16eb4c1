"""What detectors and a roughly right stabilising transform make of a scene."""

import torch
from torch import Tensor
from torch.nn import functional as F

from draws import Draws, standardised

MARGIN = 8  # Filters wrap around; this much is cut off each side afterwards.


def _stabilised(d: Draws, scene: Tensor) -> tuple[Tensor, Tensor]:
    """A stabilised exposure of the scene, and its expectation."""
    photons = torch.where(d.chance(0.8), d.log_uniform(1.5, 60), d.log_uniform(0.2, 3000))
    light = photons * (scene + d.chance(0.85) * d.log_uniform(0.005, 0.6))
    excess = 1 + d.chance(0.6) * d.uniform(0.05, 1)  # Photomultipliers and EMCCDs.
    read = torch.where(
        d.chance(0.6), d.log_uniform(0.03, 0.7), photons.sqrt() * d.log_uniform(0.1, 4)
    )
    brightest = light.amax((1, 2), keepdim=True) + 1e-3
    ceiling = torch.where(d.chance(0.12), brightest * d.uniform(0.35, 1) + 2 * read + 3, torch.inf)
    floor = torch.where(d.chance(0.1), -read * d.uniform(0, 2), -torch.inf)
    knee = read**2 + d.log_uniform(0.05, 1) * excess**2
    power = 0.5 + 0.04 * d.normal()
    typical = excess * photons + knee

    def expose(mean: Tensor) -> Tensor:
        counts = torch.poisson(mean)
        spread = (excess - 1).clamp(min=1e-3)
        amplified = torch._standard_gamma((counts / spread).clamp(min=1e-6)) * spread
        return torch.where(excess > 1, amplified, counts) + read * torch.randn_like(mean)

    def slope(value: Tensor) -> Tensor:
        return ((excess * value + knee).maximum(0.6 * knee) / typical) ** (power - 1) / typical**0.5

    def transform(value: Tensor) -> Tensor:
        value = value.clamp(floor, ceiling)
        above = value.maximum(-0.4 * knee / excess)
        curve = (((excess * above + knee) / typical) ** power - 1) * typical**0.5 / (excess * power)
        return curve + (value - above) * slope(above)

    # The expectation is tabulated by simulation; subtracting the tangent removes most of its error.
    levels = 32
    means = brightest * torch.linspace(0, 1, levels)[None, :, None] ** 2
    trials = expose(means.expand(-1, -1, 384))
    tangent = slope(means + 0.5) * (means < ceiling) * (trials - means)
    table = (transform(trials) - tangent).mean(2)
    position = (light / brightest).flatten(1)
    below = (position.sqrt() * (levels - 1)).long().clamp(max=levels - 2)
    weight = (position * (levels - 1) ** 2 - below**2) / (2 * below + 1)
    expected = table.gather(1, below).lerp(table.gather(1, below + 1), weight).view_as(light)
    noisy = torch.where(d.chance(0.12), expected + d.white(), transform(expose(light)))
    return noisy, expected


def _axis_filter(d: Draws, frequency: Tensor, kind: Tensor, strength: Tensor) -> Tensor:
    delay = torch.exp(-1j * frequency)
    memory = 0.65 * strength
    afterglow = (1 - memory) / (1 - memory * delay)
    shift = 1 - 0.5 * strength + 0.5 * strength * delay
    tap = 0.4 * strength - 0.08
    three_taps = 1 - 2 * tap + 2 * tap * frequency.cos()
    blur = torch.exp(-0.5 * (1.3 * strength * frequency) ** 2)
    band_limit = torch.sigmoid((3.3 - 1.9 * strength - frequency.abs()) * d.uniform(2.5, 6))
    transfer = afterglow
    for index, other in enumerate((shift, three_taps, blur, band_limit / band_limit[:, :1, :1]), 1):
        transfer = torch.where(kind >= index, other, transfer)
    return transfer


def _mixed(d: Draws, images: Tensor) -> tuple[Tensor, Tensor]:
    """Mix neighbouring pixels of (N, K, H, W) images as electronics or resampling would."""
    fy, fx = d.frequencies()
    case = d.uniform(0, 1)
    faint, one_axis = (case > 0.5) & (case < 0.68), (case >= 0.68) & (case < 0.77)
    both_axes, resampled = (case >= 0.77) & (case < 0.94), case >= 0.94
    kind, along_y = d.uniform(0, 5) * ~faint, d.chance(0.5)
    strength = d.uniform(0.1, 1) * torch.where(faint, 0.2, 1)
    other = torch.where(d.chance(0.6), strength, d.uniform(0, 1))
    single = faint | one_axis
    transfer = torch.where(both_axes | single & along_y, _axis_filter(d, fy, kind, strength), 1)
    transfer = transfer * torch.where(
        both_axes | single & ~along_y, _axis_filter(d, fx, kind, other.where(~single, strength)), 1
    )
    images = d.filtered(images, transfer[:, None])
    angle = d.normal() * d.log_uniform(0.005, 0.4)
    zoom = torch.where(d.chance(0.5), 1, d.uniform(0.4, 1))
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    affine = torch.cat([cos, -sin, 0.01 * d.normal(), sin, cos, 0.01 * d.normal()], 1)
    grid = F.affine_grid(affine.view(-1, 2, 3), list(images.shape), align_corners=False)
    linear, cubic = (
        F.grid_sample(images, grid, mode, "reflection", align_corners=False)
        for mode in ("bilinear", "bicubic")
    )
    warped = torch.where(d.chance(0.7)[:, None], linear, cubic)
    return torch.where(resampled[:, None], warped, images), both_axes | resampled


def _correlation(noise: Tensor) -> Tensor:
    unit = standardised(noise)
    lags = [(unit * unit.roll(lag, axis)).mean((1, 2)) for axis in (1, 2) for lag in (1, 2)]
    return torch.stack(lags, 1)


def training_pairs(scene: Tensor, blotchy_share: float) -> tuple[Tensor, Tensor, Tensor]:
    """Noisy images, their targets and the noise's correlation, in units of the noise."""
    d = Draws(len(scene), scene.shape[-1])
    noisy, clean = _stabilised(d, scene)
    mixed, is_blotchy = _mixed(d, torch.stack([noisy - clean, clean, d.white()], 1))
    noise, clean, probe = (mixed / mixed[:, 2:].std((2, 3), keepdim=True)).unbind(1)
    rounding = is_blotchy * d.log_uniform(0.01, 0.3) * d.white()
    correlation = _correlation(probe + rounding)
    correlation += (0.01 + 0.03 * is_blotchy[:, 0]) * torch.randn_like(correlation)
    # Colour cameras add blotches and lines that the two lags do not tell of.
    blotches = (is_blotchy & d.chance(blotchy_share)) * d.uniform(0.05, 0.45) * d.smooth(1, 3)
    lines = d.chance(0.04) | is_blotchy & d.chance(0.3)
    lines = lines * d.uniform(0, 0.15) * d.normal(d.size)
    lines = torch.where(d.chance(0.5), lines, lines.transpose(1, 2))
    # Hot pixels count as noise. A network that learns to keep them keeps noise's tallest peaks too.
    is_hot = torch.rand_like(clean) < d.chance(0.08) * d.log_uniform(1e-4, 2e-3)
    noise = noise + is_hot * (4 + 9 * torch.rand_like(clean))
    clean = clean - clean.mean((1, 2), keepdim=True)
    misjudged = ((0.05 + 0.06 * is_blotchy) * d.normal()).exp()
    noisy = (clean + noise + rounding + blotches + lines) * misjudged
    inner = (slice(None), None, slice(MARGIN, -MARGIN), slice(MARGIN, -MARGIN))
    return noisy[inner], (clean * misjudged)[inner], correlation
