"""Round patches that light up or are bleached, and recover.

Such an event is plain over some frames and in none of them. Each place is tested for onsets,
under Gaussians of one cell and of two.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_noise2vst.networks.filters import (
    CELL,
    blurred_cells,
    cell_sums,
    enlarged,
    mean_under,
    ramp,
    widened,
)
from napari_noise2vst.steps.shapes.kind import Seen, Series, Shapes, polynomials
from napari_noise2vst.steps.shapes.windows import amounts, in_windows, loneliness

_DECAY = 4.0  # In frames. Events that decay in 2 to 10 match it well, and faster ones need no help.
_ONSETS = range(-10, 5)  # From the plane. An event leaks into a few frames before it.
_SMOOTH = 1.4  # Frames, over which its course is fitted anew for each plane.
# That is not done within so many frames of a spike, of this z; and so much of one cell's counts.
_BESIDE, _SPIKE, _IN_ONE_CELL = 1, (2.8, 3.6), 0.75
_PLAIN = (3.1, 3.7)
_FLANK = (0.4, 0.8)  # Of the highest z nearby: how far the patch extends.
# A camera's blotches are noise that the model does not tell. So many of the fastest courses do,
# over this width in pixels. Their mean square z may be this by chance, and this at most.
_FASTEST, _AROUND, _BY_CHANCE, _CAP = 4, 40.0, 1.15, 8.0
_BLUR, _ROUNDS = 2, 4
_WINDOW_KEEPS = 70 / 256  # Of the noise's deviation.


@lru_cache(maxsize=256)
def _onsets(times: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """(events, frames) courses, of no mean and unit length, that are under way at time 0.

    And for each, the weights that tell how far time 0 is from that course: its noise.
    """
    age = np.array(times) - np.array(_ONSETS)[:, None]
    courses = (age >= 0) * np.exp(-age.clip(0) / _DECAY)
    basis = np.stack([age**0, age >= 0, courses], 2)
    root = np.exp(-np.square(times) / _SMOOTH**2 / 4)  # Of each frame's weight.
    fits = basis[:, :1] @ np.linalg.pinv(basis * root[:, None], 1e-4) * root
    parts = courses - courses.mean(1, keepdims=True), np.equal(times, 0) - fits[:, 0]
    with torch.inference_mode(False):
        both = torch.tensor(np.array(parts), dtype=torch.float32, device=device)
        return F.normalize(both[0], eps=1e-3), both[1]


def _binned(cells: Tensor, size: int) -> Tensor:
    """With as much noise as each cell had."""
    return cell_sums(cells, size) / size if size > 1 else cells


def _tested(times: tuple[int, ...], frames: Tensor, deviation: float) -> Tensor:
    """For each place of (frames, rows, columns) that have noise of that `deviation`:

    the onsets' highest z and mean square z, that of the fastest courses, the plane's noise, and
    the z of a spike.
    """
    (courses, noises), fastest = _onsets(times, frames.device), polynomials(times, frames.device)
    rows = torch.cat([courses, fastest[1:][-_FASTEST:]]) / (deviation * _WINDOW_KEEPS)
    squares = in_windows(torch.tensordot(rows, frames, 1), _BLUR).square_()
    onsets = squares[: len(courses)]
    unrest = squares[len(courses) :].mean(0).nan_to_num_().clamp_(max=_CAP)
    highest, power = onsets.amax(0), onsets.mean(0)
    likely = onsets.div_(highest + 1e-9).square_().square_().square_()
    noise = torch.tensordot(noises, frames, 1).mul_(likely).sum(0) / (likely.sum(0) + 1e-9)
    return torch.stack([highest.sqrt_(), power, unrest, noise, _spikes(times, frames) / deviation])


def _spikes(times: tuple[int, ...], frames: Tensor) -> Tensor:
    """The highest z of the fast half of the courses, at the plane or beside it."""
    fast = polynomials(times, frames.device)[len(times) // 2 :]
    beside = [n for n, time in enumerate(times) if abs(time) <= _BESIDE]
    z = torch.tensordot(F.normalize(fast.T[beside] @ fast), frames, 1)
    return in_windows(z, _BLUR).abs_().div_(_WINDOW_KEEPS).maximum(z.abs_() * _IN_ONE_CELL).amax(0)


def _fit(size: int, noise: Tensor, removed: Tensor, share: Tensor) -> Tensor:
    means = (_binned(cell_sums(removed), size) / CELL - noise) / (size * CELL)
    found = enlarged(amounts(means, 1, share, _BLUR, _ROUNDS), size * CELL)
    return found[:, : removed.shape[1], : removed.shape[2]]


def events(seen: Seen, series: Sequence[Series]) -> Iterator[Shapes]:
    cells, deviation = [one.quarters.sum(1) for one in series], seen.correlation.coarse_deviation

    def tested(size: int) -> Tensor:
        pairs = zip(series, cells, strict=True)
        return torch.stack([_tested(one.times, _binned(c, size), deviation) for one, c in pairs], 1)

    small, large = tested(1), tested(2)
    large[-1].clamp_(min=F.max_pool2d(small[-1], 2, ceil_mode=True))  # A small spike is one too.
    for size, (highest, power, unrest, noise, spikes) in ((2, large), (1, small)):
        chance = mean_under(partial(blurred_cells, width=_AROUND / size), unrest) / _BY_CHANCE
        peak = widened(widened(highest))
        need = ramp(highest / (peak + 1e-3), _FLANK) * loneliness(power)
        fit = partial(_fit, size, noise * (1 - ramp(widened(spikes), _SPIKE)))
        yield Shapes(peak / chance.clamp_(min=1), _PLAIN, need, fit)
