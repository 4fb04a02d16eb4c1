"""The arithmetic of denoising stabilised planes: the network, the guards, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import torch
from torch import Tensor

from napari_noise2vst.networks.contract import BuiltinDenoiser, Denoiser
from napari_noise2vst.networks.gate import Evidence
from napari_noise2vst.noise import awkward
from napari_noise2vst.run.light import doubt_of, with_each_sites_light, with_its_light
from napari_noise2vst.run.neighbours import Neighbour, Rectangle, of_neighbours
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.samples import Fellow, as_rgb, of_fellows
from napari_noise2vst.run.stabilising import Stabilised, Stabiliser
from napari_noise2vst.run.steep import mend

_LARGEST_CHANGE = 12.0  # In noise deviations: more than this was not noise.
# Expected squared errors, in noise variances. With less unseen, real images have under 88% of
# their errors within twice the uncertainty.
_UNSEEN, _UNSEEN_IN_A_SERIES, _SURELY_SOMETHING = 0.0265, 0.0223, 0.0006
_SPOT_IN_A_PATTERN = 4.5  # There a sharp spot is known only by how much would be taken from it.


def with_unseen_detail(error: Tensor, is_in_a_series: bool) -> Tensor:
    """Real specimens have texture too faint to be seen, except where there is surely nothing."""
    unseen = _UNSEEN_IN_A_SERIES if is_in_a_series else _UNSEEN
    return error.maximum((error / _SURELY_SOMETHING).pow_(3).clamp_(max=1).mul_(unseen))


@dataclass(frozen=True)
class Company:
    """What may help each of several planes."""

    axes: Sequence[Sequence[Sequence[Neighbour]]]  # For each axis and plane, its neighbours.
    fellows: Sequence[Sequence[Fellow]]  # For each plane, the other samples of its RGB image.
    sample: int

    def __bool__(self) -> bool:
        return bool(self.axes) or any(self.fellows)


class Pipeline:
    """For planes of one transform. `builtin` also gives the published networks' expected error."""

    def __init__(
        self, stabiliser: Stabiliser, denoiser: Denoiser, builtin: BuiltinDenoiser
    ) -> None:
        self.stabiliser, self.denoiser, self.builtin = stabiliser, denoiser, builtin
        self.correlation = stabiliser.transform.correlation

    def weigh(self, noisy: Tensor, company: Company, place: Rectangle) -> Evidence:
        """What their `company` says of the rectangle of `noisy` at `place`."""
        images = noisy[:, *place]
        kinds = [partial(of_neighbours, neighbours=along) for along in company.axes]
        kinds += [partial(of_fellows, fellows=company.fellows)] * any(company.fellows)
        return reduce(
            add,
            (
                self.builtin.weigh(images, *kind(images, place=place), self.correlation)
                for kind in kinds
            ),
        )

    def _published(self, images: Tensor, company: Company, place: Rectangle) -> Tensor:
        span, results = self.stabiliser.span, []
        if self.denoiser.row.samples == 1:
            return self.denoiser.covering(images, self.correlation, span)
        for image, fellows in zip(images, company.fellows, strict=True):
            rgb, whole_span = as_rgb(image, span, company.sample, fellows, place)
            results.append(
                self.denoiser.covering(rgb, self.correlation, whole_span)[company.sample]
            )
        return torch.stack(results)

    def estimate(
        self, noisy: Tensor, company: Company, place: Rectangle, evidence: Evidence | None
    ) -> tuple[Tensor, Tensor]:
        """The rectangle denoised, and its expected squared error."""
        images = noisy[:, *place]
        denoised, error = self.builtin.estimate(images, self.correlation, evidence)
        if self.denoiser is not self.builtin:
            published = self._published(images, company, place)
            denoised, error = published, error.add_((published - denoised).square_()).clamp_(max=1)
        return denoised, error

    def finish(
        self,
        planes: Stabilised,
        estimates: Sequence[Tensor],
        plan: Plan,
    ) -> dict[str, Tensor]:
        """The named outputs, in the image's units."""
        strength, outputs = plan.settings.strength, plan.outputs
        stabiliser, (denoised, error) = self.stabiliser, estimates
        if stabiliser.is_guarded:
            mend(planes.noisy, denoised, error, self.correlation)
            change = (denoised - planes.noisy).clamp_(-_LARGEST_CHANGE, _LARGEST_CHANGE)
            if stabiliser.transform.patterned:
                change.masked_fill_(change.abs() > _SPOT_IN_A_PATTERN, 0)
            denoised = change.add_(planes.noisy)
        expected, deviation = stabiliser.inverse(denoised, planes)
        result = expected
        if stabiliser.is_guarded:
            limits = awkward.local_range(planes.working, planes.missing)
            # A colour network is chosen for the paper's figures, which colour noise would spoil.
            doubt: Tensor | float = 0.0
            if self.denoiser.row.samples == 1:
                doubt = doubt_of(error, bool(plan.series), self.correlation.coarse_deviation)
            expected.clamp_(*limits)
            raw = (
                expected.where(planes.kept, planes.working)
                if awkward.has_any(planes.kept)
                else planes.working
            )
            noise = awkward.overwritten(deviation, planes.kept, 0)
            keep = with_each_sites_light if stabiliser.transform.sites else with_its_light
            result = keep(raw, expected, noise, limits, doubt)
        removed = awkward.overwritten(planes.working - result, planes.kept, 0).mul_(stabiliser.unit)
        # Taken from the raw pixel, so that what was not changed comes back to the last bit.
        found = {"result": planes.raw.sub(removed, alpha=strength)}
        if not {"uncertainty", "predicted error"}.isdisjoint(outputs):
            # Whatever moves a pixel from its expected value adds to its expected error.
            error = error + ((result - expected) / deviation).nan_to_num_(0, 0, 0).square_()
            for name, squared in (
                ("predicted error", error),
                ("uncertainty", with_unseen_detail(error, bool(plan.series))),
            ):
                sigma = (
                    squared.masked_fill(planes.kept, 1).sqrt_().mul_(deviation * stabiliser.unit)
                )
                found[name] = sigma.hypot_((1 - strength) * removed).masked_fill_(
                    ~planes.raw.isfinite(), torch.nan
                )
        return {name: found[name] for name in outputs}
