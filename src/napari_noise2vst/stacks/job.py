"""Fitting and denoising one stack: the path that the functions, the command and the dock share."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from napari_noise2vst.denoisers.loading import load_denoiser
from napari_noise2vst.progress import Progress
from napari_noise2vst.settings import Settings
from napari_noise2vst.stacks import fitting
from napari_noise2vst.stacks.events import Produced
from napari_noise2vst.stacks.stack import Plane, Stack
from napari_noise2vst.stacks.streaming import Stream
from napari_noise2vst.vst.fitted import VST
from napari_noise2vst.vst.transform import Transform

if TYPE_CHECKING:
    from distributed import Client


class Job:
    """Call `prepare`, then either `fit` and `produce`, or `produce_on_demand`."""

    def __init__(
        self,
        stack: Stack,
        settings: Settings,
        channels: Sequence[int] | None = None,
        client: "Client | None" = None,
        memory: fitting.FitMemory | None = None,
    ) -> None:
        self.stack, self.settings, self._memory = stack, settings, memory
        self.channels = fitting.chosen_channels(stack, channels)
        self.transforms: dict[int, Transform] = {}
        self._given: VST | None = None
        self._stream = Stream(stack, self.transforms, settings, client)

    @property
    def vst(self) -> VST:
        """The transforms fitted so far."""
        vst = fitting.as_vst(self.stack, self.transforms, self.settings)
        return vst if self._given is None else replace(self._given, transforms=vst.transforms)

    def prepare(self, vst: VST | None = None) -> Generator[Progress, None, None]:
        """Meet missing weights and an unsuitable `vst` before any long work."""
        if vst is not None:
            yield from fitting.check_fit(vst, self.stack, self.channels)
            self._given = vst
            self.transforms.update({channel: vst.fitted[channel] for channel in self.channels})
        if self._stream.client is None:
            settings = self.settings
            yield from load_denoiser(settings.denoiser, settings.device, settings.weights)

    def _fit(self, channel: int) -> Generator[Progress, None, None]:
        if channel in self.channels and channel not in self.transforms:
            fitted = yield from fitting.fit_channel(
                self.stack, channel, self.settings, self._memory
            )
            self.transforms[channel] = fitted

    def fit(self) -> Generator[Progress, None, None]:
        for channel in self.channels:
            yield from self._fit(channel)

    def produce(self) -> Iterator[Produced]:
        """Every piece, once all channels are fitted."""
        return self._stream.run_all()

    def produce_on_demand(self, wanted: Callable[[], Sequence[Plane]]) -> Iterator[Progress]:
        """Every piece, those of the planes `wanted` at that moment first, fitting as needed."""
        finished: set[Plane] = set()
        backlog = self.stack.planes(range(self.stack.channel_count))
        upcoming = next(backlog, None)
        while upcoming is not None:
            urgent = [plane for plane in wanted() if plane not in finished]
            batch = urgent[:1] or [upcoming]
            channel = self.stack.channel_of(batch[0])
            if channel in self.channels and channel not in self.transforms:
                yield from self._fit(channel)
                continue  # The view may have moved meanwhile.
            finished.add(batch[0])
            room = 1 if urgent else self._stream.batch_size(channel)
            while upcoming is not None and (
                upcoming in finished
                or (len(batch) < room and self.stack.channel_of(upcoming) == channel)
            ):
                if upcoming not in finished:
                    batch.append(upcoming)
                    finished.add(upcoming)
                upcoming = next(backlog, None)
            yield from self._stream.run([batch])
