"""Executing one channel's windows, in sizes that the device can hold."""

import gc
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_noise2vst.errors import is_out_of_memory
from napari_noise2vst.image.stack import Plane, Rectangle
from napari_noise2vst.networks import table
from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.devices import repeatable
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.threads import Done, Part, ThreadPool, free_cores
from napari_noise2vst.noise import bad_pixels
from napari_noise2vst.run.pixels import Parcel
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.windows import Window, as_slice, cuts
from napari_noise2vst.steps.colours import OtherColour
from napari_noise2vst.steps.estimating import Neighbourhood, Tile
from napari_noise2vst.steps.neighbours import Helping, Neighbour
from napari_noise2vst.steps.pipeline import Finished, Pipeline
from napari_noise2vst.steps.stabilising import Stabilised
from napari_noise2vst.support import memory
from napari_noise2vst.support.progress import finish, stop_if_signalled
from napari_noise2vst.survey.colour import is_a_picture
from napari_noise2vst.survey.frames import Frames
from napari_noise2vst.survey.registration import Landmarks, landmarks_of
from napari_noise2vst.vst.transform import Transform

_CPU_PART = 512 * 512  # Small planes go through the network together, up to these pixels.
_WORTH_TRYING = 2**20  # Pixels. A smaller window is mostly halo.
_PLANES_AT_WORK, _BYTES_FOR_A_TILE = 18, [2**22] * 48
Outputs = dict[str, NDArray[np.float32]]  # By name: (planes, rows, columns) of a window's core.


BySample = Mapping[int, Transform]  # Of the samples that are denoised; without S, of sample 0.


@dataclass(frozen=True)
class _Ready:
    plane: Stabilised
    helping: Helping


def _present(plane: Stabilised) -> Tensor | None:
    if bad_pixels.has_any(plane.missing) and bad_pixels.has_any(
        holes := bad_pixels.holes(plane.missing)
    ):
        return (~holes[0]).float()
    return None


