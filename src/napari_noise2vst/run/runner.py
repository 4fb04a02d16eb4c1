"""Executing one channel's windows, in sizes that the device can hold."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.image.stack import Plane
from napari_noise2vst.networks import table
from napari_noise2vst.networks.contract import BuiltinDenoiser, Denoiser
from napari_noise2vst.networks.devices import is_out_of_memory, repeatable
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.threads import Crew, Done, Part, free_cores
from napari_noise2vst.noise import awkward
from napari_noise2vst.run.matching import matches
from napari_noise2vst.run.neighbours import Neighbour
from napari_noise2vst.run.pipeline import Company, Pipeline
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.samples import Fellow
from napari_noise2vst.run.stabilising import Stabilised, Stabiliser
from napari_noise2vst.run.surveying import Survey, survey
from napari_noise2vst.run.windows import Window, as_slice, cuts
from napari_noise2vst.support.progress import finish
from napari_noise2vst.vst.transform import Transform

_CPU_PART = 512 * 512  # Small planes go through the network together, up to these pixels.
Outputs = dict[str, NDArray[np.float32]]  # By name: (planes, rows, columns) of a window's core.


@dataclass(frozen=True)
class Pixels:
    """What a window reads of one plane."""

    rectangle: NDArray[Any]
    probes: NDArray[Any]


Parcel = Mapping[Plane, Pixels]
BySample = Mapping[int, Transform]  # Of the samples that are denoised; without S, of sample 0.


@dataclass(frozen=True)
class _Ready:
    survey: Survey
    plane: Stabilised
    present: Tensor | None


def _present(plane: Stabilised) -> Tensor | None:
    if awkward.has_any(plane.missing) and awkward.has_any(holes := awkward.holes(plane.missing)):
        return (~holes[0]).float()
    return None


class Runner:
    """Keeps the planes that the next window may need, and halves for good when memory runs out."""

    def __init__(self, transforms: BySample, plan: Plan) -> None:
        self.plan, self._crew = plan, Crew()
        builtin = self._denoiser("builtin")
        assert isinstance(builtin, BuiltinDenoiser)
        self.builtin = builtin
        with repeatable(builtin.device):
            self.fitted = {n: Stabiliser(one, builtin.device) for n, one in transforms.items()}
        self.on_cpu = builtin.device.type == "cpu"
        self.tile = (
            table.CPU_TILE if self.on_cpu else table.NETWORKS[plan.settings.denoiser].gpu_tile
        )
        self._most_pixels = float("inf")
        self._place: tuple[slice, slice] | None = None
        self._ready: dict[Plane, _Ready] = {}

    def _denoiser(self, name: str, is_rgb: bool = False) -> Denoiser:
        settings = self.plan.settings
        return finish(load_denoiser(name, settings.device, settings.weights, is_rgb))

    def _in_parts(
        self, window: Window, planes: Sequence[Plane], kind: Callable[[Plane], object]
    ) -> list[list[Plane]]:
        """Runs of one `kind`, each as large as is best worked on at once."""
        most = (
            max(1, _CPU_PART * len(window.planes) // window.pixels) if self.on_cpu else len(planes)
        )
        runs = (list(alike) for _, alike in itertools.groupby(planes, kind))
        return [run[part.start : part.stop] for run in runs for part in cuts(range(len(run)), most)]

    def _each(self, work: Callable[[Part], Done], parts: Sequence[Part]) -> list[Done]:
        return self._crew.map(work, parts) if self.on_cpu else list(map(work, parts))

    def _prepare(self, window: Window, parcel: Parcel) -> None:
        plan, is_series = self.plan, bool(self.plan.series)
        needed = [plane for plane in window.needed if plan.sample_of(plane) in self.fitted]
        surveys = {plane: self._ready[plane].survey for plane in needed if plane in self._ready}
        self._ready = {plane: self._ready[plane] for plane in surveys if window.read == self._place}
        self._place = window.read

        def survey_of(plane: Plane) -> Survey:
            fitted = self.fitted[plan.sample_of(plane)]
            return surveys.get(plane) or survey(parcel[plane].probes, fitted, self.builtin, plan)

        def prepare(planes: list[Plane]) -> None:
            found = {plane: survey_of(plane) for plane in planes}
            for stabiliser, run in itertools.groupby(planes, lambda plane: found[plane].stabiliser):
                alike = list(run)
                ready = stabiliser.forward(np.stack([parcel[plane].rectangle for plane in alike]))
                for n, plane in enumerate(alike):
                    own = ready[n : n + 1]
                    present = _present(own) if is_series or plan.is_rgb else None
                    self._ready[plane] = _Ready(found[plane], own, present)

        new = [plane for plane in needed if plane not in self._ready]
        self._each(prepare, self._in_parts(window, new, plan.sample_of))

    def _neighbours(self, plane: Plane, axis: str) -> list[Neighbour]:
        others = {
            far: self._ready[other] for far, other in self.plan.reading.beside(plane, axis).items()
        }
        found = matches(
            self._ready[plane].survey.likeness,
            [other.survey.likeness for other in others.values()],
            self._ready[plane].survey.stabiliser.transform.correlation.coarse_deviation,
        )
        return [
            Neighbour(distance, match, other.plane.noisy[0], other.present)
            for (distance, other), match in zip(others.items(), found, strict=True)
        ]

    def _fellows(self, plane: Plane, parcel: Parcel) -> list[Fellow]:
        """Grey and magenta repeat a sample, noise and all, which is no evidence."""
        seen, fellows, sign = [parcel[plane].probes], [], self._ready[plane].survey.stabiliser.sign
        for other in self.plan.reading.beside(plane, "S").values() if self.plan.is_rgb else ():
            is_new = not any(
                np.array_equal(parcel[other].probes, one, equal_nan=True) for one in seen
            )
            if is_new and (ready := self._ready.get(other)):
                seen.append(parcel[other].probes)
                turn = sign * ready.survey.stabiliser.sign
                fellows.append(
                    Fellow(
                        turn * ready.plane.noisy[0],
                        ready.present,
                        turn * ready.survey.stabiliser.span,
                    )
                )
        return fellows

    def _estimate(
        self, pipeline: Pipeline, window: Window, region: Window, noisy: Tensor, company: Company
    ) -> Tensor:
        """The network's outputs over what `region` reads, tile by tile."""
        estimates = noisy.new_empty(2, len(noisy), *(len(region.padded[axis]) for axis in "YX"))
        for tile in self.plan.network.cut(region.padded, dict.fromkeys("YX", self.tile)):
            evidence = None
            if company:
                wide = self.plan.gate.around(tile.padded)
                evidence = pipeline.weigh(noisy, company, wide.within(window)[1]).part(*wide.inner)
            outputs = pipeline.estimate(noisy, company, tile.within(window)[1], evidence)
            for estimate, output in zip(estimates, outputs, strict=True):
                estimate[:, *tile.within(region)[0]] = output[:, *tile.inner]
        return estimates

    def _outputs(self, window: Window, fellows: Mapping[Plane, list[Fellow]]) -> dict[str, Tensor]:
        plan, region, (first, *_) = self.plan, self.plan.light.around(window.core), fellows
        denoiser: Denoiser = self.builtin
        if plan.settings.denoiser != "builtin":
            denoiser = self._denoiser(plan.settings.denoiser, len(fellows[first]) == table.RGB - 1)
        pipeline = Pipeline(self._ready[first].survey.stabiliser, denoiser, self.builtin)
        planes = Stabilised.joined([self._ready[plane].plane for plane in fellows])
        axes = [[self._neighbours(plane, axis) for plane in fellows] for axis in plan.series]
        company = Company(axes, list(fellows.values()), plan.sample_of(first))
        estimates = self._estimate(pipeline, window, region, planes.noisy, company)
        near = planes[:, *region.within(window)[1]]
        outputs = pipeline.finish(near, estimates.unbind(), plan)
        return {name: output[:, *region.inner] for name, output in outputs.items()}

    def _at_once(self, window: Window, parcel: Parcel) -> Outputs:
        self._prepare(window, parcel)
        fellows = {plane: self._fellows(plane, parcel) for plane in window.planes}
        kinds = self._in_parts(
            window,
            window.planes,
            lambda plane: (self._ready[plane].survey.stabiliser, len(fellows[plane])),
        )
        parts = self._each(
            lambda planes: self._outputs(window, {one: fellows[one] for one in planes}), kinds
        )
        return {
            name: torch.cat([part[name] for part in parts]).cpu().numpy()
            for name in self.plan.outputs
        }

    def __call__(self, window: Window, parcel: Parcel) -> Outputs:
        halves = self.plan.reading.halves(window)
        if window.pixels <= self._most_pixels or not halves:
            try:
                with torch.inference_mode(), free_cores(), repeatable(self.builtin.device):
                    return self._at_once(window, parcel)
            except RuntimeError as error:
                if not (halves and is_out_of_memory(error)):
                    raise
                self._most_pixels, self._ready = window.pixels - 1, {}
        parts = []
        for half in halves:
            place = half.within(window)[1]
            part = {p: Pixels(parcel[p].rectangle[place], parcel[p].probes) for p in half.needed}
            parts.append((half, self(half, part)))
        return _assembled(window, parts)


def _assembled(window: Window, parts: list[tuple[Window, Outputs]]) -> Outputs:
    numbers = {plane: number for number, plane in enumerate(window.planes)}
    shape = (len(numbers), len(window.core["Y"]), len(window.core["X"]))
    whole = {name: np.empty(shape, np.float32) for name in parts[0][1]}
    for part, outputs in parts:
        rows, columns = (as_slice(part.core[axis], window.core[axis].start) for axis in "YX")
        for name, values in outputs.items():
            whole[name][[numbers[plane] for plane in part.planes], rows, columns] = values
    return whole


def unchanged(window: Window, parcel: Parcel, transform: Transform | None, plan: Plan) -> Outputs:
    """The outputs of a channel that has no noise, or was not chosen and so has unknown noise."""
    raw = np.array([parcel[plane].rectangle[window.inner] for plane in window.planes], np.float32)
    error = np.broadcast_to(np.float32(np.nan if transform is None else 0), raw.shape)
    return {name: raw if name == "result" else error for name in plan.outputs}


def run_window(window: Window, parcel: Parcel, transforms: BySample, plan: Plan) -> Outputs:
    """A task for a dask worker, which loads the network for its first task and keeps it."""
    return Runner(transforms, plan)(window, parcel)
