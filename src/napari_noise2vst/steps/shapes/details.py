"""The result's own detail, in windows: the network found these shapes, and may have dimmed them.

A change of brightness scales the detail, and a shift adds its two gradients. Each is small in every
pixel, and plain over an object.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.filters import (
    binomial,
    blurred_cells,
    cell_areas,
    cell_sums,
    halved,
    in_blocks,
    of_two_by_two,
    over_pixels,
    ramp,
)
from napari_noise2vst.networks.gate import coarse_part
from napari_noise2vst.steps.shapes import windows
from napari_noise2vst.steps.shapes.kind import Seen, Series, Shapes, polynomials

_GROUND, _WINDOW = 20.0, 14.0  # Widths in pixels.
_PLAIN, _UNDIMMED = (3.5, 5.0), (8.0, 14.0)  # The z from which it is plain; and needs no help.
_OWN_NOISE = 0.2  # The result follows the noise by its predicted variance; this share is detail.
_LEAST, _MOST = -0.3, 0.8  # Of the detail, to be added.

# In deviations, of a projection's variance. A long recording leaves less noise to hide chance in.
_VARYING, _IN_A_RECORDING = (2.8, 3.8), (3.2, 4.2)
# The longest period that counts, in frames, and the neighbours' weight from which their mean
# cannot follow it.
_TIME_SCALES = ((6, (1.7, 3.4)), (20, (7.0, 11.0)))
# Each pattern's energy in a window, with less than which no change could be plain. The detail of a
# spot is faintest just when it goes dark.
_FAINTEST = ((5.0, 10.0), (5.0, 10.0), (1.5, 3.0))
_BLUR, _ROUNDS = 2, 2


def contrasts(seen: Seen) -> Iterator[Shapes]:
    """Of faint cells and fibres."""
    denoised, deviation = seen.denoised, seen.correlation.coarse_deviation
    pixels = cell_areas(denoised)
    ground = blurred_cells(cell_sums(denoised), _GROUND) / blurred_cells(pixels, _GROUND)
    detail = binomial(F.pad(denoised, (2, 2, 2, 2), mode="replicate"), 2)
    detail -= over_pixels(ground, detail)

    def around(images: Tensor) -> Tensor:
        return blurred_cells(cell_sums(images), _WINDOW)

    energy = around(detail.square()).add_(1e-6)
    z = (energy + around(detail * (seen.noisy - denoised))) / (energy.sqrt() * deviation)

    def fit(removed: Tensor, share: Tensor) -> Tensor:
        lost = around(detail * removed) - _OWN_NOISE * deviation**2 * around(seen.variance)
        return over_pixels((lost / energy).clamp_(_LEAST, _MOST) * share, detail) * detail

    yield Shapes(z, _PLAIN, seen.alone * (1 - ramp(z, _UNDIMMED)), fit)


def _patterns(denoised: Tensor) -> Tensor:
    """(3, N, H, W), with sides on the grid."""
    result = pad_to_grid(denoised)
    patterns = result.new_empty(3, *result.shape)
    detail = torch.sub(result, coarse_part(result[:, None])[:, 0], out=patterns[2])
    padded = F.pad(detail / 2, (1, 1, 1, 1), "replicate")
    torch.sub(padded[:, 2:, 1:-1], padded[:, :-2, 1:-1], out=patterns[0])
    torch.sub(padded[:, 1:-1, 2:], padded[:, 1:-1, :-2], out=patterns[1])
    return patterns


def _at_corners(cells: Tensor) -> Tensor:
    return of_two_by_two(F.pad(cells, (1, 1, 1, 1)))


@lru_cache(maxsize=128)
def _waves(times: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Orthonormal courses, from the slowest that counts; and for each time scale, their mean."""
    count = len(times)
    firsts = [min(count - 1, max(1, round(1 + 2 * count / period))) for period, _ in _TIME_SCALES]
    counted = np.arange(count) >= np.array(firsts)[:, None]
    means = (counted / counted.sum(1, keepdims=True))[:, min(firsts) :]
    with torch.inference_mode(False):
        return polynomials(times, device)[min(firsts) :], torch.tensor(means).float().to(device)


def _varying(series: Series, quarters: Tensor, energy: Tensor) -> Tensor:
    """For each time scale and corner, by how many deviations a projection varies beyond noise."""
    (courses, means), frames = _waves(series.times, energy.device), series.quarters
    cells = frames[:, 0] * quarters[0]
    for part in range(1, 4):
        cells.addcmul_(frames[:, part], quarters[part])
    squares = (courses @ _at_corners(cells).flatten(1)).square_()
    power = (means @ squares).view(-1, *energy.shape).div_(energy)
    # A mean square's cube root is nearly Gaussian (Wilson and Hilferty).
    variance = 2 / 9 * means.amax(1)[:, None, None]
    return power.add_(1e-9).log_().div_(3).exp_().add_(variance - 1).div_(variance.sqrt())


def _fit(pattern: Tensor, removed: Tensor, share: Tensor) -> Tensor:
    share = of_two_by_two(share.amax(0), torch.maximum)
    sums = cell_sums(pattern * removed), cell_sums(pattern.square())
    return over_pixels(windows.amounts(*sums, share, _BLUR, _ROUNDS), pattern) * pattern


def changes(seen: Seen, series: Sequence[Series]) -> Iterator[Shapes]:
    """Motion and flicker, which vary faster than the neighbours' mean could follow."""
    patterns, (height, width) = _patterns(seen.denoised), seen.noisy.shape[1:]
    rows, columns = seen.weight.shape[1:]
    quarters = in_blocks(halved(patterns), 2).flatten(2, 3)[..., :rows, :columns]
    energies = _at_corners(quarters.square().sum(2)).add_(1e-6)
    weight = _at_corners(seen.weight) / 4
    lags = torch.stack([ramp(weight, needed) for _, needed in _TIME_SCALES])
    noise = (seen.correlation.coarse_deviation / 2) ** 2
    plain = _IN_A_RECORDING if seen.is_in_a_recording else _VARYING
    for pattern, own, energy, faintest in zip(
        patterns[..., :height, :width], quarters, energies, _FAINTEST, strict=True
    ):
        z = torch.stack(list(map(_varying, series, own, energy * noise)), 1)
        yield Shapes(z, plain, lags * ramp(4 * energy, faintest), partial(_fit, pattern))
