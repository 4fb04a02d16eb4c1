"""Ordinary pictures, which are decoded whole."""

from contextlib import ExitStack
from pathlib import Path

import imagecodecs

from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack

_DECODERS = {".png": imagecodecs.png_decode, ".bmp": imagecodecs.bmp_decode}


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    content, suffix = path.read_bytes(), path.suffix.lower()
    pixels = _DECODERS.get(suffix, imagecodecs.jpeg_decode)(content)
    axes = "YXS"[: pixels.ndim]
    if suffix == ".png" and b"acTL" in content[: content.find(b"IDAT")]:  # It is animated.
        pixels = imagecodecs.apng_decode(content)
        axes = "T" * (pixels.ndim - len(axes)) + axes
    return [Stack(pixels, axes, Metadata(path.name), (path,))]
