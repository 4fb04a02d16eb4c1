"""Keeping glibc's allocator from holding more than it needs. Clusters count all that it holds."""

import ctypes
import platform
import sys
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
