"""Using only the cores that other programs leave free.

torch's threads spin while they wait for each other, so beside another program two threads are
several times slower than one.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

import psutil
import torch

Part = TypeVar("Part")
Done = TypeVar("Done")
_SHORTEST_LOOK = 0.1  # Seconds. The system counts busy time in hundredths.
_TAKEN = 0.35  # Of a core: beside our two threads, a busy program gets two thirds of one.
_ENOUGH_TO_SPARE_ONE = 4  # For the window, or for reading and writing.


def _busy_seconds() -> float:
    """Those that other programs have spent on the cores that we may use."""
    cores = psutil.cpu_times(percpu=True)
    ours = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(cores))
    busy = sum(
        cores[n].user + cores[n].system + getattr(cores[n], "nice", 0)
        for n in ours
        if n < len(cores)
    )
    return float(busy - time.process_time())


class _Cores:
    """torch's thread count is the whole process's, so overlapping runs must restore it together."""

    def __init__(self) -> None:
        self._lock, self._users, self._own = threading.Lock(), dict[int, int](), 0
        self._looked, self._busy, self._taken = time.monotonic(), _busy_seconds(), 0

    def _free(self) -> int:
        if (elapsed := time.monotonic() - self._looked) > _SHORTEST_LOOK:
            busy = _busy_seconds()
            self._taken = int((busy - self._busy) / elapsed + 1 - _TAKEN)
            self._looked, self._busy = self._looked + elapsed, busy
        present = (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
        is_in_the_background = threading.current_thread() is not threading.main_thread()
        spared = is_in_the_background and self._own >= _ENOUGH_TO_SPARE_ONE
        return max(1, min(self._own - spared, present - self._taken) // len(self._users))

    @contextmanager
    def shared(self, most: int | None = None) -> Iterator[None]:
        thread = threading.get_ident()
        with self._lock:
            if not self._users:
                self._own = torch.get_num_threads()
            before = torch.get_num_threads() if thread in self._users else self._own
            self._users[thread] = self._users.get(thread, 0) + 1
            _use(most or self._free())
        try:
            yield
        finally:
            with self._lock:
                _use(before)
                self._users[thread] -= 1
                if not self._users[thread]:
                    del self._users[thread]


def _use(count: int) -> None:
    if count != torch.get_num_threads():
        torch.set_num_threads(count)


free_cores = _Cores().shared


class ThreadPool:
    """Threads that each take whole planes: small operations are slow to share."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(thread_name_prefix="noise2vst")

    def map(self, work: Callable[[Part], Done], parts: Sequence[Part]) -> list[Done]:
        """On as many cores as torch has in the calling thread."""
        cores = torch.get_num_threads()
        threads = min(cores, len(parts))
        if threads < 2:
            return list(map(work, parts))
        waiting, done = iter(enumerate(parts)), dict[int, Done]()

        def take_parts() -> None:
            _use(cores // threads)
            with torch.inference_mode():
                for number, part in waiting:
                    done[number] = work(part)

        started = [self._pool.submit(copy_context().run, take_parts) for _ in range(threads)]
        wait(started)
        torch.set_num_threads(cores)  # It is also what threads yet to start will have.
        for one in started:
            one.result()
        return [done[number] for number in range(len(parts))]
