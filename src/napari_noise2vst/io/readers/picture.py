"""Ordinary pictures, which are decoded whole."""

from contextlib import ExitStack
from pathlib import Path

import imagecodecs

from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    pixels = imagecodecs.png_decode(path.read_bytes())
    return [Stack(pixels, "YXS"[: pixels.ndim], Metadata(path.name), (path,))]
