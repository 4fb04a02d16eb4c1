"""Denoisers by name, each loaded once a process."""

import threading
from collections.abc import Generator
from functools import lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file

from napari_noise2vst.denoisers import interruption, weights
from napari_noise2vst.denoisers.compact import CompactFFDNet
from napari_noise2vst.denoisers.contract import BuiltinDenoiser, Denoiser, PublishedDenoiser
from napari_noise2vst.denoisers.devices import choose_device
from napari_noise2vst.denoisers.drunet import DRUNet
from napari_noise2vst.denoisers.ffdnet import FFDNet
from napari_noise2vst.denoisers.grid import REACH
from napari_noise2vst.progress import Progress

_PUBLISHED = {"ffdnet": (FFDNet, 75 / 255), "drunet": (DRUNet, 50 / 255)}
_loading = threading.Lock()


@lru_cache(maxsize=6)
def _load(name: str, path: Path, modified: int, device: torch.device) -> Denoiser:
    # Building a network draws random weights; the caller's random stream must not notice.
    with torch.random.fork_rng([]), torch.inference_mode(False):
        network: torch.nn.Module
        if name == "builtin":
            network = CompactFFDNet()
            network.load_state_dict(load_file(path))
        else:
            network = _PUBLISHED[name][0]()
            weights.load_tensors(network, path)
        network.requires_grad_(False).eval()
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if name == "builtin":
        return BuiltinDenoiser(network, device, REACH[name])
    for layer in network.modules():
        layer.register_forward_pre_hook(interruption.check)
    return PublishedDenoiser(network, device, REACH[name], _PUBLISHED[name][1])


def load_denoiser(
    name: str, device: str, folder: Path | None = None
) -> Generator[Progress, None, Denoiser]:
    """The named denoiser on the named device, downloading its weights if need be."""
    chosen = choose_device(device)
    path = weights.BUILTIN
    if name != "builtin":
        path = yield from weights.locate(name, _PUBLISHED[name][0], folder)
    with _loading:
        return _load(name, path, path.stat().st_mtime_ns, chosen)
