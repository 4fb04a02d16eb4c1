"""Detectors, and what people do to their images, for the noise estimator.

A `Shot` holds a frame, its expectation and perhaps the next frame, which all meet the same steps.
So the noise is known whatever was done, and no step needs a formula for it.
"""

import imagecodecs
import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

from specimens import Dice, Image, resized

Shot = Image  # (2 or 3, side, side): the expectation, then the frames.


def _along(images: Image, taps: list[float], axis: int) -> Image:
    return ndimage.convolve1d(images, np.array(taps) / sum(taps), axis)


def _smeared(dice: Dice, images: Image, strength: float, axis: int) -> Image:
    """As slow electronics or an interpolation would."""
    kind = dice.index(4)
    if kind == 0:
        return _along(images, [(0.65 * strength) ** n for n in range(6)], axis)
    if kind == 1:
        return _along(images, [1 - strength / 2, strength / 2], axis)
    if kind == 2:
        return _along(images, [tap := 0.4 * strength - 0.08, 1 - 2 * tap, tap], axis)
    return ndimage.gaussian_filter1d(images, 0.3 + 0.9 * strength, axis)


def detected(dice: Dice, light: Image) -> Shot:
    """In photons, given the `light` of each frame."""
    kind = dice.one_of({"counter": 24, "camera": 38, "analogue": 34, "additive": 10})
    typical, side = float(np.sqrt(light[0].mean() + 0.01)), light.shape[-1]
    if kind == "additive":
        return np.concatenate([light[:1], light + typical * dice.white(*light.shape)])
    counts = dice.random.poisson(light).astype("f4")
    if kind == "analogue":
        spread, lit = dice.log_between(0.12, 1), counts > 0
        counts[lit] = spread * dice.random.standard_gamma(counts[lit] / spread)
    shot = np.concatenate([light[:1], counts])
    if kind == "counter":
        return shot
    if kind == "analogue" and dice.happens(0.4):
        shot = _smeared(dice, shot, dice.log_between(0.08, 0.9), 1 + dice.happens(0.7))
    if dice.happens(0.02):  # An intensifier.
        shot = ndimage.gaussian_filter(shot, (0, *[dice.between(0.4, 1)] * 2))
    read = dice.log_between(0.01, 0.4) if kind == "analogue" else dice.log_between(0.4, 4)
    read = typical * dice.log_between(0.1, 4) if dice.happens(0.2) else read
    noise = read * dice.white(*counts.shape)
    if dice.happens(0.2):  # Each pixel of an sCMOS camera has its own amplifier.
        noise *= np.exp(dice.between(0.05, 0.45) * dice.white(side, side))
    if dice.happens(0.1):
        lines = read * dice.between(0, 0.3) * dice.white(len(counts), side, 1)
        noise += lines if dice.happens(0.6) else lines.swapaxes(1, 2)
    if dice.happens(0.12):  # A fixed pattern.
        noise += dice.log_between(0.1, 0.8) * np.hypot(read, typical / 2) * dice.white(side, side)
    shot[1:] += noise
    if kind == "camera" and dice.happens(0.05):
        hot = dice.random.random((side, side)) < dice.log_between(1e-4, 2e-3)
        shot += hot * np.hypot(read, typical) * dice.log_between(4, 100)
    if kind == "camera" and dice.happens(0.5):
        gain = dice.log_between(0.4, 8)
        shot[1:] = np.rint(gain * shot[1:]) / gain
    return shot


def _one_axis(dice: Dice, shot: Shot) -> Shot:
    return _smeared(dice, shot, dice.log_between(0.05, 1), 1 + dice.happens(0.6))


def _smoothed(dice: Dice, shot: Shot) -> Shot:
    if dice.happens(0.5):
        return ndimage.gaussian_filter(shot, (0, *[dice.between(0.4, 1.2)] * 2))
    strength = dice.between(0.1, 1)
    return _smeared(dice, _smeared(dice, shot, strength, 1), strength, 2)


