"""Denoising a dask array lazily, with the same values however it is chunked."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from numpy.typing import NDArray

from napari_noise2vst.image.chunks import Chunked, Index
from napari_noise2vst.image.stack import Plane, Rectangle, Stack
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.run.dask_layer import Box, GroupedLayer
from napari_noise2vst.run.job import Job
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.recordings import Study, carry_out, find_shifts, studies_for, suits
from napari_noise2vst.run.sweep import Sweep
from napari_noise2vst.run.windows import Window, cuts
from napari_noise2vst.steps.recording import Shared
from napari_noise2vst.support.progress import finish
from napari_noise2vst.survey import saved_fits
from napari_noise2vst.survey.marks import Correction, Marks, marks_of, planes_for_marks
from napari_noise2vst.survey.surveying import Survey
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Transform


class _Outline:
    """The stack without its pixels, of which a task is given only the chunks that it needs."""

    def __init__(self, stack: Stack, chunks: tuple[tuple[int, ...], ...]) -> None:
        self.form = (stack.data.shape, stack.data.dtype, chunks)
        self.axes, self.metadata = stack.axes, stack.metadata

    def holding(self, indices: tuple[Index, ...], chunks: list[NDArray[Any]]) -> Stack:
        data = Chunked(*self.form, dict(zip(indices, chunks, strict=True)).__getitem__)
        data.chunks = ()  # They are decoded already, so there is nothing to remember.
        return Stack(data, self.axes, self.metadata)


def _denoise(
    outline: _Outline,
    window: Window,
    transforms: dict[int, Transform],
    plan: Plan,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
    probes: list[NDArray[Any]],
    corrections: list[Correction | None],
    studies: list[Shared],
    *passed_checks: object,
) -> NDArray[np.float32]:
    stack = outline.holding(indices, chunks)
    channel = stack.channel_of(window.planes[0])
    probed = dict(zip(window.needed, probes, strict=False))
    survey = Survey(stack, probed, dict(zip(window.needed, corrections, strict=False)))
    wanted = studies_for(plan, window, window.planes) if studies else []
    studied = dict(zip(wanted, studies, strict=True))
    sweep = Sweep(survey, transforms, plan, studies=studied)
    result = np.empty([len(core) for core in window.core.values()], np.float32)
    for produced in sweep.run(sweep.windows(channel, window.core)):
        produced.piece.place(stack, result, window.core)
    return result


def _examine(
    outline: _Outline,
    channel: int,
    to_check: Transform | None,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
) -> Rectangle:
    """Where a channel's probe is, once a saved fit is found to suit it."""
    survey = Survey(outline.holding(indices, chunks))
    if to_check is not None:
        saved_fits.check_noise(to_check, survey, channel)
    return survey.place(channel)


def _probe(
    outline: _Outline,
    plane: Plane,
    place: Rectangle,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
) -> NDArray[Any]:
    return outline.holding(indices, chunks).read(plane, *place)[None]


def _marks(
    outline: _Outline,
    channel: int,
    transform: Transform,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
) -> Marks | None:
    return marks_of(outline.holding(indices, chunks), channel, transform)


def _correction(
    outline: _Outline,
    plane: Plane,
    marks: Marks | None,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
) -> Correction | None:
    return marks.correction(outline.holding(indices, chunks).read(plane)) if marks else None


def _shifts(
    outline: _Outline, planes: list[Plane], transform: Transform, probes: list[NDArray[Any]]
) -> Floats:
    survey = Survey(outline.holding((), []), dict(zip(planes, probes, strict=True)))
    return find_shifts(survey, planes, transform)


def _study(
    outline: _Outline,
    study: Study,
    plan: Plan,
    transform: Transform,
    shifts: Floats,
    corrections: list[Correction | None],
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
) -> Shared:
    corrected = dict(zip(study.planes(plan), corrections, strict=False))
    survey = Survey(outline.holding(indices, chunks), corrections=corrected)
    return carry_out(study, survey, plan, transform, shifts)


