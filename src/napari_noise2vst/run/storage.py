"""Room for a result that is looked at while it fills: in memory if it fits, else on disk."""

import math
import os
import shutil
import tempfile
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from platformdirs import user_data_path

from napari_noise2vst.image.limits import check_disk
from napari_noise2vst.support.progress import Progress

_SHARE_OF_FREE_MEMORY = 0.4
_FILL_STEP = 2**24


def results_folder() -> Path:
    # Not a temporary or cache folder: the system may empty those unasked.
    default = user_data_path("napari-noise2vst", appauthor=False) / "results"
    return Path(os.environ.get("NOISE2VST_RESULTS") or default)


@dataclass
class Storage:
    """Float32 arrays that read as NaN wherever nothing has been written."""

    arrays: list[Any] = field(default_factory=list)
    folder: Path | None = None

    def allocate(
        self, count: int, shape: tuple[int, ...], axes: str
    ) -> Generator[Progress, None, None]:
        size = math.prod(shape)
        if 4 * size * count <= _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available:
            for _ in range(count):
                self.arrays.append(np.empty(shape, np.float32))
                for start in range(0, size, _FILL_STEP):
                    self.arrays[-1].reshape(-1)[start : start + _FILL_STEP] = np.nan
                    yield Progress("Making room for the result", start, size)
            return
        import zarr  # Slow to import, and seldom needed.

        parent = results_folder()
        check_disk(parent, 4 * size * count)
        parent.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d_%H%M_"), dir=parent))
        chunks = [min(n, 512) if axis in "YX" else 1 for axis, n in zip(axes, shape, strict=True)]
        for number in range(count):
            self.arrays.append(
                zarr.create_array(
                    self.folder / f"denoised_{number}.zarr",
                    shape=shape,
                    chunks=tuple(chunks),
                    dtype="float32",
                    fill_value=np.nan,
                    compressors=None,
                    dimension_names=list(axes),
                )
            )

    def __enter__(self) -> "Storage":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """What was not finished is deleted."""
        if failure is not None and self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
