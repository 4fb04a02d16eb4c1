"""Registration to a fraction of a pixel: where each frame of a block lies against the others."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_noise2vst.noise.model import Floats
from napari_noise2vst.survey.registration import SIGNIFICANT_SHIFT, filters_for

_ROUNDS = 4
_MOVING, _LEAST_SHIFT = 3.0, 0.1  # The shifts' variance over their error's; and in pixels.
_EXPLAINED = 0.3  # Of what differs between the frames, beyond their noise.
_LANDMARKS = 2.0  # The power of the frames' mean over that of its noise.
_SLOPE = 0.25  # Radians a pixel: the typical frequency of the landmarks.


def _aligned(spectrum: Tensor, shift: Floats, shape: tuple[int, int]) -> Tensor:
    fy, fx = torch.pi * torch.fft.fftfreq(shape[0]), torch.pi * torch.fft.rfftfreq(shape[1])
    down, right = shift.tolist()
    return spectrum * torch.outer(torch.exp(1j * down * fy), torch.exp(1j * right * fx))


def _sum(spectra: Sequence[Tensor], shifts: Floats, shape: tuple[int, int]) -> Tensor:
    total = torch.zeros_like(spectra[0])
    for spectrum, shift in zip(spectra, shifts, strict=True):
        total += _aligned(spectrum, shift, shape)
    return total


def _power(spectrum: Tensor) -> float:
    return 2 * float(torch.view_as_real(spectrum).square().mean())


def _peak(score: Floats, chance: float, usual: float) -> Floats:
    """(2, 2): the shift along each axis, and one over its error.

    One beyond the `usual` reach must be significant.
    """
    middle = np.array(score.shape) // 2
    reach = np.minimum(int(usual), middle - 1)
    near = score[*(slice(at - by, at + by + 1) for at, by in zip(middle, reach, strict=True))]
    top = middle - reach + np.unravel_index(near.argmax(), near.shape)
    if (inner := score[1:-1, 1:-1]).max() - near.max() > SIGNIFICANT_SHIFT * chance:
        top = np.add(1, np.unravel_index(inner.argmax(), inner.shape))
    before, after = (
        np.array([score[*(top + sign * step)] for step in np.eye(2, dtype=int)]) for sign in (-1, 1)
    )
    bend = np.maximum(2 * score[*top] - before - after, 1e-20)
    fraction = ((after - before) / (2 * bend)).clip(-1, 1)
    return np.array([top - middle + fraction, bend / (_SLOPE * chance + 1e-20)])


def shifts_of(spectra: Sequence[Tensor], shape: tuple[int, int], deviation: float) -> Floats:
    """(N, 2). Those of a still series are 0, since moving its frames would only blur them."""
    filters, shifts, count = filters_for(*shape), np.zeros((len(spectra), 2)), len(spectra)
    total = unmoved = _sum(spectra, shifts, shape)
    noise = float(filters.band.square().mean() * filters.taper.square().sum()) * deviation**2 / 4
    # Frames of noise alone can be lined up with their own mean, and would then seem to move.
    if _power(unmoved) < _LANDMARKS * count * noise:
        return shifts
    for _ in range(_ROUNDS):
        chance, found = deviation * _power(total * filters.band) ** 0.5 / 2, []
        usual = 1 + 3 * shifts.std()
        for own, shift in zip(spectra, shifts, strict=True):
            others = total - _aligned(own, shift, shape)
            score = (filters.to_rows @ (others.conj() * own) @ filters.to_columns).real.numpy()
            found.append(_peak(score, chance, usual))
        shifts, sharpness = np.array(found).transpose(1, 0, 2)
        shifts -= np.median(shifts, 0)
        if np.mean((shifts * sharpness) ** 2) < _MOVING or np.mean(shifts**2) < _LEAST_SHIFT**2:
            return np.zeros((count, 2))
        total = _sum(spectra, shifts, shape)
    differing = np.mean(list(map(_power, spectra))) - _power(unmoved / count) - noise
    # Cells that move or fire also draw the peak aside, but then little is explained by it.
    is_explained = _power(total / count) - _power(unmoved / count) > _EXPLAINED * differing
    return shifts if is_explained else np.zeros_like(shifts)