def denoise_lazily(job: Job, vst: VST | None) -> da.Array:
    """Without `vst` the fit happens now. With one nothing is read, and its check is a task."""
    stack, plan, survey = job.stack, job.plan, job.survey
    if vst is None:
        finish(job.fit())
        transforms = job.transforms
    else:
        saved_fits.check_channels(vst, stack, job.channels)
        transforms = {channel: vst.fitted[channel] for channel in job.channels}
    source: Any = stack.data
    tiler, outline = plan.reading, _Outline(stack, source.chunks)
    stored = Chunked(*outline.form, source.blocks.__getitem__)
    name = f"noise2vst-{tokenize(source, stack.axes, transforms, plan, vst is None)}"

    def needing(keys: list[Any]) -> tuple[tuple[Index, ...], List]:
        indices = tuple({index: None for key in keys for index in stored.touched(key)})
        return indices, List(*(TaskRef((source.name, *index)) for index in indices))

    def probed(planes: list[Plane]) -> tuple[tuple[Index, ...], List]:
        return needing([stack.key(plane, *at) for plane in planes for at in survey.searched])

    def once(work: Callable[..., Any], label: tuple[int, ...], given: Callable[[], Any]) -> TaskRef:
        key: Any = (f"{work.__name__.strip('_')}-{name}", *label)
        if key not in graph:
            graph[key] = Task(key, work, outline, *given())
        return TaskRef(key)

    def probes(plane: Plane) -> TaskRef:
        place = TaskRef(examined[stack.channel_of(plane)])
        return once(_probe, plane, lambda: (plane, place, *probed([plane])))

    def marks(channel: int) -> TaskRef:
        def given() -> tuple[Any, ...]:
            keys = list(map(stack.key, planes_for_marks(stack, channel)))
            return channel, transforms[channel], *needing(keys)

        return once(_marks, (channel,), given)

    def correction(plane: Plane) -> TaskRef:
        own = marks(stack.channel_of(plane))
        return once(_correction, plane, lambda: (plane, own, *needing([stack.key(plane)])))

    def corrections(planes: list[Plane]) -> List:
        are_repaired = plan.repairs and stack.channel_of(planes[0]) in transforms
        return List(*map(correction, planes if are_repaired else ()))

    def studied(study: Study) -> TaskRef:
        transform, block = transforms[stack.channel_of(study.first)], (*study.first, study.block)

        def given() -> tuple[Any, ...]:
            planes, place = study.planes(plan), plan.tiles[study.tile].read
            shifts = once(_shifts, block, lambda: (planes, transform, List(*map(probes, planes))))
            chunks = needing([stack.key(plane, *place) for plane in planes])
            return study, plan, transform, shifts, corrections(planes), *chunks

        return once(_study, (*block, study.tile), given)

    graph: dict[Any, Task] = {}
    examined = {channel: (f"survey-{name}", channel) for channel in range(stack.channel_count)}
    for channel, key in examined.items():
        to_check = vst and transforms.get(channel)
        graph[key] = Task(
            key, _examine, outline, channel, to_check, *probed(survey.examined(channel))
        )
    checks = [TaskRef(examined[channel]) for channel in transforms if vst is not None]

    def cores(are_grouped: bool) -> list[list[range]]:
        """As near to the source's chunks as is worth their halo."""
        return [
            cuts(range(stack.size(axis)), 1)
            if axis in "CS"
            else tiler.aligned(
                axis, along, tiler.halo.get(axis, 1) if are_grouped or axis in "YX" else 1
            )
            for axis, along in zip(stack.axes, source.chunks, strict=True)
        ]

    def denoising(key: Any, core: Box) -> Task:
        window = tiler.around(dict(zip(stack.axes, core, strict=True)))
        channels = stack.with_its_samples(stack.channel_of(window.planes[0]))
        own = {channel: transforms[channel] for channel in channels if channel in transforms}
        needed = needing([stack.key(plane, *window.read) for plane in window.needed])
        given = List(*map(probes, window.needed if plan.needs_probe else ()))
        is_whole = plan.whole_axis and any(map(suits, own.values()))
        studies = List(*map(studied, studies_for(plan, window, window.planes) if is_whole else ()))
        arguments = (
            outline,
            window,
            own,
            plan,
            *needed,
            given,
            corrections(window.needed),
            studies,
            *checks,
        )
        return Task(key, _denoise, *arguments)

    layer = GroupedLayer(name, cores(False), cores(True), denoising, graph)
    layers = HighLevelGraph.from_collections(name, layer, dependencies=[source])
    chunks = tuple(tuple(map(len, along)) for along in cores(False))
    result: da.Array = da.Array(layers, name, chunks, dtype=np.float32).rechunk(source.chunks)
    return result
