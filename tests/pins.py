"""Results on generated inputs, kept so that no refactoring can change a pixel unnoticed.

After a change that is meant to alter results, renew them with `python tests/pins.py`.
"""

import os
from pathlib import Path

import dask.array as da
import numpy as np
from scipy import ndimage

import napari_noise2vst as n2v
from scenes import light, noisy_cells, noisy_stack

FILE = Path(__file__).with_name("pins.npz")


def _awkward():
    image = noisy_cells()[0].clip(0, 500).astype(np.float32)
    image[100:130, 70:130], image[:, :9], image[64, 128] = np.nan, 0, 60000
    return n2v.denoise(image, device="cpu")


def _lazy():
    lazy = da.from_array(np.tile(noisy_stack(3), (1, 4, 3)), (2, 100, 90))
    return n2v.denoise(lazy, axes="TYX", device="cpu").compute()


CASES = {
    "plane": lambda: n2v.denoise(noisy_cells()[0], device="cpu"),
    "awkward": _awkward,
    "correlated": lambda: n2v.denoise(
        ndimage.gaussian_filter(noisy_cells()[0] * 1.0, 0.7), device="cpu"
    ),
    "sparse": lambda: n2v.denoise(np.random.default_rng(0).poisson(light()), device="cpu"),
    "hyperstack": lambda: n2v.denoise(noisy_stack(3, 2, 4), axes="TCZYX", device="cpu"),
    "tiled": lambda: n2v.denoise(np.tile(noisy_cells()[0][:64], (1, 4)), device="cpu"),
    "lazy": _lazy,
}


def pinned_part(result):
    return result.ravel()[:: result.size // 701]


if __name__ == "__main__":
    os.environ["NOISE2VST_FLOAT32"] = "1"
    np.savez_compressed(FILE, **{name: pinned_part(case()) for name, case in CASES.items()})