def _registered(dice: Dice, shot: Shot) -> Shot:
    angle, mode = dice.happens(0.4) * dice.log_between(0.005, 0.6), dice.one_of(_INTERPOLATIONS)
    cos, sin, pixel = np.cos(angle), np.sin(angle), 2 / shot.shape[-1]
    affine = [[cos, -sin, pixel * dice.between(0, 1)], [sin, cos, pixel * dice.between(0, 1)]]
    grid = F.affine_grid(torch.tensor([affine]).float(), [1, *shot.shape], align_corners=False)
    return F.grid_sample(torch.from_numpy(shot)[None], grid, mode, "reflection", False)[0].numpy()


def _enlarged(dice: Dice, shot: Shot) -> Shot:
    factor = dice.log_between(1.2, 3.5) if dice.happens(0.5) else 2 + dice.index(2)
    side = shot.shape[-1]
    small = shot[:, : int(side / factor) + 2, : int(side / factor) + 2]
    if dice.happens(0.3):
        size = len(small[0])
        matrix = ndimage.zoom(np.eye(size, dtype="f4"), (factor, 1))
        return (matrix @ small @ matrix.T)[:, :side, :side]
    return resized(small, factor, dice.one_of(_INTERPOLATIONS | {"nearest": 0.4}))[:, :side, :side]


def _demosaiced(dice: Dice, shot: Shot) -> Shot:
    """One grey image from a colour camera, whose colours were interpolated and perhaps smoothed."""
    y, x = np.indices(shot.shape[1:]) % 2
    noise, tent = shot - shot[:1], [1.0, 2, 1]

    def spread(images: Image) -> Image:
        return _along(_along(images, tent, 1), tent, 2)

    def blurred(images: Image, width: float) -> Image:
        return ndimage.gaussian_filter(images, (0, width, width))

    cross = np.array([[[0, 1, 0], [1, 4, 1], [0, 1, 0]]]) / 4
    green = ndimage.convolve(noise * (y != x).astype("f4"), cross)
    guide, chroma = dice.happens(0.5) * green, dice.happens(0.6) * dice.between(0.5, 2.5)
    red, blue = (
        blurred(4 * spread((noise - guide) * ((y == n) & (x == n)).astype("f4")), chroma) + guide
        for n in (0, 1)
    )
    weights = dice.random.dirichlet([0.7, 1, 0.7]).astype("f4")
    mixed = weights[0] * red + weights[1] * green + weights[2] * blue
    mixed = blurred(mixed, dice.happens(0.6) * dice.between(0.3, 0.7))
    if dice.happens(0.4):  # Sharpened.
        mixed += dice.between(0.2, 1.2) * (mixed - blurred(mixed, dice.between(1, 2)))
    floor = noise * dice.random.choice(np.float32([-1, 1]), noise.shape) / (noise[1].std() + 1e-12)
    return spread(shot[:1]) + mixed + dice.log_between(0.02, 0.35) * mixed[1].std() * floor


def _humped(dice: Dice, shot: Shot) -> Shot:
    """Noise that was low-passed in a camera, with blotches, on a white floor."""
    noise, side = shot - shot[:1], shot.shape[-1]
    fy, fx = 2 * np.pi * np.fft.fftfreq(side)[:, None], 2 * np.pi * np.fft.rfftfreq(side)
    order = dice.between(1.2, 2.5)
    radius = (np.abs(fy) ** order + np.abs(fx) ** order) ** (1 / order)
    power = np.exp(-((radius / dice.between(1.2, 2.4)) ** dice.between(1.5, 4)))
    power += (
        dice.happens(0.6) * dice.between(0.3, 4) * np.exp(-((radius / dice.between(0.3, 0.9)) ** 2))
    )
    power += dice.log_between(0.003, 0.08)
    noise = np.fft.irfft2(np.fft.rfft2(noise) * np.sqrt(power, dtype="f4"), (side, side))
    return ndimage.gaussian_filter(shot[:1], (0, 0.7, 0.7)) + noise


