"""Nikon's .nd2."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from napari_noise2vst.image.calibration import Spacing, calibration, spacing
from napari_noise2vst.image.chunks import Index, of_frames
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.readers.gaps import never_taken, usual_interval


def _interval(file: nd2.ND2File) -> Spacing | None:
    """The period that was asked for is 0 in a run at full speed, and may not have been kept."""
    if "T" not in file.sizes:
        return None
    for loop in file.experiment:
        periods: Any = (
            [loop.parameters]
            if loop.type == "TimeLoop"
            else getattr(loop.parameters, "periods", [])
        )
        taken = [period.periodDiff.avg for period in periods]
        if taken and taken[0] > 0 and np.allclose(taken, taken[0], rtol=0.02):
            return spacing(taken[0] / 1000, "s")
    first_times: dict[int, float] = {}
    for event in file.events():
        if isinstance(number := event.get("T Index"), int):
            first_times.setdefault(number, event["Time [s]"])
    return usual_interval(list(first_times.values()))


def _metadata(file: nd2.ND2File, name: str) -> Metadata:
    channels = file.metadata.channels or []
    steps = {"T": _interval(file)}
    for one in channels[:1]:
        sizes = zip("XYZ", one.volume.axesCalibration, one.volume.axesCalibrated, strict=True)
        steps |= {
            axis: spacing(size, "µm")
            for axis, size, is_known in sizes
            if is_known and axis in file.sizes
        }
    if "Z" in file.sizes and not steps.get("Z") and (depth := file.voxel_size().z) != 1:
        steps["Z"] = spacing(depth, "µm")  # Older files say it only here, where 1 means unknown.
    return Metadata(
        name,
        calibration(**steps),
        tuple(one.channel.name for one in channels),
        tuple((one.channel.color.r, one.channel.color.g, one.channel.color.b) for one in channels),
        file.text_info.get("description", "").replace("\r\n", "\n"),
    )


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    file = resources.enter_context(nd2.ND2File(path, validate_frames=True))
    axes = "".join(file.sizes)
    leading = len(axes.rstrip("CYXS"))

    def read(index: Index) -> Any:
        number = int(np.ravel_multi_index(index, file.shape[:leading])) if leading else 0
        frame = file.read_frame(number).reshape(file.shape[leading:])
        return frame[..., ::-1] if axes.endswith("S") else frame  # Blue is stored first.

    taken = np.ones(file.shape[:leading], bool)
    # The library gives zeros for a frame that the file's map lacks, and says so nowhere else.
    if (stored := getattr(file._rdr, "_frame_offsets", None)) is not None and not file.is_legacy:
        taken.flat[:] = [number in stored for number in range(taken.size)]
    pixels, remarks = of_frames(file.shape, file.dtype, leading, read), never_taken(axes, taken)
    return [Stack(pixels, axes, _metadata(file, path.name), (path,), remarks=remarks)]
