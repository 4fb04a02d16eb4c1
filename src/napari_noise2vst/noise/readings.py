"""What the estimator makes of each block of some patches."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.estimator import BLOCK, STRIDE, Blocks, Reading, block_means
from napari_noise2vst.networks.loading import load_estimator
from napari_noise2vst.networks.table import ESTIMATOR, ESTIMATORS
from napari_noise2vst.noise.curve import Measured
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.noise.patches import Patches
from napari_noise2vst.noise.profile import groups_of

_SCATTER = 0.17  # Of a block's log variance, by chance alone.
_SYSTEMATIC = 0.03  # The estimator's own error in log variance, however sure it is.
_PLAIN = 0.2  # Its error stays below this where noise is plain to see.
_BOUND = 3.0  # Errors, by which the variance may exceed a reading.
_FULL_ENOUGH = 0.9  # Of the usual share of measured pixels: less is the edge of a border or mask.
_CHANCE_CORRELATION = 0.03
# Correlated so along both axes, noise has blotches like a specimen's, and the estimator's lags
# and variance may be off by so much.
_BLOTCHY, _LAG_ERROR, _LOW_BY = 0.3, 0.06, 1.25
FIELD_WIDTH = 1.5  # In blocks: of the Gaussian over which the noise at a place is judged.


@dataclass(frozen=True)
class Readings:
    """(N, h, w) blocks, in the patches' units."""

    levels: Floats
    variances: Floats
    errors: Floats  # Of their logarithms; infinite where there is nothing to read.

    @classmethod
    def of(cls, blocks: Blocks, reading: Reading, share: Tensor) -> "Readings":
        """`share` of each block's pixels were measured, and the others filled in."""
        # It is trained to err low, by half its error. Where it is fairly sure, that is undone.
        log_share = reading.log_share + reading.log_error.exp().clamp(max=0.25) / 2
        variances = log_share.exp() * blocks.detail / share.clamp(min=0.1)
        errors = reading.log_error.exp().masked_fill(~blocks.varies, torch.inf)
        return cls(*(part.double().numpy() for part in (blocks.means, variances, errors)))

    def scaled(self, factor: float) -> "Readings":
        return replace(self, variances=factor * self.variances)

    def by_brightness(self) -> Measured:
        known = np.isfinite(self.errors)
        order = np.argsort(self.levels[known], kind="stable")
        levels, variances, errors = (part[known][order] for part in vars(self).values())
        rows = []
        for group in groups_of(levels, 14):
            weights, own = 1 / (errors[group] ** 2 + _SYSTEMATIC**2), variances[group]
            middle = np.quantile(own, 0.5, weights=weights, method="inverted_cdf")
            # The estimator errs alike on alike blocks, so many do not make a guess certain.
            error = np.sqrt(0.25 / weights.mean() + _SYSTEMATIC**2)
            chance = _SCATTER * np.sqrt(weights @ weights) / weights.sum()
            level, variance = np.average([levels[group], own.clip(0, 4 * middle)], 1, weights)
            # In doubt the lower bound serves, which removes less.
            variance *= np.exp(-2 * np.clip(error - _PLAIN, 0, 0.3))
            rows.append((level, variance, np.hypot(error, chance)))
        table = np.array(rows)
        if len(sure := table[table[:, 2] < _PLAIN]):
            # A lower bound says nothing where it lies below the nearest reading that is sure.
            nearest = np.interp(table[:, 0], sure[:, 0], sure[:, 1])
            table = table[(table[:, 2] < _PLAIN) | (table[:, 1] > nearest)]
        return Measured(*table.T)

    def log_ratios(self, expected: Floats) -> tuple[Floats, Floats]:
        """Around each block, of the variance over the `expected` one; and their errors."""
        weights = 1 / (self.errors**2 + _SCATTER**2)
        ratios, total = (
            gaussian_filter(part, FIELD_WIDTH, mode="constant", truncate=2.7, axes=(1, 2))
            for part in (weights * np.log(self.variances / expected), weights)
        )
        return ratios / (total + 0.01), (total + 0.01) ** -0.5


