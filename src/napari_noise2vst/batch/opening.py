"""Opening a batch's inputs as its request has them, and saying beforehand how that will be."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from napari_noise2vst.batch.finding import Task, find
from napari_noise2vst.batch.request import Request
from napari_noise2vst.errors import InputError
from napari_noise2vst.image.axes import in_words
from napari_noise2vst.image.calibration import described
from napari_noise2vst.image.repeats import may_be_time, with_time_recognised
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.joining import open_joined
from napari_noise2vst.io.like import load_fit
from napari_noise2vst.io.numbering import Numbered
from napari_noise2vst.io.reading import chosen_among, open_stacks
from napari_noise2vst.support.progress import Progress


@contextmanager
def open_task(task: Task, request: Request) -> Iterator[list[Stack]]:
    axes = request.axes, request.default_axes
    with (
        open_joined(task.input, *axes)
        if isinstance(task.input, Numbered)
        else open_stacks(task.input, *axes)
    ) as stacks:
        chosen = chosen_among(stacks, request.dataset)
        unsure = may_be_time(request.channels, request.vst and load_fit(request.vst))
        yield [with_time_recognised(stack.with_steps(request.steps), unsure) for stack in chosen]


@dataclass(frozen=True)
class Listed:
    name: str
    axes: str = ""
    calibration: str = ""
    remark: str = ""


def preview(request: Request) -> Generator[Progress, None, tuple[list[Listed], str]]:
    """Every input, and a remark on them all."""
    found = yield from find(request)
    rows = []
    for done, task in enumerate(found.tasks):
        yield Progress("Reading headers", done, len(found.tasks))
        try:
            with open_task(task, request) as (stack, *others):
                axes = (
                    in_words(stack.axes, stack.data.shape) + " (guessed)" * stack.are_axes_guessed
                )
                series = f", and {len(others)} more series" * bool(others)
                steps = described(stack.metadata.calibration)
                rows.append(Listed(task.name, axes + series, steps, " ".join(stack.remarks)))
        except InputError as error:
            rows.append(Listed(task.name, remark=f"It will fail. {error}"))
    rows += [Listed(name, remark=f"Passed over: {why}.") for name, why in found.passed_over.items()]
    return rows, found.remark
