"""Stopping inside a network, where one tile through DRUNet can take many seconds."""

import threading
from contextvars import ContextVar

stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


class Interrupted(BaseException):
    """The running thread's `stop_signal` was set."""


def check(*_: object) -> None:
    signal = stop_signal.get()
    if signal is not None and signal.is_set():
        raise Interrupted
