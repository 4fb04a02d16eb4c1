"""Finding a network's weights, downloading them once, and filling the network with them."""

import hashlib
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import torch
from platformdirs import user_cache_path
from safetensors.torch import load_file

from napari_noise2vst.errors import WeightsError
from napari_noise2vst.networks.table import Network
from napari_noise2vst.support.atomic import replacing
from napari_noise2vst.support.locks import waiting_for
from napari_noise2vst.support.progress import Interrupted, Progress

_TIMEOUT_SECONDS = 15


def cache_folder() -> Path:
    return user_cache_path("napari-noise2vst", appauthor=False)


def build(row: Network, path: Path) -> torch.nn.Module:
    """The network, filled from `path` without running any code that the file holds."""
    module, name = row.architecture.split(".")
    # Building a network draws random weights; the caller's random stream must not notice.
    with torch.random.fork_rng([]):
        network: torch.nn.Module = getattr(import_module(f"{__package__}.{module}"), name)()
    try:
        network.load_state_dict(
            torch.load(path, map_location="cpu", weights_only=True) if row.url else load_file(path)
        )
    except Exception as error:  # torch raises a different type for each way a file is broken.
        raise WeightsError(
            f"{path} does not hold the tensors of {name}: it is damaged, incomplete or another "
            "file. Delete it and download it again."
        ) from error
    return network


class _Meter:
    """The progress bar that pooch fills."""

    def __init__(self) -> None:
        self.done, self.total, self.is_cancelled = 0, 0, False

    def update(self, count: int) -> None:
        if self.is_cancelled:
            raise Interrupted
        self.done += count

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None: ...


def _download(row: Network, url: str, path: Path) -> Generator[Progress, None, None]:
    import pooch  # Slow to import, and seldom needed.

    meter = _Meter()
    fetch = pooch.HTTPDownloader(meter, chunk_size=2**18, timeout=_TIMEOUT_SECONDS)
    with replacing(path) as (draft,), ThreadPoolExecutor(1) as thread:
        fetching, is_done = thread.submit(fetch, url, draft, None), False
        try:
            while not is_done:
                is_done = fetching.done()
                yield Progress(
                    f"Downloading {path.name}", meter.done, max(meter.done, meter.total, 1)
                )
                wait([fetching], 0.1)
        finally:
            meter.is_cancelled = True
        fetching.result()
        try:
            # No checksum is published; a login page fails to load.
            build(row, draft)
        except WeightsError:
            raise OSError("what arrived was not the network") from None


def locate(row: Network, folder: Path | None) -> Generator[Progress, None, Path]:
    """The network's file; a published one's is in `folder`, `NOISE2VST_WEIGHTS` or the cache."""
    if row.url is None:
        return Path(__file__).with_name(row.file)
    places = [folder, os.environ.get("NOISE2VST_WEIGHTS"), cache_folder()]
    paths = [Path(place).expanduser() / row.file for place in places if place]
    for path in paths:
        if path.is_file():
            return path
    try:
        with ExitStack() as held:
            yield from waiting_for(paths[-1], held)  # Another thread may be downloading it.
            if not paths[-1].is_file():
                yield from _download(row, row.url, paths[-1])
    except OSError as error:
        raise WeightsError(
            f"{row.file} could not be downloaded ({error}). Get it from {row.url} and put it "
            f"in {paths[0].parent}, or in a folder named by NOISE2VST_WEIGHTS. "
            "The builtin denoiser needs no download."
        ) from error
    return paths[-1]


@lru_cache(maxsize=8)
def _digest(path: Path, modified: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def digest(row: Network, folder: Path | None) -> Generator[Progress, None, bytes]:
    """Tells one set of weights from another."""
    path = yield from locate(row, folder)
    return _digest(path, path.stat().st_mtime_ns)
