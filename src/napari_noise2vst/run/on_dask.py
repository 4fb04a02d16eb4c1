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
from napari_noise2vst.image.patches import glance_places
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.run import checking
from napari_noise2vst.run.job import Job
from napari_noise2vst.run.sweep import Sweep
from napari_noise2vst.run.windows import Window, as_slice
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import finish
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
    transform: Transform | None,
    settings: Settings,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
    *passed_checks: None,
) -> NDArray[np.float32]:
    stack = outline.holding(indices, chunks)
    channel = stack.channel_of(window.planes[0])
    sweep = Sweep(stack, {} if transform is None else {channel: transform}, settings)
    result = np.empty([len(core) for core in window.core.values()], np.float32)
    for produced in sweep.run(sweep.windows(channel, window.core)):
        piece = produced.piece
        key = stack.key(piece.plane, piece.rows, piece.columns)
        place = (
            as_slice(range(at.start, at.stop), core.start)
            if isinstance(at, slice)
            else at - core.start
            for at, core in zip(key, window.core.values(), strict=True)
        )
        result[*place] = stack.oriented(piece.pixels)
    return result


def _check(
    outline: _Outline,
    whole: Stack,
    transform: Transform,
    channel: int,
    indices: tuple[Index, ...],
    chunks: list[NDArray[Any]],
) -> None:
    held = outline.holding(indices, chunks).data
    glance = [held[key] for key in glance_places(whole, channel)]
    checking.check_noise(transform, whole, channel, glance)


def denoise_lazily(job: Job, vst: VST | None) -> da.Array:
    """Without `vst` the fit happens now. With one nothing is read, and its check is a task."""
    stack, settings = job.stack, job.settings
    if vst is None:
        finish(job.fit())
        transforms = job.transforms
    else:
        checking.check_channels(vst, stack, job.channels)
        transforms = {channel: vst.fitted[channel] for channel in job.channels}
    source: Any = stack.data
    planner, outline = job.planner, _Outline(stack, source.chunks)
    stored = Chunked(*outline.form, source.blocks.__getitem__)
    name = f"noise2vst-{tokenize(source, stack.axes, transforms, settings, vst is None)}"

    def needing(keys: list[Any]) -> tuple[tuple[Index, ...], List]:
        indices = tuple({index: None for key in keys for index in stored.touched(key)})
        return indices, List(*(TaskRef((source.name, *index)) for index in indices))

    graph: dict[Any, Task] = {}
    checks = {channel: (f"check-{name}", channel) for channel in transforms if vst is not None}
    for channel, key in checks.items():
        places = glance_places(stack, channel)
        graph[key] = Task(
            key, _check, outline, stack, transforms[channel], channel, *needing(places)
        )
    cores = [
        planner.aligned(
            axis,
            (1,) * stack.size(axis) if axis in "CS" else chunks,
            max(1, planner.context.get(axis, 0)),
        )
        for axis, chunks in zip(stack.axes, source.chunks, strict=True)
    ]
    for numbered in itertools.product(*map(enumerate, cores)):
        index, core = zip(*numbered, strict=True)
        window = planner.around(dict(zip(stack.axes, core, strict=True)))
        transform = transforms.get(stack.channel_of(window.planes[0]))
        needed = needing([stack.key(plane, *window.read) for plane in window.needed])
        arguments = (outline, window, transform, settings, *needed, *map(TaskRef, checks.values()))
        graph[name, *index] = Task((name, *index), _denoise, *arguments)
    layers = HighLevelGraph.from_collections(name, graph, dependencies=[source])
    chunks = tuple(tuple(map(len, along)) for along in cores)
    result: da.Array = da.Array(layers, name, chunks, dtype=np.float32).rechunk(source.chunks)
    return result