def _in_whole_blocks(images: Tensor) -> Tensor:
    """Planes that are narrower than a block are cut up, and the pieces laid side by side."""
    images = images.repeat(-(-4 * BLOCK**2 // images.numel()), 1, 1)
    for axis in (1, 2):
        if (size := images.shape[axis]) < BLOCK:
            count, across = -(-BLOCK // size), 3 - axis
            if len(images) < count:
                length = max(1, images.shape[across] // -(-count // len(images)))
                images = torch.cat(
                    images.unfold(across, length, length).movedim(across, 0).unbind()
                )
                images = images.movedim(-1, across)
            pieces = images[torch.arange(max(1, len(images) // count) * count) % len(images)]
            images = torch.cat(pieces.chunk(count), axis)
    return images[:, : images.shape[1] // STRIDE * STRIDE, : images.shape[2] // STRIDE * STRIDE]


def _in_the_flattest(pixels: Tensor, readings: Readings) -> tuple[float, Floats]:
    """The variance over its reading, and the four lags, in the flattest third of the blocks."""
    detail = pixels - torch.from_numpy(gaussian_filter(pixels.numpy(), BLOCK / 2, axes=(1, 2)))
    power, *shared = (
        block_means(detail * detail.roll(lag, axis)).numpy() / readings.variances
        for axis, lag in ((1, 0), (1, 1), (1, 2), (2, 1), (2, 2))
    )
    known, around = np.isfinite(readings.errors), gaussian_filter(power, FIELD_WIDTH, axes=(1, 2))
    flat = known & (around <= np.quantile(around[known], 1 / 3))
    return power[flat].mean(), np.array([one[flat].mean() for one in shared]) / power[flat].mean()


def _upper_bound(reading: Reading, blocks: Blocks) -> float:
    """Structure only adds to a variance, so of two bounds the tighter is to be believed."""
    return float((reading.log_share + _BOUND * reading.log_error.exp())[blocks.varies].mean())


@torch.no_grad()
def read_blocks(patches: Patches) -> tuple[Readings, Correlation] | None:
    """None if nothing varies."""
    pixels = _in_whole_blocks(patches.pixels)
    share = block_means(_in_whole_blocks((patches.present & ~patches.saturated).float()))
    usable = share >= _FULL_ENOUGH * share[share > 0].median().nan_to_num(1)
    following = None if patches.next_frames is None else _in_whole_blocks(patches.next_frames)
    blocks = Blocks.of(pixels, usable, following)
    if not blocks.varies.any():
        return None
    opinions = [one(one.features(blocks), blocks) for one in map(load_estimator, ESTIMATORS)]
    reading, found = min(opinions, key=lambda one: _upper_bound(one[0], blocks))
    readings, lags = Readings.of(blocks, reading, share), found[0].double().numpy()
    if lags[::2].min() > _BLOTCHY:
        ratio, measured = _in_the_flattest(pixels, readings)
        readings = readings.scaled(np.clip(ratio, 1, _LOW_BY))
        if ratio < _LOW_BY**2:  # Else even they hold structure.
            lags = measured.clip(lags - _LAG_ERROR, lags + _LAG_ERROR)
    y, x = (
        (float(first), float(second)) if abs(first) > _CHANCE_CORRELATION else (0.0, 0.0)
        for first, second in lags.clip(-0.95, 0.95).round(3).reshape(2, 2)
    )
    return readings, Correlation(y, x)


@torch.no_grad()
def read_locally(plane: Tensor, present: Tensor, typical: float, told: Correlation) -> Readings:
    """Each block of a (1, H, W) `plane` by itself, so that it can be read in any tiles."""
    share, estimator = block_means(present.float()), load_estimator(ESTIMATOR)
    blocks = Blocks.of(plane, share > 0.5, typical=typical)
    lags = torch.tensor([[*told.y, *told.x]])
    return Readings.of(blocks, estimator.locally(estimator.features(blocks), lags), share)
