"""Opening any supported file as stacks, without loading its pixels."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from napari_noise2vst.errors import IncompleteFileError, InputError
from napari_noise2vst.stacks.axes import guess_axes
from napari_noise2vst.stacks.files import tiff_headers, tiff_reading, zarr_files
from napari_noise2vst.stacks.stack import Array, Stack

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm")
SUFFIXES = (*TIFF_SUFFIXES, ".png", ".npy", ".zarr")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except IncompleteFileError as error:
        message = f"{path} cannot be read whole: {error}. Copy or export it again."
        raise IncompleteFileError(message) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # Each decoder has its own types for a damaged file.
        raise InputError(
            f"{path} cannot be read as an image: {str(error).rstrip('.') or type(error).__name__}. "
            "Copy or export it again, as TIFF, PNG, .npy or OME-Zarr."
        ) from error


class _Named:
    """Names the file when damage shows only as its pixels are read."""

    def __init__(self, array: Array, path: Path) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self.chunks = getattr(array, "chunks", None)
        self._array, self._path = array, path

    def __getitem__(self, key: Any) -> Any:
        with _blaming(self._path):
            return self._array[key]


class _Npy:
    """Maps the file anew for each read, so that what was read does not stay resident."""

    def __init__(self, path: Path) -> None:
        self._path = path
        mapped = np.lib.format.open_memmap(path, mode="r")
        self.shape, self.dtype = mapped.shape, mapped.dtype

    def __getitem__(self, key: Any) -> Any:
        return np.array(np.load(self._path, mmap_mode="r")[key])


def _open(path: Path, resources: ExitStack) -> list[Stack]:
    suffix = path.suffix.lower()
    if not os.access(path, os.R_OK):
        raise ValueError("it does not exist, or you may not read it")
    if suffix in TIFF_SUFFIXES:
        return tiff_reading.open_series(resources.enter_context(tifffile.TiffFile(path)), path)
    if suffix == ".png":
        pixels = imagecodecs.png_decode(path.read_bytes())
        return [Stack(pixels, "YXS"[: pixels.ndim], path.name, files=(path,))]
    if suffix == ".npy":
        array = _Npy(path)
        return [Stack(array, guess_axes(array.shape), path.name, files=(path,))]
    if suffix == ".zarr":
        return zarr_files.open_images(path)
    raise ValueError(f"its name ends in none of {', '.join(SUFFIXES)}")


@contextmanager
def open_stacks(path: Path, axes: str | None = None) -> Iterator[list[Stack]]:
    """One stack for each series in the file; `axes` overrides the header's."""
    with ExitStack() as resources:
        with _blaming(path):
            stacks = [
                replace(stack, data=_Named(stack.data, path), axes=axes or stack.axes)
                for stack in _open(path, resources)
            ]
        yield stacks


def read_record(path: Path) -> dict[str, Any] | None:
    """How an exported file was made; None for any other file."""
    try:
        with _blaming(path):
            if path.is_dir():
                record = zarr_files.read_record(path)
            else:
                with tifffile.TiffFile(path) as tiff:
                    record = json.loads(tiff_headers.describe(tiff)[0].description)
    except InputError:
        return None
    return (
        record
        if isinstance(record, dict) and record.get("software") == "napari-noise2vst"
        else None
    )
