"""Finding the published networks' files, and downloading them once."""

import http.client
import os
import urllib.request
from collections.abc import Generator
from pathlib import Path

import torch
from platformdirs import user_cache_path

from napari_noise2vst.atomic import replacing
from napari_noise2vst.errors import WeightsError
from napari_noise2vst.progress import Progress

BUILTIN = Path(__file__).with_name("builtin.safetensors")
URLS = {
    "ffdnet": "https://github.com/cszn/KAIR/releases/download/v1.0/ffdnet_gray.pth",
    "drunet": "https://huggingface.co/deepinv/drunet/resolve/main/drunet_gray.pth",
}
_TIMEOUT_SECONDS = 15


def cache_folder() -> Path:
    return user_cache_path("napari-noise2vst", appauthor=False)


def load_tensors(network: torch.nn.Module, path: Path) -> None:
    """Fill `network` from a .pth file without running any code that the file holds."""
    try:
        network.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # torch raises a different type for each way a file is broken.
        raise WeightsError(
            f"{path} does not hold the tensors of {type(network).__name__}: it is damaged, "
            "incomplete or another file. Delete it and download it again."
        ) from error


def _download(
    name: str, network: type[torch.nn.Module], path: Path
) -> Generator[Progress, None, None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(path) as (draft,),
        urllib.request.urlopen(URLS[name], timeout=_TIMEOUT_SECONDS) as response,
    ):
        size = int(response.headers.get("Content-Length", 0))
        with draft.open("wb") as file:
            while chunk := response.read1(1 << 18):
                file.write(chunk)
                yield Progress(f"Downloading {path.name}", file.tell(), max(size, file.tell()))
        try:
            # No checksum is published; a cut-off file or a login page fails to load.
            with torch.random.fork_rng([]):
                load_tensors(network(), draft)
        except WeightsError:
            raise OSError("what arrived was incomplete or not the network") from None


def locate(
    name: str, network: type[torch.nn.Module], folder: Path | None
) -> Generator[Progress, None, Path]:
    """The file for a published `network`: in `folder`, `NOISE2VST_WEIGHTS` or the cache."""
    filename = f"{name}_gray.pth"
    places = [folder, os.environ.get("NOISE2VST_WEIGHTS"), cache_folder()]
    paths = [Path(place).expanduser() / filename for place in places if place]
    for path in paths:
        if path.is_file():
            return path
    try:
        yield from _download(name, network, paths[-1])
    except (OSError, http.client.HTTPException) as error:
        raise WeightsError(
            f"{filename} could not be downloaded ({error}). Get it from {URLS[name]} and put it "
            f"in {paths[0].parent}, or in a folder named by NOISE2VST_WEIGHTS. "
            "The builtin denoiser needs no download."
        ) from error
    return paths[-1]
