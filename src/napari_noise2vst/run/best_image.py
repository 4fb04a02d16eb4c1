"""One best image of a still series: its mean, which is then denoised like any image."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.repeats import shows_one_scene
from napari_noise2vst.image.stack import ALL, Stack
from napari_noise2vst.support.progress import Progress


def mean_over_time(stack: Stack) -> Generator[Progress, None, Stack]:
    """With one frame along T. A pixel that some frames lack is the mean of the others."""
    if (frames := stack.size("T")) == 1:
        raise InputError(
            f"One best image needs a time series, and the axes are {stack.axes}. "
            "If an axis is time, name it T."
        )
    if not shows_one_scene(stack, "T"):
        raise InputError(
            "The specimen moves or changes in this series, or too little of it shows to tell, so "
            "one image of it could be blurred. Denoise the series, or take a part that is still."
        )
    shape = [1 if axis == "T" else stack.size(axis) for axis in stack.axes]
    mean = replace(stack, data=(pixels := np.empty(shape, np.float32)))
    planes = list(mean.planes(range(mean.channel_count)))
    for done, plane in enumerate(planes):
        total, count = np.zeros((2, *stack.plane_shape))
        for frame in range(frames):
            yield Progress("Averaging", done * frames + frame, len(planes) * frames)
            values = stack.read(tuple((stack.position(plane) | {"T": frame}).values()))
            np.add(total, values, out=total, where=(is_known := np.isfinite(values)))
            count += is_known
        pixels[mean.key(plane, ALL, ALL)] = mean.oriented(total / np.where(count, count, np.nan))
    return mean
