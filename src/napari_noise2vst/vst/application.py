"""Denoising blocks of pixels with a fitted transform."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.denoisers.contract import Denoiser
from napari_noise2vst.denoisers.devices import repeatable
from napari_noise2vst.denoisers.grid import GRID
from napari_noise2vst.vst import pixels
from napari_noise2vst.vst.spline import interpolate
from napari_noise2vst.vst.transform import Transform

_LARGEST_CHANGE = 12.0  # In noise deviations: more than this was not noise.
_EXTREME = 1e6  # Spans beyond the fitted range; keeps float32 arithmetic finite.
_WHOLE = (slice(None), slice(None))


class Pipeline:
    """Transform, denoiser and inverse, ready on the denoiser's device.

    It works in coordinates where the transform's span is 0 to 1, so that float32 serves any
    gain and offset.
    """

    def __init__(self, transform: Transform, denoiser: Denoiser) -> None:
        self.transform, self.denoiser = transform, denoiser
        self.origin, self.unit = transform.span[0], transform.span[1] - transform.span[0]
        self.knots = self._tensor((transform.knots - self.origin) / self.unit)
        self.targets = self._tensor((transform.knots + transform.bias - self.origin) / self.unit)
        self.values = self._tensor(transform.values)
        self.span = self._tensor(transform.forward(transform.span))

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self.denoiser.device)

    def _upload(self, blocks: NDArray[Any]) -> tuple[Tensor, Tensor]:
        """`blocks` as float32, and in working coordinates."""
        raw = self._tensor(blocks)
        if np.can_cast(blocks.dtype, np.float32):
            return raw, (raw - self.origin).div_(self.unit)
        # Subtracting in float64 keeps noise that sits on a huge offset.
        shifted = (np.asarray(blocks, np.float64) - self.origin) / self.unit
        return raw, self._tensor(shifted)

    def _missing(self, raw: Tensor) -> Tensor:
        missing = ~(raw.abs() < torch.inf)
        guards = self.transform.guards
        if guards is not None and guards.padding is not None:
            missing |= pixels.long_runs(raw == guards.padding)
        return missing

    def _context(self, wanted: slice, size: int) -> tuple[slice, slice]:
        """The range that the network must see for `wanted`, and where `wanted` lies in it."""
        start, stop, _ = wanted.indices(size)
        first = max(0, start - self.denoiser.reach) // GRID * GRID
        last = min(size, -(-(stop + self.denoiser.reach) // GRID) * GRID)
        return slice(first, last), slice(start - first, stop - first)

    def __call__(
        self, blocks: NDArray[Any], wanted: tuple[slice, slice] = _WHOLE
    ) -> NDArray[np.float32]:
        """The `wanted` part of (N, H, W) `blocks`, denoised; the rest is its context."""
        if self.transform.noiseless:
            return blocks[:, *wanted].astype(np.float32)
        with torch.inference_mode(), repeatable(self.denoiser.device):
            return self._denoise(*self._upload(blocks), wanted).cpu().numpy()

    def _denoise(self, raw: Tensor, working: Tensor, wanted: tuple[slice, slice]) -> Tensor:
        guards = self.transform.guards
        kept = missing = self._missing(raw)
        working = working.masked_fill_(missing, 0).clamp_(-_EXTREME, _EXTREME)
        noisy = interpolate(working, self.knots, self.values)
        if guards is not None:
            missing = missing | pixels.spikes(noisy, self.span[0], missing)
            kept = missing | pixels.plateaus(raw, guards.plateau)
        noisy = pixels.filled(noisy.masked_fill_(missing, self.span[0]), missing)

        (rows, inner_rows), (columns, inner_columns) = map(self._context, wanted, raw.shape[1:])
        noisy = noisy[:, rows, columns]
        denoised = self.denoiser.covering(noisy, self.transform.correlation, self.span)
        if guards is not None:
            denoised = (denoised - noisy).clamp_(-_LARGEST_CHANGE, _LARGEST_CHANGE).add_(noisy)
            if (steepness := pixels.steepness(noisy)) is not None:
                denoised.lerp_(noisy, steepness)
        denoised = denoised[:, inner_rows, inner_columns]
        result = interpolate(denoised, self.values, self.targets).mul_(self.unit).add_(self.origin)
        if guards is not None:
            result.clamp_(*(limit[:, *wanted] for limit in pixels.local_range(raw, missing)))
        return torch.where(kept[:, *wanted], raw[:, *wanted], result)
