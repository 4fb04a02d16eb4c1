"""MRC, the format of electron microscopy, from which DeltaVision's descends."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import mrc
import mrcfile
import numpy as np

from napari_noise2vst.errors import IncompleteFileError, InputError
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.chunks import Chunked, Index, of_frames
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack

HEADER_BYTES = 1024


def sections(path: Path, start: int, shape: Sequence[int], stored: np.dtype[Any]) -> Chunked:
    """Planes one after another, whose first row in the file is the bottom one."""
    count = math.prod(shape[-2:])
    if (end := start + math.prod(shape) * stored.itemsize) > (size := path.stat().st_size):
        raise IncompleteFileError(
            f"it is truncated: it has {size:,} bytes and its header needs {end:,}"
        )

    def read(index: Index) -> Any:
        # Not through a memory map, whose pages would stay resident.
        number = int(np.ravel_multi_index(index, shape[:-2])) if index else 0
        flat = np.fromfile(path, stored, count, offset=start + number * count * stored.itemsize)
        return flat.reshape(shape[-2:])[::-1]

    return of_frames(shape, stored.newbyteorder("="), len(shape) - 2, read)


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    if mrc.DVFile.is_supported_file(path):
        from napari_noise2vst.io.readers import deltavision

        return deltavision.open_images(path, resources)
    with mrcfile.open(path, permissive=True, header_only=True) as file:
        header, size = file.header, file.voxel_size
    if (order := (header.mapc, header.mapr, header.maps)) not in ((1, 2, 3), (0, 0, 0)):
        raise InputError(
            f"its columns, rows and sections run along the axes {list(map(int, order))}, and only "
            "[1, 2, 3] is understood. Save it as TIFF."
        )
    stored = mrcfile.utils.data_dtype_from_header(header)
    if stored == np.int8 and header.dmax > np.iinfo(np.int8).max:
        stored = np.dtype(np.uint8)  # As IMOD wrote bytes before the standard of 2014.
    shape = tuple(map(int, mrcfile.utils.data_shape_from_header(header)))
    # Space group 0 is a stack of images, such as the frames of a movie or a tilt series.
    axes = ("TZYX" if header.ispg else "TYX")[-len(shape) :]
    steps = {a: spacing(f"{size[a.lower()]:.7g}", "angstrom") for a in "ZYX" if a in axes}
    # Programs write 1 Å where they know no size.
    known = {axis: step for axis, step in calibration(**steps).items() if step.size != 1}
    pixels = sections(path, HEADER_BYTES + int(header.nsymbt), shape, stored)
    return [Stack(pixels, axes, Metadata(path.name, known), (path,))]
