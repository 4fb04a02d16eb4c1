"""What detectors and a roughly right stabilising transform make of a scene."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from draws import Draws, between, happens, log_between, standardised
from series import traces

MARGIN = 8  # Filters wrap around; this much is cut off each side afterwards.


def _spots(d: Draws, frames: int) -> Tensor:
    """Spots down to a pixel's width, in noise deviations. In a series they blink or move."""
    count, each = int(log_between(2, 90)), Draws(frames, d.size)
    height = log_between(2, 12) * (between(0, 0.5) * torch.randn(1, count, 1)).exp()
    width = log_between(0.4, 1.8) * (between(0, 0.2) * torch.randn(1, count, 1)).exp()
    places = d.size * torch.rand(2, 1, count, 1)
    if frames > 1 and happens(0.25):
        places = d.size * torch.rand(2, frames, count, 1)
    elif frames > 1:
        steps = torch.randn(2, frames, count, 1) + between(0, 2) * torch.randn(2, 1, count, 1)
        places = places + happens(0.5) * log_between(0.05, 3) * steps.cumsum(1)
        height = height * (traces(frames, count)[..., None] if happens(0.6) else 1)
    y, x = places.expand(2, frames, count, 1) % d.size
    return each.dots(y, x, width, height)


def _stabilised(d: Draws, scene: Tensor) -> tuple[Tensor, Tensor]:
    """A stabilised exposure of (count, frames, size, size) scenes, and its expectation."""
    frames, scene = scene.shape[1], scene.flatten(1, 2)
    usual = d.log_uniform(1.5, 80) if frames == 1 else d.log_uniform(0.5, 50)
    photons = torch.where(d.chance(0.8), usual, d.log_uniform(0.05, 3000))
    scene = torch.where(d.chance(0.03), 0.1 * scene * d.uniform(0, 1) ** 2 + 0.5, scene)
    light = photons * (scene + d.chance(0.85) * d.log_uniform(0.005, 0.6))
    excess = 1 + d.chance(0.5) * d.uniform(0.05, 1)  # Photomultipliers and EMCCDs.
    read = torch.where(
        d.chance(0.6), d.log_uniform(0.03, 1.2), photons.sqrt() * d.log_uniform(0.1, 4)
    )
    for one, extra, electronics in zip(light, excess, read, strict=True):
        if happens(0.15 if frames == 1 else 0.35):
            one += _spots(d, frames).view_as(one) * (extra * one + electronics**2 + 0.5).sqrt()
    brightest = light.amax((1, 2), keepdim=True) + 1e-3
    ceiling = torch.where(d.chance(0.12), brightest * d.uniform(0.35, 1) + 2 * read + 3, torch.inf)
    floor = torch.where(d.chance(0.1), -read * d.uniform(0, 2), -torch.inf)
    knee = read**2 + d.log_uniform(0.05, 1) * excess**2
    power = 0.5 + 0.04 * d.normal()
    typical = excess * photons + knee

    def expose(mean: Tensor) -> Tensor:
        counts = torch.poisson(mean)
        for one, spread in zip(counts, excess - 1, strict=True):
            if spread > 0:
                lit = one > 0
                one[lit] = torch._standard_gamma(one[lit] / spread[0]) * spread[0]
        return counts + read * torch.randn_like(mean)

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
    # Ideal noise is far quicker to draw, which tells in a series.
    is_ideal = happens(0.12 if frames == 1 else 0.45)
    noisy = expected + torch.randn_like(light) if is_ideal else transform(expose(light))
    return noisy.unflatten(1, (frames, -1)), expected.unflatten(1, (frames, -1))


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
    faint, one_axis = (case > 0.5) & (case < 0.7), (case >= 0.7) & (case < 0.78)
    both_axes, resampled = (case >= 0.78) & (case < 0.95), case >= 0.95
    kind, along_y = d.uniform(0, 5) * ~faint, d.chance(0.5)
    strength = d.uniform(0.1, 1) * torch.where(faint, 0.2, 1)
    other = torch.where(d.chance(0.6), strength, d.uniform(0, 1))
    single = faint | one_axis
    transfer = torch.where(both_axes | single & along_y, _axis_filter(d, fy, kind, strength), 1)
    transfer = transfer * torch.where(
        both_axes | single & ~along_y, _axis_filter(d, fx, kind, other.where(~single, strength)), 1
    )
    if (filtered := (single | both_axes).flatten()).any():
        images[filtered] = d.filtered(images[filtered], transfer[filtered, None])
    for index in resampled.flatten().nonzero():
        angle = between(-1, 1) * log_between(0.005, 0.6)
        zoom = 1 if happens(0.5) else between(0.4, 1)
        cos, sin = zoom * math.cos(angle), zoom * math.sin(angle)
        affine = torch.tensor([[[cos, -sin, between(0, 0.02)], [sin, cos, between(0, 0.02)]]])
        grid = F.affine_grid(affine, list(images[index].shape), align_corners=False)
        mode = "bilinear" if happens(0.7) else "bicubic"
        images[index] = F.grid_sample(images[index], grid, mode, "reflection", align_corners=False)
    return images, both_axes | resampled


