"""Running blocks through the network in sizes that the device can hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.denoisers.devices import is_out_of_memory
from napari_noise2vst.denoisers.grid import GRID, REACH
from napari_noise2vst.denoisers.loading import load_denoiser
from napari_noise2vst.progress import finish
from napari_noise2vst.settings import Settings
from napari_noise2vst.stacks.stack import ALL
from napari_noise2vst.stacks.tiles import Span
from napari_noise2vst.vst import pixels
from napari_noise2vst.vst.application import Pipeline
from napari_noise2vst.vst.transform import Transform

# The CPU slows down once a layer's output passes 32 MB, which the allocator maps afresh each time.
CPU_TILE, GPU_TILE = 832, 2048
_SMALLEST_CORE = 32


def halo(denoiser: str) -> int:
    """The margin that makes a tile's result that of the whole plane."""
    return REACH[denoiser] + pixels.REACH


class Engine:
    """Denoises one channel's blocks, halving them for good when memory runs out."""

    def __init__(self, transform: Transform, settings: Settings) -> None:
        denoiser = finish(load_denoiser(settings.denoiser, settings.device, settings.weights))
        self.pipeline = Pipeline(transform, denoiser)
        self.halo = halo(settings.denoiser)
        self.on_cpu = denoiser.device.type == "cpu"
        self.tile = CPU_TILE if self.on_cpu or settings.denoiser == "drunet" else GPU_TILE
        self.most_pixels = (self.tile + GRID + 2 * self.halo) ** 2

    def __call__(
        self, blocks: NDArray[Any], wanted: tuple[slice, slice] = (ALL, ALL)
    ) -> NDArray[np.float32]:
        """The `wanted` part of (N, H, W) `blocks`, which starts on the grid, denoised."""
        cores = [range(size)[part] for part, size in zip(wanted, blocks.shape[1:], strict=True)]
        axis = int(len(cores[1]) > len(cores[0]))
        can_split = len(blocks) > 1 or len(cores[axis]) >= 2 * _SMALLEST_CORE
        if blocks.size <= self.most_pixels or not can_split:
            try:
                return self.pipeline(blocks, wanted)
            except RuntimeError as error:
                if not (can_split and is_out_of_memory(error)):
                    raise
                self.most_pixels = blocks.size - 1
        if len(blocks) > 1:
            return np.concatenate([self(half, wanted) for half in np.array_split(blocks, 2)])
        core = cores[axis]
        middle = core.start + len(core) // 2 // GRID * GRID
        halves = []
        for start, stop in ((core.start, middle), (middle, core.stop)):
            span = Span.around(start, stop, blocks.shape[1 + axis], self.halo)
            window, inner = [ALL, ALL], list(wanted)
            window[axis], inner[axis] = span.padded, span.inner
            halves.append(self(blocks[:, *window], (inner[0], inner[1])))
        return np.concatenate(halves, 1 + axis)


def denoise_blocks(
    blocks: NDArray[Any], wanted: tuple[slice, slice], transform: Transform, settings: Settings
) -> NDArray[np.float32]:
    """A task for a dask worker, which loads the network for its first task and keeps it."""
    return Engine(transform, settings)(blocks, wanted)
