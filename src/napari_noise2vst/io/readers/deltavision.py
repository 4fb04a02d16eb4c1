"""DeltaVision's .dv."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import mrc
import numpy as np

from napari_noise2vst.image.calibration import Spacing, calibration, spacing
from napari_noise2vst.image.chunks import Index, of_frames
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack


def _interval(file: mrc.DVFile, shape: tuple[int, ...], axes: str) -> Spacing | None:
    if file.hdr.nt < 2 or file.ext_hdr is None:
        return None
    stride = int(np.prod(shape[axes.index("T") + 1 : -2]))
    times = [file.ext_hdr.frame(stride * n).timeStampSeconds for n in range(file.hdr.nt)]
    return spacing(np.median(np.diff(times)), "s")


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    with mrc.DVFile(path) as file:
        header, stored, start = file.hdr, file.data.dtype, file.data.offset
        sizes = {axis: size for axis, size in file.sizes.items() if size > 1 or axis in "YX"}
        shape, axes = tuple(sizes.values()), "".join(sizes)
        steps = dict(
            zip("XYZ", (spacing(round(size, 7), "µm") for size in file.voxel_size), strict=True)
        )
        steps = {axis: steps[axis] for axis in steps if axis in axes} | {
            "T": _interval(file, shape, axes)
        }
    waves = tuple(str(getattr(header, f"wave{n + 1}", 0)) for n in range(header.nc))
    count = header.width * header.height

    def read(index: Index) -> Any:
        # Not through the library's memory map, whose pages would stay resident.
        number = int(np.ravel_multi_index(index, shape[:-2])) if index else 0
        return np.fromfile(path, stored, count, offset=start + number * count * stored.itemsize)

    metadata = Metadata(path.name, calibration(**steps), () if "0" in waves else waves)
    return [
        Stack(
            of_frames(shape, stored.newbyteorder("="), len(shape) - 2, read),
            axes,
            metadata,
            (path,),
        )
    ]
