"""Where the arithmetic runs."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch

from napari_noise2vst.errors import InputError
from napari_noise2vst.networks import weights
from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.table import DEFAULT, NETWORKS
from napari_noise2vst.support.progress import finish

# cuDNN's flags are the whole process's, and two threads on MPS at once can abort it.
_gpu = threading.RLock()
_AGREES_WITHIN = 0.02


def placed(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Frozen, on the device. MPS has given wrong values with weights that are not contiguous."""
    layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
    network.to(device, memory_format=layout)  # type: ignore[call-overload]
    return network.requires_grad_(False).eval()


def _is_present(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_available() and (device.index or 0) < torch.cuda.device_count()
    return device.type == "cpu" or torch.backends.mps.is_available()


def _trial(device: torch.device) -> list[torch.Tensor]:
    """The built-in network on one tile: its result, and the gradient that a fit would need."""
    row = NETWORKS[DEFAULT]
    tile = torch.randn(1, 1, 64, 64, generator=torch.Generator().manual_seed(0), device="cpu")
    with torch.inference_mode(False), torch.enable_grad(), repeatable(device):
        network = placed(weights.build(row, finish(weights.locate(row, None))), device)
        assert isinstance(network, BuiltinNetwork)
        tile = tile.to(device).clone().requires_grad_()
        result, _ = network(tile, network.encode(tile.new_zeros(1, 4)))
        (gradient,) = torch.autograd.grad((result - tile).square().sum(), tile)
    return [one.detach().cpu() for one in (result, gradient)]


@cache
def _fault(device: torch.device) -> str | None:
    """Why a GPU cannot be used. torch counts cards that its build has no code for."""
    if device.type == "cpu":
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            found = _trial(device)
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().splitlines()[0]
    pairs = zip(found, _trial(torch.device("cpu")), strict=True)
    agrees = all((own - right).norm() < _AGREES_WITHIN * right.norm() for own, right in pairs)
    return None if agrees else "it computes wrong values"


@cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def _candidates(name: str) -> list[torch.device]:
    names = ("cuda", "mps", "cpu") if name == "auto" else (name,)
    return list(filter(_is_present, map(torch.device, names)))


def why_not_the_gpu(name: str) -> str | None:
    """A sentence, if a GPU is present and `name` would have it, but it does not work."""
    for device in _candidates(name)[:1]:
        if fault := _fault(device):
            return (
                f"The {device.type.upper()} device does not work with this build of PyTorch "
                f"({fault}), "
                "so the CPU must serve. pytorch.org lists the builds for each card."
            )
    return None


def choose_device(name: str) -> torch.device:
    """The named device; for "auto", the first that works of CUDA, MPS and the CPU."""
    reason = why_not_the_gpu(name)
    for device in _candidates(name):
        if _fault(device) is None:
            if reason:
                _say_once(reason)
            return device
    if reason:
        raise InputError(reason)
    raise InputError(
        f"device={name!r} is not available to this build of PyTorch on this machine. "
        "Choose 'auto' or 'cpu'."
    )


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"CUDA ({torch.cuda.get_device_name(device)})"
    return device.type.upper()


@contextmanager
def _set(owner: object, **values: object) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """A GPU for this thread alone, at full precision and in a fixed order, so that tiles agree."""
    with ExitStack() as held:
        if device.type in ("cuda", "mps"):
            held.enter_context(_gpu)
        if device.type == "cuda":
            cudnn = torch.backends.cudnn
            held.enter_context(_set(cudnn, benchmark=False, deterministic=True))
            # The older switch raises in a process that has used the newer one, from torch 2.9.
            convolutions = getattr(cudnn, "conv", None)
            held.enter_context(
                _set(convolutions, fp32_precision="ieee")
                if convolutions
                else _set(cudnn, allow_tf32=False)
            )
        yield


@cache
def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16 itself. Emulated, it is slower than float32."""
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # It is private.
    return bool(is_supported() and torch.backends.mkldnn.is_available())


def reduced_precision(device: torch.device) -> torch.autocast:
    is_faster = device.type == "cpu" and has_bfloat16() and not os.environ.get("NOISE2VST_FLOAT32")
    return torch.autocast("cpu", torch.bfloat16, enabled=is_faster)
