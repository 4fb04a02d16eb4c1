"""Keeping the allocators from holding, or doing, more than they need."""

import ctypes
import gc
import os
import platform
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGE, _LARGE_IF_FRUGAL, _KEPT_FREE = 6 * 2**20, 2 * 2**20, 96 * 2**20
_is_our_process = threading.Event()


@cache
def _glibc() -> ctypes.CDLL | None:
    return (
        ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
    )


def keep_the_heap_small() -> None:
    """A heap for each thread keeps a quarter more memory, as do the gaps between planes in it."""
    if glibc := _glibc():
        _is_our_process.set()
        # Each size of tile brings its own kernels, which would take what smaller tiles save.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "192")
        glibc.mallopt(_M_ARENA_MAX, 1)
        glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE)
        glibc.mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE)
        if Path("/sys/kernel/mm/transparent_hugepage").exists():
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then maps them far faster.


@contextmanager
def frugally() -> Iterator[None]:
    """Tiles of large planes leave a third of a gigabyte in gaps. Avoiding them is slower."""
    if (glibc := _glibc()) and _is_our_process.is_set():
        save_at_any_cost()
        try:
            yield
        finally:
            glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE)
    else:
        yield


def save_at_any_cost() -> None:
    """Once memory has run out, arrays are returned as soon as they are free, which is slower."""
    if glibc := _glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE_IF_FRUGAL)


def try_to_hold(sizes: Iterable[int]) -> None:
    """Raise MemoryError unless arrays of these bytes fit together. Untouched, they cost nothing."""
    held = [np.empty(size, np.uint8) for size in sizes]
    held.clear()


def return_what_is_free() -> None:
    """A large array is mapped afresh, and cannot use the heap's gaps."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


@contextmanager
def without_collecting() -> Iterator[None]:
    """For the first import of torch, whose objects the collector would search again and again."""
    is_first = "torch" not in sys.modules and gc.isenabled()
    if is_first:
        gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
            gc.enable()
