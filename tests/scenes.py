"""Generated images with known truth, shared by the tests."""

import os
from functools import cache
from pathlib import Path

import numpy as np

from napari_noise2vst.specimen import cells, expose

SHARED = Path(os.environ.get("NOISE2VST_SHARED", Path(__file__).parents[2] / "shared"))


@cache
def light(size=256):
    scene = cells(size)[0].sum(0)
    scene.flags.writeable = False
    return scene


def noisy_cells(size=256, seed=0, **camera):
    """A noisy uint16 plane and its truth."""
    return expose(light(size), seed=seed, **camera)


def noisy_stack(*leading, size=64, seed=0):
    """Planes that differ, from the camera of `noisy_cells`."""
    count = int(np.prod(leading))
    crops = [np.roll(light(), (-30 - 7 * n, -30), (0, 1))[:size, :size] for n in range(count)]
    return expose(np.reshape(crops, (*leading, size, size)), seed=seed)[0]


def rms(difference):
    return float(np.sqrt(np.mean(np.square(difference, dtype=float))))


def gain_db(result, noisy, truth, where=...):
    """How much nearer the truth `result` is than `noisy`."""
    return 20 * np.log10(rms((noisy - truth)[where]) / rms((result - truth)[where]))


class Counting:
    """An array that records how many pixels each read asks for."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim
        self.reads = []

    def __getitem__(self, key):
        part = self.array[key]
        self.reads.append(part.size)
        return part
