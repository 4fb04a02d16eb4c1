"""Denoising a dask array lazily, with the same values however it is chunked."""

import itertools
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from numpy.typing import NDArray

from napari_noise2vst.image.chunks import Chunked, Index
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.run.job import Job
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.sweep import Sweep
from napari_noise2vst.run.windows import Window, cuts
from napari_noise2vst.support.progress import finish
from napari_noise2vst.survey import saved_fits
from napari_noise2vst.survey.probes import Place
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
    *passed_checks: object,
) -> NDArray[np.float32]:
    stack = outline.holding(indices, chunks)
    channel = stack.channel_of(window.planes[0])
    sweep = Sweep(Survey(stack, dict(zip(window.needed, probes, strict=False))), transforms, plan)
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
) -> Place:
    """Where a channel's probe is, once a saved fit is found to suit it."""
    survey = Survey(outline.holding(indices, chunks))
    if to_check is not None:
        saved_fits.check_noise(to_check, survey, channel)
    return survey.place(channel)


def _probe(
    outline: _Outline,
    plane: Plane,
    place: Place,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
) -> NDArray[Any]:
    return outline.holding(indices, chunks).read(plane, *place)[None]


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

    def probes(plane: Plane) -> TaskRef:
        key: Any = (f"probe-{name}", *plane)
        if key not in graph:
            place = TaskRef(examined[stack.channel_of(plane)])
            graph[key] = Task(key, _probe, outline, plane, place, *probed([plane]))
        return TaskRef(key)

    graph: dict[Any, Task] = {}
    examined = {channel: (f"survey-{name}", channel) for channel in range(stack.channel_count)}
    for channel, key in examined.items():
        to_check = vst and transforms.get(channel)
        graph[key] = Task(
            key, _examine, outline, channel, to_check, *probed(survey.examined(channel))
        )
    checks = [TaskRef(examined[channel]) for channel in transforms if vst is not None]
    cores = [
        cuts(range(stack.size(axis)), 1)
        if axis in "CS"
        else tiler.aligned(axis, chunks, max(1, tiler.halo.get(axis, 0)))
        for axis, chunks in zip(stack.axes, source.chunks, strict=True)
    ]
    for numbered in itertools.product(*map(enumerate, cores)):
        index, core = zip(*numbered, strict=True)
        window = tiler.around(dict(zip(stack.axes, core, strict=True)))
        channels = stack.with_its_samples(stack.channel_of(window.planes[0]))
        own = {channel: transforms[channel] for channel in channels if channel in transforms}
        needed = needing([stack.key(plane, *window.read) for plane in window.needed])
        given = List(*map(probes, window.needed if plan.needs_probe else ()))
        arguments = (outline, window, own, plan, *needed, given, *checks)
        graph[name, *index] = Task((name, *index), _denoise, *arguments)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=[source])
    chunks = tuple(tuple(map(len, along)) for along in cores)
    result: da.Array = da.Array(layers, name, chunks, dtype=np.float32).rechunk(source.chunks)
    return result
