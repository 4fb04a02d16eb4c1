"""Importing torch on a thread without freezing the window.

Two parts of that import hold Python's global lock for tenths of a second: loading torch's
libraries, and the full garbage collections that its many new objects set off.
"""

import ctypes
import gc
import os
import sys
import threading
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

_importing = threading.Lock()


def _preload_libraries() -> None:
    """A foreign call releases the lock. If it fails, torch loads them itself."""
    spec = find_spec("torch")
    if sys.platform == "linux" and spec and spec.origin:
        folder = Path(spec.origin).with_name("lib")
        for name, scope in (("global_deps", os.RTLD_GLOBAL), ("cpu", os.RTLD_LOCAL)):
            ctypes.CDLL(None).dlopen(
                os.fsencode(folder / f"libtorch_{name}.so"), os.RTLD_NOW | scope
            )


@cache
def load_the_core() -> None:
    with _importing:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            _preload_libraries()
            import_module("napari_noise2vst.batch.running")
        finally:
            if not gc.get_freeze_count():
                # Files the new objects as old without counting them towards a full collection.
                gc.freeze()
                gc.unfreeze()
            if was_collecting:
                gc.enable()
