"""From the network's estimates to the result: what is plain comes back, and so does the flux."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat

from torch import Tensor

from napari_noise2vst.image.stack import Rectangle
from napari_noise2vst.networks.filters import (
    CELL,
    blurred_cells,
    cell_sums,
    mean_under,
    over_pixels,
    ramp,
)
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.steps import blending, fallback, flux
from napari_noise2vst.steps.estimating import Estimates
from napari_noise2vst.steps.neighbours import Neighbour, series_of
from napari_noise2vst.steps.shapes import giving_back
from napari_noise2vst.steps.shapes.kind import Seen
from napari_noise2vst.steps.stabilising import Stabilised, Stabiliser

_ALONE = (1.0, 3.0)  # The neighbours' weight, up to which a plane is on its own.
_area = partial(blurred_cells, width=10.0)  # Over which that weight is averaged.


def halo_of_blending() -> int:
    return blending.HALO + giving_back.HALO_IN_TIME


def halo_of(is_blended: bool) -> int:
    return fallback.HALO + giving_back.HALO + flux.HALO + is_blended * halo_of_blending()


def _squared_error(moved: Tensor) -> Tensor:
    """Of pixels that were `moved` from their expected value. Their neighbours share the doubt."""
    return moved.square_().add_(over_pixels(cell_sums(moved), moved), alpha=CELL**-2)


@dataclass(frozen=True)
class Finishing:
    stabiliser: Stabiliser
    axes: Sequence[Sequence[Sequence[Neighbour]]]  # For each axis and plane, its neighbours.
    keeps_near_flux: bool
    needs_error: bool

    def _seen(self, planes: Stabilised, estimates: Estimates, is_blended: bool) -> Seen:
        noisy, weight = planes.noisy, estimates.weight
        correlation = self.stabiliser.transform.correlation
        denoised, variance = fallback.filtered(
            noisy, estimates.denoised, estimates.variance, correlation
        )
        alone = 1 - ramp(mean_under(_area, weight), _ALONE)
        deviation = self.stabiliser.deviation(denoised, planes)
        return Seen(noisy, denoised, variance, deviation, correlation, weight, alone, is_blended)

    def _changes(self, seen: Seen, place: Rectangle) -> Iterator[giving_back.Plain]:
        for along in self.axes:
            series = map(series_of, seen.noisy, seen.denoised, along, repeat(place))
            yield from giving_back.in_time(seen, list(series))

    def __call__(
        self, planes: Stabilised, estimates: Estimates, place: Rectangle, recording: Tensor | None
    ) -> list[Tensor]:
        """The fields of `Finished`, for the `planes` that lie at `place` of their neighbours."""
        seen = self._seen(planes, estimates, recording is not None)
        back = giving_back.plain_part(seen.noisy - seen.denoised, giving_back.in_space(seen))
        variance = seen.variance.addcmul(back, back).clamp_(max=1)
        expected, deviation = self.stabiliser.inverse(back.add_(seen.denoised), planes, variance)
        limits = bad_pixels.local_range(planes.working, planes.missing)

        def with_changes(result: Tensor) -> Tensor:
            """They are fitted to intensities: with few photons, the inverse dims what is dark."""
            removed = (planes.working - result).div_(deviation).nan_to_num_(0, 0, 0)
            removed = bad_pixels.overwritten(removed, planes.masked, 0)
            back = giving_back.plain_part(removed, self._changes(seen, place))
            return back.mul_(deviation).add_(result)

        alone, coarse = seen.alone * self.keeps_near_flux, seen.correlation.coarse_deviation
        near, bayer = (
            flux.near_share(variance, alone, coarse),
            self.stabiliser.transform.noise.bayer,
        )
        result = with_changes(expected) if self.axes and recording is None else expected
        result = flux.kept(planes, result, limits, deviation, near, bool(bayer))
        if not self.needs_error and recording is None:
            return [result]
        squared = _squared_error(result - expected).addcmul_(variance, deviation.square())
        if recording is None:
            return [result, squared, deviation]
        # A whole recording damps changes too, so there they come back last.
        blended, squared = blending.blended(result, squared, recording)
        result = with_changes(blended).clamp_(
            limits[0].minimum(blended), limits[1].maximum(blended)
        )
        result.lerp_(blended, blending.sufficiency(recording))
        return [result, squared.add_(_squared_error(result - blended))]