class WindowDenoiser:
    """Keeps the planes that the next window may need, and halves for good when memory runs out."""

    def __init__(self, transforms: BySample, plan: Plan, frames: Frames) -> None:
        self.plan, self._frames, self._pool = plan, frames, ThreadPool()
        self.device = self._denoiser(table.DEFAULT).device
        with repeatable(self.device):
            self.fitted = {n: Pipeline(one, self.device) for n, one in transforms.items()}
        self.on_cpu = self.device.type == "cpu"
        self.tile = (
            table.CPU_TILE if self.on_cpu else table.NETWORKS[plan.settings.denoiser].gpu_tile
        )
        self._most_pixels, self._tried = float("inf"), _WORTH_TRYING
        self._place: Rectangle | None = None
        self._ready: dict[Plane, _Ready] = {}
        self._pipelines: dict[Plane, Pipeline] = {}
        self._landmarks: dict[Plane, Landmarks | None] = {}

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

    def _each(
        self, work: Callable[[Part], Done], parts: Sequence[Part], on_the_host: bool = False
    ) -> list[Done]:
        def unless_stopped(part: Part) -> Done:
            stop_if_signalled()
            return work(part)

        return list((self._pool.map if self.on_cpu or on_the_host else map)(unless_stopped, parts))

    def _pipeline(self, plane: Plane, probe: NDArray[Any]) -> Pipeline:
        if plane not in self._pipelines:
            pipeline = self.fitted[self.plan.sample_of(plane)]
            if self.plan.has_several_planes and pipeline.transform.is_guarded:
                own = self._frames.own_transform(plane, probe, pipeline.transform)
                pipeline = Pipeline(own, self.device) if own else pipeline
            self._pipelines[plane] = pipeline
        return self._pipelines[plane]

    def _survey(self, plane: Plane, probe: NDArray[Any]) -> None:
        """On the host, so that no plane waits for a GPU."""
        pipeline = self._pipeline(plane, probe)
        if self.plan.series and plane not in self._landmarks:
            _, working, absent = pipeline.on_the_host.stabiliser.upload(probe)
            stabilised = pipeline.on_the_host.stabiliser.forward(working)
            deviation = pipeline.transform.correlation.coarse_deviation
            self._landmarks[plane] = landmarks_of(stabilised, absent, deviation)

    def _forget_all_but(self, window: Window) -> None:
        if window.read != self._place:
            self._place, self._ready = window.read, {}
        for held in (self._ready, self._pipelines, self._landmarks):
            for plane in held.keys() - window.needed:
                del held[plane]

    def _prepare(self, window: Window, parcel: Parcel) -> None:
        plan = self.plan
        needed = [plane for plane in window.needed if plan.sample_of(plane) in self.fitted]

        def prepare(planes: list[Plane]) -> None:
            for pipeline, run in itertools.groupby(planes, self._pipelines.__getitem__):
                alike = list(run)
                ready = pipeline.stabilise(np.stack([parcel[plane].repaired for plane in alike]))
                for n, plane in enumerate(alike):
                    own = ready[n : n + 1]
                    helping = Helping(own.noisy[0], _present(own))
                    own = own.as_a_neighbour() if plan.series else own
                    self._ready[plane] = _Ready(own, helping)

        new = [plane for plane in needed if plane not in self._ready]
        self._each(lambda plane: self._survey(plane, parcel[plane].probe), new)
        self._each(prepare, self._in_parts(window, new, plan.sample_of))

    def _neighbours(self, plane: Plane, axis: str) -> list[Neighbour]:
        """A frame that was saved twice is no evidence for itself, and counts once for others."""
        beside, marks = self.plan.reading.beside(plane, axis), self._landmarks
        others = {}
        for distance, other in beside.items():
            nearer = beside.get(distance - (1 if distance > 0 else -1), plane)
            if not (
                (its := marks[other]) and any(its.are_those_of(marks[n]) for n in (plane, nearer))
            ):
                others[distance] = other
        found = self._frames.registrations(plane, list(others.values()), self._landmarks)
        return [
            Neighbour(distance, by, self._ready[other].helping)
            for (distance, other), by in zip(others.items(), found, strict=True)
        ]

    def _colours(self, plane: Plane, parcel: Parcel) -> list[OtherColour]:
        """Grey and magenta repeat a sample, noise and all, which is no evidence."""
        seen, colours = [(parcel[plane].probe, self._pipelines[plane].transform.noise)], []
        for other in self.plan.reading.beside(plane, "S").values() if self.plan.is_rgb else ():
            probe = parcel[other].probe
            is_new = not any(np.array_equal(probe, one, equal_nan=True) for one, _ in seen)
            if is_new and other in self._ready:
                its_own = self._ready[other].helping
                seen.append((probe, self._pipelines[other].transform.noise))
                own, its = (self._pipelines[one].stabiliser for one in (plane, other))
                turn = own.sign * its.sign
                colours.append(OtherColour(turn * its_own.noisy, its_own.present, turn * its.span))
        return colours if len(seen) == table.RGB and is_a_picture(seen) else []

    def _tiles(self, window: Window, region: Window) -> list[Tile]:
        return [
            Tile(*tile.within(window), self.plan.gate.around(tile.padded).within(window)[1])
            for tile in self.plan.network.cut(region.padded, dict.fromkeys("YX", self.tile))
        ]

    def _expected(self, planes: Sequence[Plane], parcel: Parcel) -> Tensor | None:
        """In the working units of the planes' own transform."""
        if parcel[planes[0]].expected is None:
            return None
        expected = torch.from_numpy(np.array([parcel[plane].expected for plane in planes]))
        usual, own = self.fitted[0].stabiliser, self._pipelines[planes[0]].stabiliser
        expected[:, :2] *= usual.unit / own.unit
        expected[:, 0] += (usual.origin - own.origin) / own.unit
        return expected

    def _whole(self, plane: Plane, parcel: Parcel) -> Stabilised:
        if not self.plan.series:
            return self._ready[plane].plane
        raw, working, _ = self._pipelines[plane].stabiliser.upload(parcel[plane].repaired[None])
        own = self._ready[plane].plane
        missing, masked = own.missing.contiguous(), own.masked.contiguous()
        return Stabilised(raw, working, own.noisy, missing, masked, own.levelling)

    def _outputs(
        self, window: Window, parcel: Parcel, colours: Mapping[Plane, list[OtherColour]]
    ) -> dict[str, Tensor]:
        plan, region, (first, *_) = self.plan, self.plan.restoring.around(window.core), colours
        axes = [[self._neighbours(plane, axis) for plane in colours] for axis in plan.series]
        place, expected = region.within(window)[1], self._expected(list(colours), parcel)
        planes = Stabilised.joined([self._whole(plane, parcel) for plane in colours])
        finished = (pipeline := self._pipelines[first]).denoise(
            planes,
            self._denoiser(plan.settings.denoiser, len(colours[first]) == table.RGB - 1),
            Neighbourhood(axes, list(colours.values()), plan.sample_of(first)),
            place,
            self._tiles(window, region),
            plan.outputs != ("result",),
            None if expected is None else expected[..., *place].to(self.device),
        )
        outputs = pipeline.outputs(
            planes[:, *place], finished, bool(axes), plan.settings.strength, plan.outputs
        )
        return {name: output[:, *region.inner] for name, output in outputs.items()}

    def _by_the_whole(self, window: Window, parcel: Parcel, plane: Plane) -> dict[str, Tensor]:
        """Of a plane that the whole recording explains, which needs no network."""
        plan, pipeline = self.plan, self._pipeline(plane, parcel[plane].probe).on_the_host
        planes = pipeline.stabilise(parcel[plane].repaired[None])[:, *window.inner]
        expected = self._expected([plane], parcel)
        assert expected is not None
        result, error, _ = expected[..., *window.inner].unbind(1)
        finished = Finished(result, error.square())
        return pipeline.outputs(planes, finished, True, plan.settings.strength, plan.outputs)

    def _at_once(self, window: Window, parcel: Parcel) -> Outputs:
        if all(parcel[plane].is_explained(window.inner) for plane in window.planes):
            parts = self._each(
                partial(self._by_the_whole, window, parcel), window.planes, on_the_host=True
            )
        else:
            self._prepare(window, parcel)
            colours = {plane: self._colours(plane, parcel) for plane in window.planes}
            kinds = self._in_parts(
                window, window.planes, lambda plane: (self._pipelines[plane], len(colours[plane]))
            )
            parts = self._each(
                lambda planes: self._outputs(window, parcel, {one: colours[one] for one in planes}),
                kinds,
            )
        return {
            name: (torch.cat([part[name] for part in parts]) if parts[1:] else parts[0][name])
            .cpu()
            .numpy()
            for name in self.plan.outputs
        }

    def _make_sure_of_room(self, window: Window) -> None:
        """Under a limit on memory, torch's CPU kernels may crash where they should raise.

        So each size is tried once, for the middle of a series, and before the heap has gaps.
        """
        area = window.pixels // len(window.planes)
        if self.on_cpu and area > self._tried:
            beside = sum(
                min(self.plan.sizes[a] - 1, 2 * far) for a, far in self.plan.series.items()
            )
            memory.try_to_hold([4 * area] * (beside + _PLANES_AT_WORK) + _BYTES_FOR_A_TILE)
            self._tried = area

    def __call__(self, window: Window, parcel: Parcel) -> Outputs:
        halves = self.plan.reading.halves(window)
        if window.pixels <= self._most_pixels or not halves:
            try:
                self._forget_all_but(window)
                self._make_sure_of_room(window)
                with torch.inference_mode(), free_cores(), repeatable(self.device):
                    return self._at_once(window, parcel)
            except (RuntimeError, MemoryError) as error:
                if not (halves and is_out_of_memory(error)):
                    raise
            self._most_pixels, self._ready = window.pixels - 1, {}
            gc.collect()  # What failed on another thread is held by its traceback, in a cycle.
            if self.on_cpu:
                memory.save_at_any_cost()
        parts = []
        for half in halves:
            place = half.within(window)[1]
            part = {plane: parcel[plane][place] for plane in half.needed}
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


def unchanged(window: Window, parcel: Parcel, plan: Plan) -> Outputs:
    """The outputs of a channel that was not chosen or showed no noise, whose error is unknown."""
    raw = np.array([parcel[plane].repaired[window.inner] for plane in window.planes], np.float32)
    error = np.broadcast_to(np.float32(np.nan), raw.shape)
    return {name: raw if name == "result" else error for name in plan.outputs}


def run_window(window: Window, parcel: Parcel, transforms: BySample, plan: Plan) -> Outputs:
    """A task for a dask worker, which loads the network for its first task and keeps it."""
    return WindowDenoiser(transforms, plan, Frames())(window, parcel)
