"""The arithmetic of denoising: stabilise the planes, run the network, and come back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.noise import awkward
from napari_noise2vst.vst.spline import interpolate
from napari_noise2vst.vst.transform import Transform

_LARGEST_CHANGE = 12.0  # In noise deviations: more than this was not noise.
_EXTREME = 1e6  # Spans beyond the fitted range; keeps float32 arithmetic finite.
Rectangle = tuple[slice, slice]


@dataclass(frozen=True)
class Stabilised:
    """(N, H, W) planes, ready for the network."""

    raw: Tensor
    noisy: Tensor  # In noise deviations, with the missing pixels filled in.
    missing: Tensor  # No measurement, or one that the network must not see.
    kept: Tensor  # Returned as they are.

    def __getitem__(self, key: Any) -> "Stabilised":
        return Stabilised(*(part[key] for part in vars(self).values()))

    @classmethod
    def joined(cls, parts: list["Stabilised"]) -> "Stabilised":
        if len(parts) == 1:
            return parts[0]
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


class Pipeline:
    """Transform, denoiser and inverse, ready on the denoiser's device.

    It works in coordinates where the transform's span is 0 to 1, so that float32 serves any
    gain and offset.
    """

    def __init__(self, transform: Transform, denoiser: Denoiser) -> None:
        self.transform, self.denoiser = transform, denoiser
        self.is_guarded = transform.recipe != "paper"
        self.origin, self.unit = transform.span[0], transform.span[1] - transform.span[0]
        self.knots = self._tensor((transform.knots - self.origin) / self.unit)
        self.targets = self._tensor((transform.knots + transform.bias - self.origin) / self.unit)
        self.values = self._tensor(transform.values)
        self.span = self._tensor(transform.forward(transform.span))

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self.denoiser.device)

    def _upload(self, planes: NDArray[Any]) -> tuple[Tensor, Tensor]:
        """`planes` as float32, and in working coordinates."""
        raw = self._tensor(planes)
        if np.can_cast(planes.dtype, np.float32):
            return raw, (raw - self.origin).div_(self.unit)
        # Subtracting in float64 keeps noise that sits on a huge offset.
        shifted = (np.asarray(planes, np.float64) - self.origin) / self.unit
        return raw, self._tensor(shifted)

    def stabilise(self, planes: NDArray[Any]) -> Stabilised:
        guards = self.transform.guards
        raw, working = self._upload(planes)
        kept = missing = ~(raw.abs() < torch.inf)
        if guards.padding is not None:
            missing |= awkward.long_runs(raw == guards.padding)
        working = working.masked_fill_(missing, 0).clamp_(-_EXTREME, _EXTREME)
        noisy = interpolate(working, self.knots, self.values)
        if self.is_guarded:
            missing = missing | awkward.spikes(noisy, self.span[0], missing)
            kept = missing | awkward.plateaus(raw, guards.plateau)
        noisy = awkward.filled(noisy.masked_fill_(missing, self.span[0]), missing)
        return Stabilised(raw, noisy, missing, kept)

    def restore(self, planes: Stabilised, wanted: Rectangle) -> dict[str, Tensor]:
        """The outputs for the `wanted` part of `planes`; the rest is its context."""
        noisy = planes.noisy
        denoised = self.denoiser.covering(noisy, self.transform.correlation, self.span)
        if self.is_guarded:
            denoised = (denoised - noisy).clamp_(-_LARGEST_CHANGE, _LARGEST_CHANGE).add_(noisy)
            if (steepness := awkward.steepness(noisy)) is not None:
                denoised.lerp_(noisy, steepness)
        result = interpolate(denoised[:, *wanted], self.values, self.targets)
        result.mul_(self.unit).add_(self.origin)
        if self.is_guarded:
            limits = awkward.local_range(planes.raw, planes.missing)
            result.clamp_(*(limit[:, *wanted] for limit in limits))
        return {"result": torch.where(planes.kept[:, *wanted], planes.raw[:, *wanted], result)}
