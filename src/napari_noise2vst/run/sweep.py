"""Sweeping windows through a stack: planes in, finished pieces out, in bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_noise2vst.image.chunks import MOST_CACHED
from napari_noise2vst.image.pieces import Piece, Produced
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks import table
from napari_noise2vst.run.runner import Outputs, Pixels, Runner, planner_for, run_window, unchanged
from napari_noise2vst.run.windows import Cores, Window
from napari_noise2vst.settings import Settings
from napari_noise2vst.vst.transform import Transform

if TYPE_CHECKING:
    from distributed import Client

_CPU_BATCH, _GPU_BATCH = 512 * 512, 2048 * 2048  # Small planes go together, up to these pixels.
_WIDEST_FIELD = 2304  # The planes of the largest common cameras are one field.


class Sweep:
    """Denoises the channels that have a transform, and passes the others through."""

    def __init__(
        self,
        stack: Stack,
        transforms: Mapping[int, Transform],
        settings: Settings,
        client: "Client | None" = None,
    ) -> None:
        self.stack, self.transforms, self.settings = stack, transforms, settings
        self.client = client
        self.planner = planner_for({axis: stack.size(axis) for axis in stack.axes}, settings)
        self._running: tuple[int, Runner] | None = None
        self._held: tuple[tuple[slice, slice] | None, Pixels] = (None, {})
        self._done = 0

    def _is_noisy(self, channel: int) -> bool:
        return channel in self.transforms and not self.transforms[channel].noiseless

    def _runner(self, channel: int) -> Runner | None:
        if self.client is not None or not self._is_noisy(channel):
            return None
        if self._running is None or self._running[0] != channel:
            self._running = channel, Runner(self.transforms[channel], self.settings, self.planner)
        return self._running[1]

    def windows(self, channel: int, cores: Cores | None = None) -> Iterator[Window]:
        """Those that cover `cores` of a channel, in the order that reads and holds the least."""
        stack, runner = self.stack, self._runner(channel)
        room = (_CPU_BATCH if runner is None or runner.on_cpu else _GPU_BATCH) // math.prod(
            stack.plane_shape
        )
        along = {}
        for axis in reversed([axis for axis in stack.plane_axes if axis not in "CS"]):
            along[axis] = max(1, min(room, stack.size(axis)))
            room //= along[axis]
        planes = dict(reversed(along.items()))
        tile = runner.tile if runner else table.CPU_TILE
        longest = planes | dict.fromkeys("YX", tile)
        if (depth := stack.chunk_depth) > 1:
            # A field is followed through all its planes, while its chunks are at hand.
            cached = math.isqrt(MOST_CACHED // (2 * depth * np.dtype(stack.data.dtype).itemsize))
            longest = dict.fromkeys("YX", max(tile, min(cached, _WIDEST_FIELD))) | planes
        own = {axis: range(at, at + 1) for axis, at in stack.along_channels(channel).items()}
        return self.planner.cut({**(cores or {}), **own}, longest)

    def _read(self, window: Window) -> Pixels:
        held = self._held[1] if self._held[0] == window.read else {}
        pixels = {
            plane: held[plane] if plane in held else self.stack.read(plane, *window.read)
            for plane in window.needed
        }
        self._held = window.read, pixels
        return pixels

    def _start(self, window: Window, pixels: Pixels) -> Callable[[], Outputs]:
        channel = self.stack.channel_of(window.planes[0])
        if self.client is None or not self._is_noisy(channel):
            return partial(self._runner(channel) or unchanged, window, pixels)
        # The pixels are part of the task, so the scheduler can repeat it if a worker dies.
        task = partial(
            run_window, window, pixels, self.transforms[channel], self.settings, self.planner
        )
        result: Callable[[], Outputs] = self.client.submit(task, pure=False).result
        return result

    def _pieces(
        self, window: Window, pixels: Pixels, result: Callable[[], Outputs]
    ) -> Iterator[Produced]:
        outputs, (rows, columns) = result(), window.wanted
        ends_plane = (rows.stop, columns.stop) == self.stack.plane_shape
        total = math.prod(self.stack.data.shape)
        for number, plane in enumerate(window.planes):
            raw = pixels[plane][window.inner]
            self._done = min(total, self._done + raw.size)
            pieces = {
                name: Piece(plane, rows, columns, part[number]) for name, part in outputs.items()
            }
            yield Produced("Denoising", self._done, total, pieces, raw, ends_plane)

    def run(self, windows: Iterable[Window]) -> Iterator[Produced]:
        ahead = 0 if self.client is None else 2 + 2 * sum(self.client.nthreads().values())
        started: deque[tuple[Window, Pixels, Callable[[], Outputs]]] = deque()
        for window in windows:
            pixels = self._read(window)
            started.append((window, pixels, self._start(window, pixels)))
            if len(started) > ahead:
                yield from self._pieces(*started.popleft())
        while started:
            yield from self._pieces(*started.popleft())
