"""Networks by name, each loaded once a process."""

import threading
from collections.abc import Generator
from functools import cache, lru_cache
from pathlib import Path

import torch

from napari_noise2vst.networks import weights
from napari_noise2vst.networks.builtin import BuiltinNetwork
from napari_noise2vst.networks.contract import Denoiser, PublishedDenoiser
from napari_noise2vst.networks.devices import choose_device, placed, repeatable
from napari_noise2vst.networks.estimator import NoiseEstimator
from napari_noise2vst.networks.table import DEFAULT, Network, network_for
from napari_noise2vst.support.progress import Progress, finish, stop_if_signalled

_loading = threading.RLock()


@lru_cache(maxsize=6)
def _load(row: Network, path: Path, modified: int, device: torch.device) -> Denoiser:
    with torch.inference_mode(False), repeatable(device):
        network = placed(weights.build(row, path), device)
    if row.largest_sigma is None:
        assert isinstance(network, BuiltinNetwork)
        return Denoiser(network, device, row)
    for layer in network.modules():
        layer.register_forward_pre_hook(stop_if_signalled)
    gated = finish(load_denoiser(DEFAULT, str(device))).gated
    return PublishedDenoiser(gated, device, row, row.largest_sigma, network)


def load_denoiser(
    name: str, device: str, folder: Path | None = None, is_rgb: bool = False
) -> Generator[Progress, None, Denoiser]:
    """The named denoiser on the named device, downloading its weights if need be."""
    chosen, row = choose_device(device), network_for(name, is_rgb)
    path = yield from weights.locate(row, folder)
    with _loading:
        return _load(row, path, path.stat().st_mtime_ns, chosen)


@cache
def load_estimator(row: Network) -> NoiseEstimator:
    """On the CPU: it is small, and every device then starts from the same noise model."""
    with torch.inference_mode(False):
        network = weights.build(row, finish(weights.locate(row, None)))
    assert isinstance(network, NoiseEstimator)
    return network.requires_grad_(False).eval()
