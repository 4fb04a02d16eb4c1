"""Whether something that is plain in the raw image is in what was removed."""

import numpy as np
import torch
from numpy.typing import NDArray

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import CELL, blurred_cells, cell_sums, halved
from napari_noise2vst.noise.model import DEVIATIONS_IN_MAD, Floats
from napari_noise2vst.steps import plain
from napari_noise2vst.steps.shapes import giving_back
from napari_noise2vst.steps.shapes.kind import Seen

Singles = NDArray[np.float32]
_PLAIN = 6.0  # The z of what was removed.
_NEARBY, _STILL_MISSING = 16.0, 8.0  # Pixels; and the z there, which is of several shapes.
_USUAL_VARIANCE = 0.15  # Of a result, over the noise's.
_MOST_BLOTCHY, _SAMPLED = 1.5, 4096


@torch.inference_mode()
def plainest(
    removed: Singles, skew: Singles, coarse_deviation: float
) -> tuple[float, tuple[int, ...]] | None:
    """The z and the (frame, row, column) of the plainest shape in `removed`, if there is any.

    That is in noise deviations, and `skew` is the noise's skewness in each pixel of a frame.
    """
    rest = [(0, 0), *((0, -size % plain.CELL) for size in removed.shape[1:])]
    binned = halved(torch.from_numpy(np.pad(removed, rest))).mul_(2 / coarse_deviation)
    cells, found = pad_to_grid(torch.from_numpy(skew))[:: plain.CELL, :: plain.CELL], []
    for scores in (one for width in plain.WIDTHS for one in plain.scores(binned, width)):
        # A camera's blotches and fixed pattern are noise too, though the model does not tell them.
        sample = scores.z.flatten()[:: 1 + 2 * (scores.z.numel() // _SAMPLED)]
        scores.z.div_((DEVIATIONS_IN_MAD * sample.abs().median()).clamp(1, _MOST_BLOTCHY))
        at, z = scores.highest(cells)
        if len(z) and z.max() > _PLAIN:
            frame, row, column = (
                int(axis.cells[n[z.argmax()]]) for axis, n in zip(scores.axes, at, strict=True)
            )
            place = (frame, *(plain.CELL * cell + plain.CELL // 2 for cell in (row, column)))
            found.append((float(z.max()), place))
    return max(found, default=None)


@torch.inference_mode()
def still_missing(
    denoised: Floats, removed: Singles, correlation: Correlation
) -> tuple[float, tuple[int, ...]] | None:
    """The z and the (row, column) of what giving back would yet add to a plane, if that is much."""
    result, left = (
        torch.from_numpy(one).float().nan_to_num(0, 0, 0)[None] for one in (denoised, removed)
    )
    ones, cells = torch.ones_like(left), torch.ones_like(left[:, ::CELL, ::CELL])
    seen = Seen(result + left, result, _USUAL_VARIANCE * ones, ones, correlation, 0 * cells, cells)
    back = giving_back.plain_part(left, giving_back.in_space(seen))
    lost, energy = (blurred_cells(cell_sums(back * one), _NEARBY)[0] for one in (left, back))
    z = (lost / (energy.add_(1e-6).sqrt_() * correlation.coarse_deviation)).numpy()
    place = tuple(CELL * int(at) for at in np.unravel_index(z.argmax(), z.shape))
    return (float(z.max()), place) if z.max() > _STILL_MISSING else None
