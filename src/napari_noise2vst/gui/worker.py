"""Driving a generator on a background thread.

superqt's workers lose a RuntimeError without a signal and never close their generator, which
would leave a stuck button and a half-written file.
"""

import atexit
import os
import queue
import sys
import threading
import weakref
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from qtpy.QtCore import QObject, QTimer

from napari_noise2vst.support.progress import Interrupted, Progress, finish, relay, stop_signal

_POLL_MILLISECONDS = 25
_running: dict[threading.Thread, threading.Event] = {}


@atexit.register
def stop_all() -> None:
    """Let every thread clean up; one that is killed inside torch would abort the process."""
    threads = dict(_running)
    for stop in threads.values():
        stop.set()
    for thread in threads:
        thread.join()


@dataclass(frozen=True)
class _End:
    result: Any = None
    error: Exception | None = None


def _drive(
    work: Generator[Progress, None, Any], stop: threading.Event, post: Callable[[Any], None]
) -> None:
    def report(step: Progress) -> None:
        if stop.is_set():
            raise Interrupted
        post(step)

    try:
        stop_signal.set(stop)
        if sys.platform == "linux":
            os.nice(5)  # Here this lowers only this thread and torch's helpers.
        with closing(work):
            post(_End(result=finish(relay(work, report))))
    except Interrupted:
        pass
    except Exception as error:
        post(_End(error=error))
    finally:
        del _running[threading.current_thread()]


@dataclass(frozen=True)
class _Task:
    on_progress: Callable[[list[Progress]], None]
    on_result: Callable[[Any], None]
    on_error: Callable[[Exception], None]
    stop: threading.Event = field(default_factory=threading.Event)
    mailbox: "queue.SimpleQueue[Progress | _End]" = field(default_factory=queue.SimpleQueue)


class Worker(QObject):
    """Runs one generator at a time, and calls back on the window's thread."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._task: _Task | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._deliver)

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    def start(
        self,
        work: Generator[Progress, None, Any],
        on_result: Callable[[Any], None],
        on_error: Callable[[Exception], None],
        on_progress: Callable[[list[Progress]], None] = lambda steps: None,
    ) -> None:
        self.cancel()
        self._task = task = _Task(on_progress, on_result, on_error)
        stop = task.stop
        weakref.finalize(self, stop.set)
        thread = threading.Thread(
            target=_drive, args=(work, stop, task.mailbox.put), name="noise2vst", daemon=True
        )
        _running[thread] = stop
        thread.start()
        self._timer.start()

    def cancel(self) -> None:
        """No callback follows. The thread ends at its next step, and cleans up."""
        if self._task is not None:
            self._task.stop.set()
            self._task = None
            self._timer.stop()

    def _deliver(self) -> None:
        if (task := self._task) is None:
            return
        messages = [task.mailbox.get() for _ in range(task.mailbox.qsize())]
        end = next((message for message in messages if isinstance(message, _End)), None)
        try:
            if steps := [message for message in messages if isinstance(message, Progress)]:
                task.on_progress(steps)
        except Exception as error:
            end = _End(error=error)
        if end is not None and self._task is task:
            self.cancel()
            if end.error is None:
                task.on_result(end.result)
            else:
                task.on_error(end.error)
