"""Noticing that an input changed while it was being read."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from napari_noise2vst.errors import InputError


def files_in(path: Path) -> Iterator[Path]:
    """The file itself, or those of a store."""
    if not path.is_dir():
        yield path
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names)


def _state(path: Path) -> int | None:
    try:
        found = ((file, file.stat()) for file in files_in(path))
        return sum(hash((file, one.st_size, one.st_mtime_ns)) for file, one in found)
    except OSError:
        return None


def watch(paths: Iterable[Path]) -> Callable[[], None]:
    """A check that none has changed since now. Zarr reads a deleted chunk as zeros."""
    before = {path: _state(path) for path in paths}

    def check() -> None:
        for path, state in before.items():
            if _state(path) != state:
                raise InputError(
                    f"{path} was changed or deleted while it was being read, so no result was "
                    "kept. Run again once nothing is writing to it."
                )

    return check
