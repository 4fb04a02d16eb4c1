"""Planes in, finished pieces out, with a bounded amount in memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.settings import Settings
from napari_noise2vst.stacks.engine import CPU_TILE, Engine, denoise_blocks, halo
from napari_noise2vst.stacks.events import Produced
from napari_noise2vst.stacks.stack import Piece, Plane, Stack
from napari_noise2vst.stacks.tiles import Span, spans
from napari_noise2vst.vst.transform import Transform

if TYPE_CHECKING:
    from distributed import Client

_CPU_BATCH, _GPU_BATCH = 512 * 512, 2048 * 2048
_WIDEST_READ = 16384
Result = Callable[[], NDArray[Any]]


@dataclass(frozen=True)
class _Block:
    """The same tile of one or more planes of one channel, with its halo."""

    planes: Sequence[Plane]
    rows: Span
    columns: Span
    pixels: NDArray[Any]

    @property
    def wanted(self) -> tuple[slice, slice]:
        return self.rows.inner, self.columns.inner


class Stream:
    """Denoises the planes of channels that have a transform, and passes the others through."""

    def __init__(
        self,
        stack: Stack,
        transforms: Mapping[int, Transform],
        settings: Settings,
        client: "Client | None" = None,
    ) -> None:
        self.stack, self.transforms, self.settings, self.client = (
            stack,
            transforms,
            settings,
            client,
        )
        self._engines: dict[int, Engine] = {}
        self._done = 0

    def _engine(self, channel: int) -> Engine | None:
        if self.client is None and channel in self.transforms and channel not in self._engines:
            self._engines[channel] = Engine(self.transforms[channel], self.settings)
        return self._engines.get(channel)

    def batch_size(self, channel: int) -> int:
        """How many of the channel's planes are best denoised together."""
        engine = self._engine(channel)
        pixels = _CPU_BATCH if engine is None or engine.on_cpu else _GPU_BATCH
        return max(1, pixels // math.prod(self.stack.plane_shape))

    def _blocks(self, planes: Sequence[Plane]) -> Iterator[_Block]:
        engine = self._engine(self.stack.channel_of(planes[0]))
        tile, margin = engine.tile if engine else CPU_TILE, halo(self.settings.denoiser)
        down, across = (spans(size, tile, margin) for size in self.stack.plane_shape)
        # Files store rows, so neighbouring tiles are read in one go.
        per_read = _WIDEST_READ // tile
        for rows in down:
            for group in (across[i : i + per_read] for i in range(0, len(across), per_read)):
                left = group[0].padded.start
                wide = slice(left, group[-1].padded.stop)
                band = np.stack([self.stack.read(plane, rows.padded, wide) for plane in planes])
                for columns in group:
                    part = band[:, :, columns.padded.start - left : columns.padded.stop - left]
                    yield _Block(planes, rows, columns, part)

    def _start(self, block: _Block) -> Result:
        channel = self.stack.channel_of(block.planes[0])
        if channel not in self.transforms:
            return lambda: block.pixels[:, *block.wanted].astype(np.float32)
        if self.client is None:
            return lambda: self._engines[channel](block.pixels, block.wanted)
        # The pixels are part of the task, so the scheduler can repeat it if a worker dies.
        arguments = (block.pixels, block.wanted, self.transforms[channel], self.settings)
        result: Result = self.client.submit(denoise_blocks, *arguments, pure=False).result
        return result

    def _finish(self, block: _Block, result: Result) -> Iterator[Produced]:
        rows, columns = block.rows.core, block.columns.core
        ends_plane = (rows.stop, columns.stop) == self.stack.plane_shape
        total = math.prod(self.stack.data.shape)
        for plane, pixels, raw in zip(block.planes, result(), block.pixels, strict=True):
            self._done += pixels.size
            piece = Piece(plane, rows, columns, pixels)
            yield Produced("Denoising", self._done, total, piece, raw[block.wanted], ends_plane)

    def run(self, batches: Iterable[Sequence[Plane]]) -> Iterator[Produced]:
        """The pieces of `batches`, each of which is planes of one channel."""
        ahead = 0 if self.client is None else 2 + 2 * sum(self.client.nthreads().values())
        started: deque[tuple[_Block, Result]] = deque()
        for planes in batches:
            for block in self._blocks(planes):
                started.append((block, self._start(block)))
                if len(started) > ahead:
                    yield from self._finish(*started.popleft())
        while started:
            yield from self._finish(*started.popleft())

    def run_all(self) -> Iterator[Produced]:
        """The pieces of every plane."""

        def batches() -> Iterator[list[Plane]]:
            numbers = range(self.stack.planes_per_channel)
            for channel in range(self.stack.channel_count):
                size = self.batch_size(channel)
                for first in numbers[::size]:
                    yield [self.stack.plane(channel, n) for n in numbers[first : first + size]]

        return self.run(batches())
