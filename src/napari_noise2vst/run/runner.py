"""Executing one channel's windows, in sizes that the device can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_noise2vst.image.stack import Plane
from napari_noise2vst.networks import table
from napari_noise2vst.networks.devices import is_out_of_memory, repeatable
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.noise import awkward
from napari_noise2vst.run.pipeline import Pipeline, Stabilised
from napari_noise2vst.run.windows import Planner, Window, as_slice
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import finish
from napari_noise2vst.vst.transform import Transform

Pixels = Mapping[Plane, NDArray[Any]]  # What a window reads of each plane that it needs.
Outputs = dict[str, NDArray[np.float32]]  # By name: (planes, rows, columns) of a window's core.


def planner_for(sizes: Mapping[str, int], settings: Settings) -> Planner:
    """Its context makes a window's result that of the whole stack."""
    reach = table.NETWORKS[settings.denoiser].reach + awkward.REACH
    return Planner(sizes, {"Y": reach, "X": reach})


class Runner:
    """Keeps the planes that the next window may need, and halves for good when memory runs out."""

    def __init__(self, transform: Transform, settings: Settings, planner: Planner) -> None:
        denoiser = finish(load_denoiser(settings.denoiser, settings.device, settings.weights))
        self.pipeline, self.planner = Pipeline(transform, denoiser), planner
        self.on_cpu = denoiser.device.type == "cpu"
        self.tile = table.CPU_TILE if self.on_cpu else denoiser.row.gpu_tile
        self._tiles = Planner(planner.sizes, dict.fromkeys("YX", denoiser.row.reach))
        self._most_pixels = float("inf")
        self._place: tuple[slice, slice] | None = None
        self._ready: dict[Plane, Stabilised] = {}

    def _stabilise(self, window: Window, pixels: Pixels) -> None:
        kept = self._ready if window.read == self._place else {}
        self._ready = {plane: kept[plane] for plane in window.needed if plane in kept}
        self._place, step = window.read, len(window.planes)
        del kept
        new = [plane for plane in window.needed if plane not in self._ready]
        for planes in (new[first : first + step] for first in range(0, len(new), step)):
            ready = self.pipeline.stabilise(np.stack([pixels[plane] for plane in planes]))
            self._ready |= {plane: ready[n : n + 1] for n, plane in enumerate(planes)}

    def _by_tiles(self, window: Window, pixels: Pixels) -> list[tuple[Window, Outputs]]:
        with torch.inference_mode(), repeatable(self.pipeline.denoiser.device):
            self._stabilise(window, pixels)
            planes, done = Stabilised.joined([self._ready[plane] for plane in window.planes]), []
            for tile in self._tiles.cut(window.core, dict.fromkeys("YX", self.tile)):
                outputs = self.pipeline.restore(planes[:, *tile.within(window)[1]], tile.inner)
                done.append((tile, {name: part.cpu().numpy() for name, part in outputs.items()}))
        return done

    def _by_halves(self, window: Window, pixels: Pixels) -> list[tuple[Window, Outputs]]:
        self._ready = {}
        return [
            (half, self(half, {p: pixels[p][half.within(window)[1]] for p in half.needed}))
            for half in self.planner.halves(window)
        ]

    def __call__(self, window: Window, pixels: Pixels) -> Outputs:
        can_split = bool(self.planner.halves(window))
        if window.pixels <= self._most_pixels or not can_split:
            try:
                return _assembled(window, self._by_tiles(window, pixels))
            except RuntimeError as error:
                if not (can_split and is_out_of_memory(error)):
                    raise
                self._most_pixels = window.pixels - 1
        return _assembled(window, self._by_halves(window, pixels))


def _assembled(window: Window, parts: list[tuple[Window, Outputs]]) -> Outputs:
    if len(parts) == 1:
        return parts[0][1]
    numbers = {plane: number for number, plane in enumerate(window.planes)}
    shape = (len(numbers), len(window.core["Y"]), len(window.core["X"]))
    whole = {name: np.empty(shape, np.float32) for name in parts[0][1]}
    for part, outputs in parts:
        rows, columns = (as_slice(part.core[axis], window.core[axis].start) for axis in "YX")
        for name, values in outputs.items():
            whole[name][[numbers[plane] for plane in part.planes], rows, columns] = values
    return whole


def unchanged(window: Window, pixels: Pixels) -> Outputs:
    """The outputs of a channel that was not chosen, or has no noise."""
    return {
        "result": np.array([pixels[plane][window.inner] for plane in window.planes], np.float32)
    }


def run_window(
    window: Window, pixels: Pixels, transform: Transform, settings: Settings, planner: Planner
) -> Outputs:
    """A task for a dask worker, which loads the network for its first task and keeps it."""
    return Runner(transform, settings, planner)(window, pixels)
