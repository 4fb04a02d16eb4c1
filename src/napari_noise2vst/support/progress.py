"""What long work reports. It is a generator of these, and stops when no longer iterated."""

import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack, closing
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
Step = TypeVar("Step")
Report = TypeVar("Report")
stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


class Interrupted(BaseException):
    """The running thread's `stop_signal` was set."""


def stop_if_signalled(*_: object) -> None:
    """For within a long step: one tile through DRUNet can take many seconds."""
    signal = stop_signal.get()
    if signal is not None and signal.is_set():
        raise Interrupted


@dataclass(frozen=True)
class Progress:
    """`done` of `total` equal steps of one activity."""

    activity: str
    done: int
    total: int


def finish(work: Generator[Any, None, T]) -> T:
    """Run `work` to its end and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: T = end.value
            return result


def relay(
    work: Generator[Step, None, T], translate: Callable[[Step], Report]
) -> Generator[Report, None, T]:
    """`work` with each of its steps passed through `translate`."""
    with closing(work):
        while True:
            try:
                step = next(work)
            except StopIteration as end:
                result: T = end.value
                return result
            yield translate(step)


def within(
    work: Generator[Step, None, T], *contexts: Callable[[], AbstractContextManager[Any]]
) -> Generator[Step, None, T]:
    """`work` with each step inside `contexts`, none of which is held between the steps."""
    with closing(work):
        while True:
            with ExitStack() as held:
                for context in contexts:
                    held.enter_context(context())
                try:
                    step = next(work)
                except StopIteration as end:
                    result: T = end.value
                    return result
            yield step
