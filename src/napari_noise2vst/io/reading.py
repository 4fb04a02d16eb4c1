"""Opening any supported file as stacks, without loading its pixels."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from napari_noise2vst.errors import IncompleteFileError, InputError
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.io.formats import SUFFIXES, format_of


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


def _reader(path: Path) -> ModuleType:
    if not os.access(path, os.R_OK):
        raise ValueError("it does not exist, or you may not read it")
    if (format := format_of(path)) is None:
        raise ValueError(f"its name ends in none of {', '.join(SUFFIXES)}")
    return format.reader


@contextmanager
def open_stacks(path: Path, axes: str | None = None) -> Iterator[list[Stack]]:
    """One stack for each series in the file; `axes` overrides the header's."""
    with ExitStack() as resources:
        with _blaming(path):
            stacks = [
                replace(stack, data=_Named(stack.data, path), axes=axes or stack.axes)
                for stack in _reader(path).open_images(path, resources)
            ]
        yield stacks


def read_record(path: Path) -> dict[str, Any] | None:
    """How an exported file was made; None for any other file."""
    try:
        with _blaming(path):
            record = _reader(path).read_record(path)
    except InputError:
        return None
    return (
        record
        if isinstance(record, dict) and record.get("software") == "napari-noise2vst"
        else None
    )
