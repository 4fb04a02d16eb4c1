"""Keeping the allocators from holding, or doing, more than they need."""

import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_M_ARENA_MAX = -8


@cache
def _glibc() -> ctypes.CDLL | None:
    return (
        ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
    )


def use_one_heap() -> None:
    """One for each thread would keep a quarter more memory."""
    if glibc := _glibc():
        glibc.mallopt(_M_ARENA_MAX, 1)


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
