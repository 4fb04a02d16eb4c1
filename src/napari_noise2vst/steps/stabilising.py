"""Taking planes to units of their noise, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.networks.filters import places_of, ramp
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.vst.spline import Lookup, interpolate
from napari_noise2vst.vst.transform import Transform

_NEARLY_RAW = (0.5, 1.0)  # Predicted variances.
_EXTREME = 1e6  # Spans beyond the fitted range; keeps float32 arithmetic finite.


@dataclass(frozen=True)
class Stabilised:
    """(N, H, W) planes, ready for the network."""

    raw: Tensor
    working: Tensor  # In coordinates where the span is 0 to 1, so that float32 serves any offset.
    noisy: Tensor  # In noise deviations, with the missing pixels filled in.
    missing: Tensor  # No measurement, or one that the network must not see.
    masked: Tensor  # Returned as they are.
    levelling: Tensor  # (N, H, W, 2): the scale and offset that undo it; or (N, H, W, 0).

    def __getitem__(self, key: Any) -> "Stabilised":
        return Stabilised(*(part[key] for part in vars(self).values()))

    def unlevelled(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """As the spline alone would have given them, and what their detail was divided by."""
        if not self.levelling.numel():
            return images, None
        scale, offset = self.levelling.unbind(3)
        return offset.addcmul(scale, images), scale

    def as_a_neighbour(self) -> "Stabilised":
        """Many wait so, and hold no more than they must."""
        none, nowhere = self.raw.new_empty(0), self.missing.new_zeros(()).expand_as(self.missing)
        missing, masked = (
            one if bad_pixels.has_any(one) else nowhere for one in (self.missing, self.masked)
        )
        return Stabilised(none, none, self.noisy, missing, masked, self.levelling)

    @classmethod
    def joined(cls, parts: list["Stabilised"]) -> "Stabilised":
        if len(parts) == 1:
            return parts[0]
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


class Stabiliser:
    """A transform on a device."""

    def __init__(self, transform: Transform, device: torch.device) -> None:
        self.transform, self.device, self.sign = transform, device, -1 if transform.inverted else 1
        self.origin, self.unit = transform.span[0], transform.span[1] - transform.span[0]
        self.span = self._tensor(np.sort(self.sign * transform.forward(transform.span)))
        knots, targets = (
            (part - self.origin) / self.unit
            for part in (transform.knots, transform.knots + transform.bias)
        )
        values = self.sign * transform.values
        way_back = self._tensor(values[:: self.sign]), self._tensor(targets[:: self.sign])
        self.forward = Lookup(self._tensor(knots), self._tensor(values))
        self._way_back = Lookup(*way_back)
        self._bias = way_back[0], self._tensor(transform.bias[:: self.sign] / self.unit)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.array(array, np.float32, order="C")).to(self.device)

    def upload(self, planes: NDArray[Any]) -> tuple[Tensor, Tensor, Tensor]:
        """`planes` as float32 and in working coordinates, and their absent pixels."""
        raw = self._tensor(planes)
        if np.can_cast(planes.dtype, np.float32):
            working = (raw - self.origin).div_(self.unit)
        else:  # Subtracting in float64 keeps noise that sits on a huge offset.
            working = self._tensor((np.asarray(planes, np.float64) - self.origin) / self.unit)
        missing = bad_pixels.absent(raw, self.transform.masks)
        return raw, bad_pixels.overwritten(working, missing, 0).clamp_(-_EXTREME, _EXTREME), missing

    def noise_at(self, working: Tensor) -> Tensor:
        """The deviation of raw pixels, in the image's units."""
        knots, noise = self.transform.knots, self.transform.noise
        table = (knots - self.origin) / self.unit, np.sqrt(noise.stabilised_variance(knots))
        return interpolate(working, *map(self._tensor, table))

    def filled(self, noisy: Tensor, missing: Tensor) -> Tensor:
        """As the network is shown them."""
        return bad_pixels.filled(bad_pixels.overwritten(noisy, missing, self.span[0]), missing)

    def deviation(self, denoised: Tensor, planes: Stabilised) -> Tensor:
        """Of the noise, in working coordinates."""
        denoised, scale = planes.unlevelled(denoised)
        slope = self._way_back.slope(denoised).abs_()
        return slope if scale is None else slope.mul_(scale)

    def inverse(
        self, denoised: Tensor, planes: Stabilised, variance: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """In working coordinates, the intensities and their noise's deviation, up to its sign.

        The bias comes of removing noise, so a pixel whose `variance` is the noise's own has none.
        """
        denoised, scale = planes.unlevelled(denoised)
        expected, slope = self._way_back.with_slope(denoised)
        if variance is not None:
            raw = places_of(variance, _NEARLY_RAW[0])
            bias = interpolate(denoised[raw], *self._bias)
            expected[raw] -= ramp(variance[raw], _NEARLY_RAW) * bias
        return expected, slope if scale is None else slope.mul_(scale)
