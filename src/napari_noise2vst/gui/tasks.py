"""What the docks run on their threads. Whatever loads torch is imported there, not here."""

import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.batch.outcomes import Summary
from napari_noise2vst.batch.request import Request
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.check.tally import Tally
from napari_noise2vst.gui.layers.saved_fits import for_layers
from napari_noise2vst.gui.layers.snapshot import full_resolution
from napari_noise2vst.gui.picker import Choice
from napari_noise2vst.gui.warm_up import load_the_core
from napari_noise2vst.image.display import typical_values
from napari_noise2vst.image.pieces import Piece, Produced
from napari_noise2vst.image.stack import Array, Plane, Stack
from napari_noise2vst.image.views import sliced
from napari_noise2vst.io.record import Account
from napari_noise2vst.io.watching import watch
from napari_noise2vst.run.storage import Storage
from napari_noise2vst.run.windows import Cores, as_slice
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress, relay
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Transform

if TYPE_CHECKING:
    from pandas import DataFrame

    from napari_noise2vst.batch.opening import Listed
    from napari_noise2vst.photometry.regions import Regions
    from napari_noise2vst.photometry.trial import Trial
    from napari_noise2vst.run.job import Job
    from napari_noise2vst.run.learning import FitMemory

# It measures other regions of an image whose noise is known.
Gauge = Callable[[Callable[[], "Regions"]], Generator[Progress, None, "DataFrame"]]
_LONGEST_PAUSE_SECONDS = 0.8
_STARTING = Progress("Starting", 0, 1)


class _ByChannel(list[Any]):
    def __setitem__(self, key: Any, pixels: Any) -> None:
        self[key[0]][key[1:]] = pixels


@dataclass(frozen=True)
class Prepared(Progress):
    """The stack as it was understood, and the still empty room for its result."""

    stack: Stack
    part: Cores
    channels: list[int]  # Those that the arrays hold.
    arrays: list[Any]  # One for each layer; None for one that is left as it is.
    folder: Path | None  # Where they are, if not in memory.
    shown: threading.Event  # The window sets it once the result's layers are up.

    @property
    def key(self) -> tuple[slice, ...]:
        """Where the part lies in a layer."""
        axes = self.stack.axes[len(self.arrays) > 1 :]
        return tuple(as_slice(self.part[a]) if a in self.part else slice(None) for a in axes)

    def among(self, planes: Sequence[Plane]) -> list[Plane]:
        """Those of `planes` that will be produced."""
        return [
            plane
            for plane in planes
            if self.stack.channel_of(plane) in self.channels
            and all(
                at in self.part.get(axis, [at]) for axis, at in self.stack.position(plane).items()
            )
        ]

    def take(self, piece: Piece) -> None:
        if len(self.arrays) == 1:
            piece.place(self.stack, self.arrays[0], self.part)
        else:
            piece.place(self.stack, _ByChannel(self.arrays), self.part)


@dataclass(frozen=True)
class PlaneDone(Progress):
    plane: Plane
    channel: int
    transform: Transform | None
    is_final: bool


@dataclass(frozen=True)
class Sampled(Progress):
    """Some of a channel's raw pixels, for its histogram."""

    channel: int
    values: NDArray[Any]


@dataclass(frozen=True)
class Finished:
    vst: VST
    reports: list[ChannelReport]
    remark: str
    account: Account


def find_device(name: str) -> Generator[Progress, None, tuple[str, str | None]]:
    """Its name, and why it is no GPU. Also loads the code that denoises, ahead of its use."""
    yield _STARTING
    load_the_core()
    from napari_noise2vst.networks.devices import choose_device, device_name, why_not_the_gpu

    return device_name(choose_device(name)), why_not_the_gpu(name)


def _room(job: "Job", layers: int, storage: Storage) -> Generator[Progress, None, Prepared]:
    stack, axes = job.stack, job.stack.axes[layers > 1 :]
    channels = job.channels if layers > 1 else list(range(stack.channel_count))
    shape = tuple(len(job.part.get(axis, range(stack.size(axis)))) for axis in axes)
    yield from storage.allocate(len(channels) if layers > 1 else 1, shape, axes)
    held = dict(zip(channels, storage.arrays, strict=False))
    arrays = [held.get(number) for number in range(layers)]
    # A copy of the stack, so that the result does not keep the chunks that were read.
    return Prepared(
        "Starting",
        0,
        1,
        replace(stack),
        job.part,
        channels,
        arrays,
        storage.folder,
        threading.Event(),
    )


