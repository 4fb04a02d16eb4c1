"""Gaussian spots that stand on smooth ground; in a texture, a bump is no object of its own."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import CELL, binomial, places_of, ramp, widened
from napari_noise2vst.steps.shapes.kind import Seen, Shapes

_REACH, _WIDTHS = 7, (0.8, 1.3, 2.0)  # Of a spot's window and its Gaussian, in pixels.
_PLAIN = (4.2, 5.2)
_ROUGH = (0.08, 0.16)  # The ground's deviation over the spot's height, up to which it is one.


@lru_cache(maxsize=16)
def _tables(correlation: Correlation, device: torch.device) -> tuple[Tensor, ...]:
    """Gaussians, the weights that fit their heights over a flat ground, and those fits' errors."""
    apart = np.arange(-_REACH, _REACH + 1)
    squares = np.add.outer(apart**2, apart**2)
    shapes = np.array([np.exp(-squares / (2 * width**2)) for width in _WIDTHS])
    centred = shapes - shapes.mean((1, 2), keepdims=True)
    fits = centred / (centred**2).sum((1, 2), keepdims=True)
    power = np.abs(np.fft.fft2(fits)) ** 2 * correlation.power(len(apart))
    ring = (squares > 4.4**2) & (squares < 7.1**2)
    errors = np.sqrt(power.mean((1, 2)))
    parts = (shapes, fits.reshape(len(fits), -1), errors, ring.ravel() / ring.sum())
    return tuple(torch.tensor(one, dtype=torch.float32, device=device) for one in parts)


def _bumps(raw: Tensor, least: Tensor) -> tuple[Tensor, ...]:
    """The local peaks of images that were padded by `_REACH`, which stand over their ground."""
    fine = binomial(raw, 3)
    ground = (fine[:, :-8, 4:-4] + fine[:, 8:, 4:-4]).clamp_(
        min=fine[:, 4:-4, :-8] + fine[:, 4:-4, 8:]
    )
    middle = fine[:, 4:-4, 4:-4]
    bumps = ground.mul_(-0.5).add_(middle).sub_(least)
    highest = widened(widened(fine))[:, 4:-4, 4:-4]
    return places_of(bumps.clamp_(max=highest.neg_().add_(middle)), least=0)


def _padded(images: Tensor) -> Tensor:
    return F.pad(images, (_REACH,) * 4, mode="replicate")


def _around(padded: Tensor, places: tuple[Tensor, ...]) -> Tensor:
    side = 2 * _REACH + 1
    return padded.unfold(1, side, 1).unfold(2, side, 1)[places].flatten(1)


def spots(seen: Seen) -> Iterator[Shapes]:
    gaussians, fits, errors, ring = _tables(seen.correlation, seen.noisy.device)
    bumps = _bumps(raw := _padded(seen.noisy), _PLAIN[0] * errors[1] / 3.2)
    z, best = (_around(raw, bumps) @ fits.T / errors).max(1)
    (tall,) = (z > _PLAIN[0]).nonzero(as_tuple=True)
    z, best, plane, y, x = (one[tall] for one in (z, best, *bumps))
    ground = _around(_padded(seen.denoised), (plane, y, x))
    roughness = (ground.sub_((ground @ ring)[:, None]).square_() @ ring).sqrt_() / (
        z * errors[best]
    )

    def fit(removed: Tensor, share: Tensor) -> Tensor:
        (some,), padded = share.nonzero(as_tuple=True), _padded(removed)
        place, steps = (plane[some], y[some], x[some]), torch.arange(2 * _REACH + 1).to(y)
        heights = (_around(padded, place) * fits[best[some]]).sum(1) * share[some]
        number, top, left = (one[:, None, None] for one in place)
        added = heights[:, None, None] * gaussians[best[some]]
        padded.zero_().index_put_((number, top + steps[:, None], left + steps), added, True)
        return padded[:, _REACH:-_REACH, _REACH:-_REACH]

    alone = seen.alone[plane, y // CELL, x // CELL]
    yield Shapes(z, _PLAIN, alone * (1 - ramp(roughness, _ROUGH)), fit)
