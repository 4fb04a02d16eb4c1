"""Where the arithmetic runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from napari_noise2vst.errors import InputError

_cudnn_flags = threading.RLock()  # They are shared by all threads of the process.


def _is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or torch.backends.mps.is_available()


def choose_device(name: str) -> torch.device:
    """The named device; for "auto", the first present of CUDA, MPS and the CPU."""
    for candidate in ("cuda", "mps", "cpu") if name == "auto" else (name,):
        if _is_present(device := torch.device(candidate)):
            return device
    raise InputError(
        f"device={name!r} is not available to this build of PyTorch on this machine. "
        "Choose 'auto' or 'cpu'."
    )


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"CUDA ({torch.cuda.get_device_name(device)})"
    return device.type.upper()


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Full precision in a fixed order, so that the seed decides the fit and tiles agree."""
    if device.type != "cuda":
        yield
        return
    exact = {"enabled": True, "benchmark": False, "deterministic": True, "allow_tf32": False}
    with _cudnn_flags, torch.backends.cudnn.flags(**exact):
        yield


def is_out_of_memory(error: RuntimeError) -> bool:
    # MPS raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