def denoise(
    choice: Choice,
    part: Cores,
    settings: Settings,
    vst: VST | None,
    memory: "FitMemory",
    on_screen: Callable[[Stack], Sequence[Plane]],
) -> Generator[Progress, None, Finished]:
    """At full strength: the window blends."""
    yield _STARTING
    load_the_core()
    from napari_noise2vst.check.judging import reports_of
    from napari_noise2vst.run.job import Job

    stack = choice.described.stack
    job = Job(
        replace(stack), replace(settings, strength=1.0), choice.channels, memory=memory, part=part
    )
    tally, sampled = Tally(job.stack, part), set[int]()
    is_in_memory = all(type(full_resolution(layer)) is np.ndarray for layer in choice.layers)
    check_inputs = watch(() if is_in_memory else stack.files)
    yield from job.prepare(vst and for_layers(vst, choice.described))
    with Storage() as storage:
        yield (prepared := (yield from _room(job, len(choice.layers), storage)))
        for step in job.produce_on_demand(
            lambda: prepared.among(on_screen(stack)), prepared.channels
        ):
            position = (step.activity, step.done, step.total)
            channel = (
                stack.channel_of(step.piece.plane)
                if isinstance(step, Produced)
                else getattr(step, "channel", -1)
            )
            if channel not in (-1, *sampled):
                sampled.add(channel)
                yield Sampled(*position, channel, typical_values(job.stack, channel))
            if not isinstance(step, Produced):
                yield step
                continue
            prepared.take(step.piece)
            if step.is_final:
                tally.add(step)
            transform = job.transforms.get(channel)
            done = PlaneDone(*position, step.piece.plane, channel, transform, step.is_final)
            yield done if step.ends_plane else Progress(*position)
            if step.ends_plane:
                # Making layers would stall the window if it had to compete for the processor.
                prepared.shown.wait(_LONGEST_PAUSE_SECONDS)
                prepared.shown.set()
        check_inputs()
        reports, account = (yield from reports_of(tally, job)), (yield from job.account())
        return Finished(job.vst, reports, choice.described.remark, account)


def uncertainty(
    earlier: Prepared, settings: Settings, vst: VST
) -> Generator[Progress, None, Prepared]:
    """That of an `earlier` run's result, at full strength."""
    yield _STARTING
    from napari_noise2vst.run.job import Job

    stack, settings = replace(earlier.stack), replace(settings, strength=1.0)
    job = Job(stack, settings, list(vst.fitted), outputs=("uncertainty",), part=earlier.part)
    job.transforms.update(vst.fitted)
    with Storage() as storage:
        prepared = yield from _room(job, len(earlier.arrays), storage)
        for step in job.produce_on_demand(list, prepared.channels):
            if isinstance(step, Produced):
                prepared.take(step.piece)
            yield Progress("Working out the uncertainty", step.done, step.total)
        return prepared


def mean_over_time(earlier: Prepared) -> Generator[Progress, None, Stack]:
    yield _STARTING
    from napari_noise2vst.run import best_image

    part = tuple(
        as_slice(earlier.part[a]) if a in earlier.part else slice(None) for a in earlier.stack.axes
    )
    stack = replace(earlier.stack, data=sliced(earlier.stack.data, part))
    return (yield from best_image.mean_over_time(stack))


def _fitted(
    choice: Choice,
    channels: Sequence[int] | None,
    settings: Settings,
    vst: VST | None,
    memory: "FitMemory",
) -> Generator[Progress, None, "Job"]:
    """`vst` serves those of the channels that it knows."""
    yield _STARTING
    load_the_core()
    from napari_noise2vst.run.job import Job

    job = Job(replace(choice.described.stack), settings, channels, memory=memory)
    vst = vst and for_layers(vst, choice.described)
    yield from job.prepare(vst if vst and set(job.channels) <= set(vst.fitted) else None)
    yield from job.fit()
    return job


def trial(
    choice: Choice,
    channel: int | None,
    size: float,
    settings: Settings,
    vst: VST | None,
    memory: "FitMemory",
) -> Generator[Progress, None, "Trial"]:
    channel = (*(choice.channels or ()), 0)[0] if channel is None else channel
    job = yield from _fitted(choice, [channel], settings, vst, memory)
    from napari_noise2vst.photometry.trial import run_trial

    return (yield from run_trial(job, channel, size))


def measure(
    choice: Choice,
    regions: Callable[[], "Regions"],
    denoised: Array | None,
    vst: VST | None,
    memory: "FitMemory",
) -> Generator[Progress, None, tuple["DataFrame", Gauge]]:
    job = yield from _fitted(choice, choice.channels, Settings(), vst, memory)
    from napari_noise2vst.photometry import measuring

    result = None if denoised is None else replace(job.stack, data=denoised)

    def gauge(regions: Callable[[], "Regions"]) -> Generator[Progress, None, "DataFrame"]:
        return (yield from measuring.measure(job.survey, regions(), job.transforms, result))

    return (yield from gauge(regions)), gauge


def save_table(table: "DataFrame", path: Path) -> Generator[Progress, None, str]:
    yield Progress("Writing", 0, 1)
    from napari_noise2vst.photometry import table as tables

    tables.save_table(table, path)
    return f"Wrote {path}"


def list_folder(request: Request) -> Generator[Progress, None, tuple[list["Listed"], str]]:
    yield _STARTING
    load_the_core()
    from napari_noise2vst.batch.opening import preview

    return (yield from preview(request))


def run_folder(request: Request) -> Generator[Progress, None, Summary]:
    yield _STARTING
    from napari_noise2vst.batch.running import run_batch

    work = run_batch(request, with_thumbnails=True)
    # Only the counts travel to the window; the pixels would pile up in its queue.
    return (yield from relay(work, lambda step: Progress(step.activity, step.done, step.total)))
