"""What the dock runs on its thread. Whatever loads torch is imported there, not here."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from napari_noise2vst.batch.request import Request
from napari_noise2vst.gui.layers.stacks import stack_of
from napari_noise2vst.gui.picker import Choice
from napari_noise2vst.gui.warm_up import load_the_core
from napari_noise2vst.image.pieces import Produced
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.image.views import Joined
from napari_noise2vst.run.report import ChannelReport, Tally
from napari_noise2vst.run.storage import Storage
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Transform

if TYPE_CHECKING:
    from napari_noise2vst.run.learning import FitMemory

_LONGEST_PAUSE_SECONDS = 0.8
_STARTING = Progress("Starting", 0, 1)


@dataclass(frozen=True)
class Prepared(Progress):
    """The stack as it was understood, and the still empty room for its result."""

    stack: Stack
    storage: Storage
    shown: threading.Event  # The window sets it once the result's layers are up.


@dataclass(frozen=True)
class PlaneDone(Progress):
    plane: Plane
    channel: int
    transform: Transform | None


@dataclass(frozen=True)
class Finished:
    vst: VST
    reports: list[ChannelReport]
    remark: str


@contextmanager
def _sparing_a_core() -> Iterator[None]:
    import torch

    cores = torch.get_num_threads()
    torch.set_num_threads(cores - 1 if cores >= 4 else cores)
    try:
        yield
    finally:
        torch.set_num_threads(cores)


def find_device(name: str) -> Generator[Progress, None, str]:
    """Also loads the code that denoises, while the user is still choosing."""
    yield _STARTING
    load_the_core()
    from napari_noise2vst.networks.devices import choose_device, device_name

    return device_name(choose_device(name))


def denoise(
    choice: Choice,
    settings: Settings,
    vst: VST | None,
    memory: "FitMemory",
    on_screen: Callable[[Stack], Sequence[Plane]],
) -> Generator[Progress, None, Finished]:
    yield _STARTING
    load_the_core()
    from napari_noise2vst.run.job import Job

    described = stack_of(choice.snapshots, choice.axes)
    stack = described.stack
    ticked = choice.channels if choice.are_layers_channels else None
    if vst and ticked and len(vst.transforms) > max(len(ticked), *ticked):
        vst = vst.subset(ticked)
    count = len(choice.layers)
    job = Job(
        stack, settings, None if choice.are_layers_channels else choice.channels, memory=memory
    )
    storage, tally = Storage(), Tally(stack)
    try:
        with _sparing_a_core():
            yield from job.prepare(vst)
            shape = tuple(choice.snapshots[0].data.shape)
            yield from storage.allocate(count, shape, stack.axes[-len(shape) :])
            shown = threading.Event()
            # A copy, so that the result does not keep the chunks that were read.
            yield Prepared("Starting", 0, 1, replace(stack), storage, shown)
            target: Any = Joined(storage.arrays) if count > 1 else storage.arrays[0]
            for step in job.produce_on_demand(lambda: on_screen(stack)):
                if not isinstance(step, Produced):
                    yield step
                    continue
                step.piece.place(stack, target)
                tally.add(step)
                position = (step.activity, step.done, step.total)
                channel = stack.channel_of(step.piece.plane)
                done = PlaneDone(*position, step.piece.plane, channel, job.transforms.get(channel))
                yield done if step.ends_plane else Progress(*position)
                if step.ends_plane:
                    # Making layers would stall the window if it had to compete for the processor.
                    shown.wait(_LONGEST_PAUSE_SECONDS)
                    shown.set()
            reports = yield from tally.reports(job.transforms)
            return Finished(job.vst, reports, described.headers[0].remark)
    except BaseException:
        storage.discard()
        raise


def run_folder(request: Request) -> Generator[Progress, None, str]:
    yield _STARTING
    load_the_core()
    from napari_noise2vst.batch.running import REPORT_NAME, run_batch, summary

    with _sparing_a_core():
        outcomes = yield from run_batch(request)
    failures = [outcome.message for outcome in outcomes if outcome.status == "failed"]
    return " ".join([f"{summary(outcomes)}; see {request.output / REPORT_NAME}.", *failures[:1]])
