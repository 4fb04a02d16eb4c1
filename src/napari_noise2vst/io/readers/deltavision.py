"""DeltaVision's .dv, as Bio-Formats reads it."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import mrc
import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.readers.gaps import usual_interval
from napari_noise2vst.io.readers.mrc_file import HEADER_BYTES, sections

# By the header's number, the slowest axis first. P is the stage position.
_ORDERS = "PCTZ PTZC PTCZ TCPZ TPCZ TPZC ZTPC ZTCP ZCTP TCZP TZCP TZPC ZPTC ZPCT ZCPT"
_MAGIC, _MAGIC_AT = -16224, 96
_WITH_PANELS, _LONG_COUNT_AT, _PANELS_AT = 100, 852, 880
_TIME, _STAGE = 1, slice(2, 4)  # Among a section's floats.


def _floats_of_sections(path: Path, header: Any, order: str) -> NDArray[Any]:
    """Zeros where the file keeps none."""
    shape = header.n_sections, header.n_ints + header.n_floats
    if header.n_floats < _STAGE.stop or 4 * math.prod(shape) > header.ext_hdr_len:
        return np.zeros((shape[0], _STAGE.stop))
    words = np.fromfile(path, f"{order}f4", math.prod(shape), offset=HEADER_BYTES)
    return words.reshape(shape)[:, header.n_ints :]


def _positions_among_times(places: NDArray[Any]) -> int:
    """Older files count every visit to a stage position as a time point."""
    count = len(np.unique(places, axis=0))
    if count == len(places):  # Tiles lie on a grid; a stage that follows a cell does not.
        return count if math.prod(len(set(along)) for along in places.T) == count else 1
    return count if len(places) % count == 0 and (places[count:] == places[:-count]).all() else 1


def _sizes(path: Path, header: Any, order: str, floats: NDArray[Any]) -> dict[str, int]:
    """Of the axes along which the sections are stored."""
    times, panels = header.nt % 2**16 or 1, 0
    if header.img_type == _WITH_PANELS:
        long_count, panels = (
            int(np.fromfile(path, f"{order}i4", 1, offset=at)[0])
            for at in (_LONG_COUNT_AT, _PANELS_AT)
        )
        times = long_count if long_count > 0 and header.nt % 2**16 in (0, 2**16 - 1) else times
    known = {"T": times, "C": header.nc or 1, "P": panels or 1}
    known["Z"], left = divmod(header.n_sections, math.prod(known.values()))
    if left or not 0 <= header.img_seq < len(orders := _ORDERS.split()):
        raise InputError(
            f"its header is not understood: {header.n_sections} sections in order "
            f"{header.img_seq}, for {times} time points of {known['C']} channels. Export it as "
            "OME-TIFF from softWoRx or Fiji."
        )
    sizes = {axis: known[axis] for axis in orders[header.img_seq]}
    if panels:
        return sizes
    places = floats[:, _STAGE].reshape(*sizes.values(), 2)
    count = _positions_among_times(places[*(slice(None) if a == "T" else 0 for a in sizes)])
    known |= {"T": times // count, "P": count}
    return {axis: known[axis] for axis in "".join(sizes).replace("P", "").replace("T", "TP")}


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    with mrc.DVFile(path) as file:
        header, stored, start = file.hdr, file.data.dtype, file.data.offset
        steps = {
            axis: spacing(round(size, 7), "µm")
            for axis, size in zip("XYZ", file.voxel_size, strict=True)
        }
    order = "<" if np.fromfile(path, "<i2", 1, offset=_MAGIC_AT)[0] == _MAGIC else ">"
    floats = _floats_of_sections(path, header, order)
    sizes = {axis: n for axis, n in _sizes(path, header, order, floats).items() if n > 1}
    if "T" in sizes:
        times = floats[:, _TIME].reshape(*sizes.values())
        steps["T"] = usual_interval(times[*(slice(None) if a == "T" else 0 for a in sizes)])
    axes = "".join(sizes) + "YX"
    waves = tuple(str(getattr(header, f"wave{n + 1}", 0)) for n in range(header.nc))
    steps = {axis: step for axis, step in steps.items() if axis in axes}
    metadata = Metadata(path.name, calibration(**steps), () if "0" in waves else waves)
    pixels = sections(path, start, (*sizes.values(), header.height, header.width), stored)
    return [Stack(pixels, axes, metadata, (path,))]
