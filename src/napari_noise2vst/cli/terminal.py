"""Showing long work: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Generator
from typing import TypeVar

from tqdm import tqdm

from napari_noise2vst.batch.outcomes import Ended
from napari_noise2vst.support.countdown import Countdown, in_words
from napari_noise2vst.support.progress import Progress, finish, relay

T = TypeVar("T")
_SECONDS_BETWEEN_LOG_LINES = 30


def _one_line(text: str) -> str:
    # A file's name may hold newlines and terminal escapes.
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def follow(work: Generator[Progress, None, T]) -> T:
    """Run `work` to its end, reporting on standard error."""
    countdown, logged = Countdown(), time.monotonic()
    bar = tqdm(
        total=1,
        bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
        leave=False,
        disable=None,
        miniters=0,
    )

    def show(step: Progress) -> None:
        nonlocal logged
        left = countdown.seconds_left(step)
        text = _one_line(step.activity + ("" if left is None else f", {in_words(left)}"))
        if isinstance(step, Ended):
            one = step.outcome
            line = f"[{step.done / step.total:4.0%}] {one.status} {one.name}: {one.message}"
            for part in (line, *(f"       concern, {concern}" for concern in one.concerns)):
                bar.write(_one_line(part), file=sys.stderr)
        elif not bar.disable:
            bar.set_description_str(text, refresh=False)
            bar.update(step.done / step.total - bar.n)
        elif time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            print(f"{step.done / step.total:.0%} {text}", file=sys.stderr, flush=True)

    with bar:
        return finish(relay(work, show))