def _correlation(noise: Tensor) -> Tensor:
    unit = standardised(noise)
    lags = [(unit * unit.roll(lag, axis)).mean((1, 2)) for axis in (1, 2) for lag in (1, 2)]
    return torch.stack(lags, 1)


def _shared_between_frames(d: Draws, noise: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """A camera's fixed pattern, and frames that were repeated, averaged or interpolated."""
    frames = noise.shape[1]
    if happens(0.15):
        share, pattern = log_between(0.02, 0.7), d.white()
        pattern = standardised(pattern + happens(0.3) * between(0, 0.5) * d.normal(d.size).mT)
        noise = (1 - share) ** 0.5 * noise + share**0.5 * noise.std() * pattern[:, None]
    if not happens(0.08):
        return noise, clean
    number, kind = torch.arange(frames), between(0, 3)
    if kind < 1:
        sources = (torch.rand(frames) > between(0.1, 0.8)).cumsum(0).clamp(max=frames - 1)
        mixture = (sources[:, None] == number).float()
    elif kind < 2:
        mixture = ((number[:, None] - number + 0.25).abs() < log_between(0.8, 4)).float()
    else:
        mixture = (1 - (number[:, None] / log_between(1.3, 4) - number).abs()).clamp(min=0)
    mixture = mixture / mixture.sum(1, keepdim=True)
    mixture = mixture / mixture.square().sum(1).mean().sqrt()
    noise, clean = ((mixture @ part.flatten(2)).view_as(part) for part in (noise, clean))
    return noise, clean


def exposed(scene: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Noisy (count, frames, H, W) images, their targets, and the noise's correlation."""
    d, frames = Draws(len(scene), scene.shape[-1]), scene.shape[1]
    noisy, clean = _stabilised(d, scene)
    noise = noisy - clean
    if frames > 1:
        noise, clean = _shared_between_frames(d, noise, clean)
    if happens(0.06):  # Each pixel of an sCMOS camera has its own amplifier.
        noise = noise * (between(0.05, 0.25) * d.white()[:, None]).exp()
    mixed, is_blotchy = _mixed(d, torch.cat([noise, clean, d.white()[:, None]], 1))
    noise, clean, probe = (mixed / mixed[:, -1:].std((2, 3), keepdim=True)).split(frames, 1)
    rounding = is_blotchy * d.log_uniform(0.01, 0.3)
    correlation = _correlation(probe[:, 0] + rounding * d.white())
    correlation += (0.01 + 0.03 * is_blotchy[:, 0]) * torch.randn_like(correlation)
    each = Draws(frames, d.size)
    for one, blotchy, rounded in zip(noise, is_blotchy, rounding, strict=True):
        # Colour cameras add blotches and lines that the two lags do not tell of.
        if blotchy:
            one += rounded * each.white()
        if blotchy and happens(0.45):
            one += between(0.05, 0.45) * standardised(
                each.blurred(each.white(), d.log_uniform(1, 3)[0])
            )
        if blotchy and happens(0.3):
            lines = between(0, 0.15) * each.normal(d.size)
            one += lines if happens(0.5) else lines.mT
    misjudged = ((0.05 + 0.06 * is_blotchy) * d.normal()).exp()[:, None]
    clean = (clean - clean.mean((1, 2, 3), keepdim=True)) * misjudged
    inner = (..., slice(MARGIN, -MARGIN), slice(MARGIN, -MARGIN))
    return (clean + noise * misjudged)[inner], clean[inner], correlation