_INTERPOLATIONS = {"bilinear": 1.0, "bicubic": 1.0}
_MIXINGS = {
    None: 66,
    _one_axis: 8,
    _smoothed: 4,
    _registered: 6,
    _enlarged: 6,
    _demosaiced: 6,
    _humped: 8,
}


def _field(dice: Dice, shot: Shot) -> Shot:
    """Flat-fielded, or stitched from tiles."""
    side = shot.shape[-1]
    if dice.happens(0.6):
        return shot * np.exp(dice.between(0.1, 0.6) * dice.grain(side, side / 4))
    gains = np.exp(dice.between(0.1, 0.7) * dice.white(2, 2))
    rows, columns = (1 * (np.arange(side) > dice.index(side)) for _ in "yx")
    return shot[:1] + (shot - shot[:1]) * gains[np.ix_(rows, columns)]


def _bent(dice: Dice, shot: Shot) -> Shot:
    low, high = np.quantile(shot[1, ::3, ::3], [0.001, 0.999])
    unit, kind = (shot - low) / (high - low + 1e-9), dice.index(4)
    if kind == 0:
        return (unit.clip(0) + dice.log_between(0.003, 0.1)) ** dice.between(0.4, 0.9)
    if kind == 1:
        return np.log(unit.clip(0) + dice.log_between(0.01, 0.3))
    if kind == 2:
        return np.tanh((unit - dice.between(0.1, 0.6)) * dice.between(1.5, 4))
    knee = dice.between(0.15, 0.7)
    return np.minimum(unit, knee + (unit - knee) / dice.between(2, 8))


def _stored(dice: Dice, shot: Shot) -> Shot:
    """Clipped, and perhaps in 8 bits or as a JPEG."""
    dark = dice.log_between(0.002, 0.75) if dice.happens(0.4) else 0
    bright = 1 - dice.log_between(5e-4, 0.08) * dice.happens(0.6)
    low, high = np.quantile(shot[1, ::2, ::2], [dark, bright])
    if high <= low:
        return shot
    shot = ((shot - low) * np.float32(dice.log_between(60, 255) / (high - low))).clip(0)
    shot = shot.clip(0, shot[1].max() if bright == 1 else np.quantile(shot[1, ::2, ::2], bright))
    if dice.happens(0.7):
        shot[1:] = np.rint(shot[1:])
    if dice.happens(0.13):
        quality = int(dice.between(65, 97))
        for frame in shot[1:]:
            stored = imagecodecs.jpeg8_encode(frame.clip(0, 255).astype("u1"), level=quality)
            frame[:] = imagecodecs.jpeg8_decode(stored)
    return shot


def _with_its_true_mean(shot: Shot) -> Shot:
    """After a bent or clipped response, a pixel's mean is not the response to its mean."""
    order = np.argsort(shot[0], axis=None)
    groups = np.array_split(order, max(2, order.size // 400))
    levels, means = (
        [image.ravel()[group].mean() for group in groups] for image in (shot[0], shot[1] - shot[0])
    )
    shot[0] += np.interp(shot[0], levels, means)
    return shot


def recorded(dice: Dice, light: Image) -> Shot:
    """What is saved of `light`, which is that of one frame or two."""
    side, haze = light.shape[-1], np.float32(0)
    if dice.happens(0.05):  # A background, which is subtracted afterwards.
        edge = dice.grain(side, side / 4) * dice.log_between(0.3, 8)
        haze = (light[0].mean() + 1) * dice.log_between(1, 30) * (0.5 + np.tanh(edge) / 2)
    shot = (detected(dice, light + haze) - haze).astype("f4")
    if mixing := dice.one_of(_MIXINGS):
        shot = mixing(dice, shot).astype("f4")
    if dice.happens(0.04):
        shot = _field(dice, shot)
    is_bent, is_clipped = dice.happens(0.08), dice.happens(0.3)
    shot = _bent(dice, shot) if is_bent else shot
    shot = _stored(dice, shot) if is_clipped else shot
    shot = _with_its_true_mean(shot) if is_bent or is_clipped else shot
    return shot.astype("f4") * (-1 if dice.happens(0.05) else 1)
