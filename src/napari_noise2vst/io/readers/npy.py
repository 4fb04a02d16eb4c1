"""NumPy's own files."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from napari_noise2vst.image.axes import guess_axes
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack


class _Npy:
    """Maps the file anew for each read, so that what was read does not stay resident."""

    def __init__(self, path: Path) -> None:
        self._path = path
        mapped = np.lib.format.open_memmap(path, mode="r")
        self.shape, self.dtype = mapped.shape, mapped.dtype

    def __getitem__(self, key: Any) -> Any:
        return np.array(np.load(self._path, mmap_mode="r")[key])


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    array = _Npy(path)
    return [
        Stack(array, guess_axes(array.shape), Metadata(path.name), (path,), array.shape[2:] != ())
    ]
