"""Taking planes to units of their noise, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.noise import awkward
from napari_noise2vst.noise.mosaics import SITES
from napari_noise2vst.run.mosaics import without_colour
from napari_noise2vst.vst.spline import Lookup
from napari_noise2vst.vst.transform import Transform

_EXTREME = 1e6  # Spans beyond the fitted range; keeps float32 arithmetic finite.


@dataclass(frozen=True)
class Stabilised:
    """(N, H, W) planes, ready for the network."""

    raw: Tensor
    working: Tensor  # In coordinates where the span is 0 to 1, so that float32 serves any offset.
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


@dataclass(frozen=True)
class _Curve:
    forward: Lookup
    inverse: Lookup


class Stabiliser:
    """A transform on a device."""

    def __init__(self, transform: Transform, device: torch.device) -> None:
        self.transform, self.device = transform, device
        self.is_guarded, self.sign = transform.recipe != "paper", -1 if transform.inverted else 1
        self.origin, self.unit = transform.span[0], transform.span[1] - transform.span[0]
        self.curve, *self._sites = map(self._curve, (transform, *transform.sites))
        self.span = self._tensor(np.sort(self.sign * transform.forward(transform.span)))

    def _curve(self, transform: Transform) -> _Curve:
        knots, targets = (
            (part - self.origin) / self.unit
            for part in (transform.knots, transform.knots + transform.bias)
        )
        values = self.sign * transform.values
        way_back = self._tensor(values[:: self.sign]), self._tensor(targets[:: self.sign])
        return _Curve(Lookup(self._tensor(knots), self._tensor(values)), Lookup(*way_back))

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self.device)

    def _upload(self, planes: NDArray[Any]) -> tuple[Tensor, Tensor, Tensor]:
        """`planes` as float32 and in working coordinates, and their absent pixels."""
        raw = self._tensor(planes)
        if np.can_cast(planes.dtype, np.float32):
            working = (raw - self.origin).div_(self.unit)
        else:  # Subtracting in float64 keeps noise that sits on a huge offset.
            working = self._tensor((np.asarray(planes, np.float64) - self.origin) / self.unit)
        missing = awkward.absent(raw, self.transform.guards.padding)
        return raw, awkward.overwritten(working, missing, 0).clamp_(-_EXTREME, _EXTREME), missing

    def _stabilised(self, working: Tensor) -> Tensor:
        if not self._sites:
            return self.curve.forward(working)
        noisy = torch.empty_like(working)
        for site, curve in zip(SITES, self._sites, strict=True):
            noisy[site] = curve.forward(working[site])
        return noisy

    def forward(self, planes: NDArray[Any]) -> Stabilised:
        guards = self.transform.guards
        raw, working, missing = self._upload(planes)
        noisy, kept = self._stabilised(working), missing
        if self.is_guarded:
            if not self.transform.patterned:
                missing = missing | awkward.spikes(noisy, self.span[0], missing)
            kept = missing | awkward.plateaus(raw, guards.plateau)
        ready = without_colour if self._sites else awkward.filled
        noisy = ready(awkward.overwritten(noisy, missing, self.span[0]), missing)
        if self.is_guarded and not self.transform.patterned:
            noisy = awkward.without_pits(noisy, self.span[0])
        return Stabilised(raw, working, noisy, missing, kept)

    def glance(self, probes: NDArray[Any]) -> tuple[Tensor, Tensor]:
        """`probes` stabilised without the guards, and their absent pixels, on the CPU."""
        _, working, missing = self._upload(probes)
        return self.curve.forward(working).cpu(), missing.cpu()

    def inverse(self, denoised: Tensor, planes: Stabilised) -> tuple[Tensor, Tensor]:
        """In working coordinates, the intensities and their noise's deviation, up to its sign."""
        if not self._sites:
            return self.curve.inverse.with_slope(denoised)
        coloured = denoised - planes.noisy + self._stabilised(planes.working)
        expected, deviation = torch.empty_like(denoised), torch.empty_like(denoised)
        for site, curve in zip(SITES, self._sites, strict=True):
            expected[site], deviation[site] = curve.inverse.with_slope(coloured[site])
        return expected, deviation
