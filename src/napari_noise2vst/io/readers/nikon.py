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


def _interval(file: nd2.ND2File) -> Spacing | None:
    for loop in file.experiment:
        periods: Any = (
            [loop.parameters]
            if loop.type == "TimeLoop"
            else getattr(loop.parameters, "periods", [])
        )
        # The period that was asked for is 0 in a run at full speed, and may not have been kept.
        taken = [period.periodDiff.avg or period.periodMs for period in periods]
        if taken and np.allclose(taken, taken[0], rtol=0.02):
            return spacing(taken[0] / 1000, "s")
    return None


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
        return file.read_frame(
            int(np.ravel_multi_index(index, file.shape[:leading])) if leading else 0
        )

    pixels = of_frames(file.shape, file.dtype, leading, read)
    return [Stack(pixels, axes, _metadata(file, path.name), (path,))]
