"""Sweeping windows through a stack: planes in, finished pieces out, in bounded memory."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_noise2vst.image.chunks import MOST_CACHED
from napari_noise2vst.image.pieces import Piece, Produced
from napari_noise2vst.image.stack import Plane, Rectangle
from napari_noise2vst.image.views import removed
from napari_noise2vst.networks.table import CPU_TILE, NETWORKS
from napari_noise2vst.run.cluster import awaited
from napari_noise2vst.run.pixels import Parcel, Pixels
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.recordings import Recordings, Study, suits
from napari_noise2vst.run.window_denoiser import (
    BySample,
    Outputs,
    WindowDenoiser,
    run_window,
    unchanged,
)
from napari_noise2vst.run.windows import Cores, Window
from napari_noise2vst.steps.recording import Shared
from napari_noise2vst.support.memory import frugally, return_what_is_free
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.survey.surveying import Survey
from napari_noise2vst.vst.transform import Transform

if TYPE_CHECKING:
    from distributed import Client

_CPU_BATCH, _GPU_BATCH = 2**20, 2**22  # Planes share a window, up to these pixels.
_WIDEST_FIELD = 2304  # The planes of the largest common cameras are one field.
_HELD_PIXELS = 2**25  # Of the planes around a window that spans both T and Z.
_HELD_PLANE = 2**21  # A larger one is read again, rather than kept while it is a neighbour.
_LONGEST_RUN = 8  # Along the second of those: its own neighbours then cost as much again.
PLANES_PER_TASK = 12  # Each task on a cluster prepares the planes around it afresh.


class Sweep:
    """Denoises the channels that have a transform, and passes the others through."""

    def __init__(
        self,
        survey: Survey,
        transforms: Mapping[int, Transform],
        plan: Plan,
        client: "Client | None" = None,
        part: Cores | None = None,
        studies: Mapping[Study, Shared] | None = None,
    ) -> None:
        self.survey, self.stack, self.transforms, self.plan = survey, survey.stack, transforms, plan
        self.client, self._part = client, part or {}
        self._recordings = Recordings(survey, plan, studies)
        self._running: tuple[int, WindowDenoiser] | None = None
        self._held: tuple[Rectangle | None, Parcel] = (None, {})
        self.expect(self.stack.channel_count)

    def expect(self, channels: int) -> None:
        """Count progress towards this many channels."""
        core = self.plan.reading.around(self._part).core
        self._done, self._total = (
            0,
            channels * math.prod(len(core[a]) for a in core if a not in "CS"),
        )

    @property
    def _is_large(self) -> bool:
        return math.prod(self.stack.plane_shape) > _HELD_PLANE

    def release(self) -> None:
        """The planes that were kept as neighbours. Check needs as much memory again."""
        self._running, self._held = None, (None, {})
        if self._is_large:  # Pages are slow to get back.
            return_what_is_free()

    def _is_noisy(self, channel: int) -> bool:
        return channel in self.transforms and not self.transforms[channel].noiseless

    def _by_sample(self, channel: int) -> BySample:
        stack, noisy = self.stack, filter(self._is_noisy, self.stack.with_its_samples(channel))
        return {stack.along_channels(n)["S"]: self.transforms[n] for n in noisy}

    def _denoiser(self, channel: int) -> WindowDenoiser | None:
        if self.client is not None or not self._is_noisy(channel):
            return None
        if self._running is None or self._running[0] != channel:
            self._running = (
                channel,
                WindowDenoiser(self._by_sample(channel), self.plan, self.survey.frames),
            )
        return self._running[1]

    def _planes_at_once(self, on_cpu: bool) -> dict[str, int]:
        """Along each axis, with the one that is best kept fixed first."""
        stack, series, area = self.stack, self.plan.series, math.prod(self.stack.plane_shape)
        room, along = (_CPU_BATCH if on_cpu else _GPU_BATCH) // area, {}
        axes = [axis for axis in stack.plane_axes if axis not in "CS" and axis not in series]
        for axis in [*reversed(series), *reversed(axes)]:
            along[axis] = max(1, min(room, stack.size(axis)))
            room //= along[axis]
        if series:
            main, *second = series
            for axis in second:
                held = _HELD_PIXELS // (area * (2 * series[main] + 1))
                along[axis] = max(along[axis], min(held, _LONGEST_RUN))
            if self.client is not None:
                along[main] = max(along[main], PLANES_PER_TASK)
        return {axis: along[axis] for axis in [*axes, *reversed(series)]}

    def windows(self, channel: int, cores: Cores | None = None) -> Iterator[Window]:
        """Those that cover `cores` of a channel, in the order that reads and holds the least."""
        stack, denoiser = self.stack, self._denoiser(channel)
        planes = self._planes_at_once(denoiser is None or denoiser.on_cpu)
        depth = stack.chunk_depth
        cached = math.isqrt(MOST_CACHED // (2 * depth * np.dtype(stack.data.dtype).itemsize))
        widest = CPU_TILE if NETWORKS[self.plan.settings.denoiser].is_slow else _WIDEST_FIELD
        fields = dict.fromkeys("YX", max(CPU_TILE, min(cached, widest)))
        # A field is followed through all its planes, while its neighbours and chunks are at hand.
        longest = fields | planes if self.plan.series or depth > 1 else planes | fields
        own = {axis: range(at, at + 1) for axis, at in stack.along_channels(channel).items()}
        return self.plan.reading.cut({**self._part, **(cores or {}), **own}, longest)

    def _pixels(self, window: Window, plane: Plane) -> Pixels:
        transform = self.transforms.get(self.stack.channel_of(plane)) if self.plan.repairs else None
        raw, correction = self.survey.read(plane, window.read, transform)
        if not self.plan.needs_probe:
            return Pixels(raw, correction, raw[:0])
        probe = self.survey.probe(plane, raw if raw.shape == self.stack.plane_shape else None)
        if self.plan.series and raw.size > _HELD_PLANE and self.client is None:
            return Pixels(partial(self.stack.read, plane, *window.read), correction, probe.copy())
        return Pixels(raw, correction, probe)

    def uses_whole(self, channel: int) -> bool:
        return (
            bool(self.plan.whole_axis)
            and channel in self.transforms
            and suits(self.transforms[channel])
        )

    def study(self, window: Window) -> Iterator[Progress]:
        """What the window needs of the whole recording. `run` would do it too, in silence."""
        if self.uses_whole(channel := self.stack.channel_of(window.planes[0])):
            yield from self._recordings.study(window, self.transforms[channel])

    def has_studied(self, window: Window) -> bool:
        channel = self.stack.channel_of(window.planes[0])
        return not self.uses_whole(channel) or self._recordings.are_ready(window)

    def _read(self, window: Window) -> Parcel:
        held = self._held[1] if self._held[0] == window.read else {}
        parcel = {plane: held.get(plane) or self._pixels(window, plane) for plane in window.needed}
        self._held = window.read, parcel
        parcel = parcel | {plane: parcel[plane].at_hand() for plane in window.planes}
        if not self.uses_whole(self.stack.channel_of(window.planes[0])):
            return parcel
        deque(self.study(window), 0)
        return parcel | {
            plane: replace(parcel[plane], expected=self._recordings.expectation(window, plane))
            for plane in window.planes
        }

    def _start(self, window: Window, parcel: Parcel) -> Callable[[], Outputs]:
        channel = self.stack.channel_of(window.planes[0])
        if denoiser := self._denoiser(channel):
            return partial(denoiser, window, parcel)
        if self.client is None or not self._is_noisy(channel):
            return partial(unchanged, window, parcel, self.plan)
        # The pixels are part of the task, so the scheduler can repeat it if a worker dies.
        task = partial(run_window, window, parcel, self._by_sample(channel), self.plan)
        return partial(awaited, self.client, self.client.submit(task, pure=False))

    def _pieces(
        self, window: Window, parcel: Parcel, result: Callable[[], Outputs]
    ) -> Iterator[Produced]:
        outputs, (rows, columns) = result(), window.wanted
        whole = self.plan.reading.around(self._part).core
        ends_plane = (rows.stop, columns.stop) == (whole["Y"].stop, whole["X"].stop)
        for number, plane in enumerate(window.planes):
            pixels, kept = parcel[plane], 1 - self.plan.settings.strength
            raw = pixels.raw[window.inner]
            if kept and pixels.correction and "result" in outputs:
                outputs["result"][number] += kept * removed(raw, pixels.repaired[window.inner])
            self._done = min(self._total, self._done + raw.size)
            pieces = {
                name: Piece(plane, rows, columns, part[number]) for name, part in outputs.items()
            }
            is_final = not self.plan.is_preview
            yield Produced("Denoising", self._done, self._total, pieces, raw, ends_plane, is_final)

    def run(self, windows: Iterable[Window]) -> Iterator[Produced]:
        with frugally() if self._is_large and self.plan.series else nullcontext():
            yield from self._overlapped(windows)

    def _overlapped(self, windows: Iterable[Window]) -> Iterator[Produced]:
        """The next window is read, and the last one's pieces are taken, while one is computed."""
        windows = iter(windows)
        first = list(itertools.islice(windows, 2))
        # A slow network stays on this thread, where Ctrl-C reaches it.
        ahead = int(len(first) > 1 and not NETWORKS[self.plan.settings.denoiser].is_slow)
        if self.client is not None:
            ahead = 2 + 2 * sum(self.client.nthreads().values())
        started: deque[tuple[Window, Parcel, Callable[[], Outputs]]] = deque()
        computing = ThreadPoolExecutor(1, "noise2vst")
        try:
            for window in itertools.chain(first, windows):
                parcel = self._read(window)
                result = self._start(window, parcel)
                if ahead and self.client is None:
                    result = computing.submit(copy_context().run, result).result
                started.append((window, parcel, result))
                if len(started) > ahead:
                    yield from self._pieces(*started.popleft())
            while started:
                yield from self._pieces(*started.popleft())
        finally:
            computing.shutdown(cancel_futures=True)
