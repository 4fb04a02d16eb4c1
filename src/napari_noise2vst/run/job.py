"""Fitting and denoising one stack: the path that the functions, the command and the dock share."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from napari_noise2vst.image.pieces import Produced
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.io.record import Account
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.run import learning
from napari_noise2vst.run.plan import Plan
from napari_noise2vst.run.sweep import Sweep
from napari_noise2vst.run.windows import Cores, Window
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.survey import saved_fits
from napari_noise2vst.survey.surveying import Survey
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Transform

if TYPE_CHECKING:
    from distributed import Client


class Job:
    """Call `prepare`, then either `fit` and `produce`, or `produce_on_demand`.

    With a `part`, only those ranges are produced; the fit is still that of the whole stack.
    Without `outputs`, only the noise is wanted.
    """

    def __init__(
        self,
        stack: Stack,
        settings: Settings,
        channels: Sequence[int] | None = None,
        client: "Client | None" = None,
        memory: learning.FitMemory | None = None,
        outputs: tuple[str, ...] = ("result",),
        part: Cores | None = None,
    ) -> None:
        self.stack, self.settings, self._memory = stack, settings, {} if memory is None else memory
        self.channels = learning.chosen_channels(stack, channels)
        self.transforms: dict[int, Transform] = {}
        self._given: VST | None = None
        self.part = dict(part or {})
        self.plan = Plan.of(stack, settings, outputs)
        self.survey = Survey(stack)
        self._sweep = Sweep(self.survey, self.transforms, self.plan, client, self.part)

    @property
    def vst(self) -> VST:
        """The transforms fitted so far."""
        vst = learning.as_vst(self.stack, self.transforms, self.settings)
        return vst if self._given is None else replace(self._given, transforms=vst.transforms)

    def prepare(self, vst: VST | None = None) -> Generator[Progress, None, None]:
        """Meet missing weights and an unsuitable `vst` before any long work."""
        if vst is not None:
            yield from saved_fits.check_fit(vst, self.survey, self.channels)
            self._given = vst
            self.transforms.update({channel: vst.fitted[channel] for channel in self.channels})
        if self._sweep.client is None:
            settings = self.settings
            yield from load_denoiser(
                settings.denoiser, settings.device, settings.weights, self.plan.is_rgb
            )

    def _fit(self, channel: int) -> Generator[Progress, None, None]:
        """An RGB image's samples need each other's transforms."""
        for own in self.stack.with_its_samples(channel):
            if own in self.channels and own not in self.transforms:
                fitted = yield from learning.fit_channel(
                    self.survey, own, self.settings, self._memory, bool(self.plan.outputs)
                )
                self.transforms[own] = fitted

    def fit(self) -> Generator[Progress, None, None]:
        for channel in self.channels:
            yield from self._fit(channel)

    def frames_apart(self, channel: int) -> Generator[Progress, None, list[Plane]]:
        """Those of the part whose noise is not the channel's, as after a change of gain."""
        own = {axis: range(at, at + 1) for axis, at in self.stack.along_channels(channel).items()}
        planes = self.plan.reading.around(self.part | own).planes
        return self.survey.frames_apart(planes, self.transforms[channel])

    def repairs(self, channel: int) -> Mapping[str, float | bool]:
        """The camera's marks that are removed from a fitted channel."""
        marks = self.survey.marks(channel, self.transforms[channel]) if self.plan.repairs else None
        return marks.summary if marks else {}

    def uses_whole(self, channel: int) -> bool:
        return self._sweep.uses_whole(channel)

    def _preview(self) -> Sweep:
        """It is quick on a few planes, since it does without the whole recording."""
        plan = replace(self.plan, is_preview=True)
        return Sweep(self.survey, self.transforms, plan, self._sweep.client, self.part)

    def account(self) -> Generator[Progress, None, Account]:
        """For the record, once all channels are fitted."""
        apart = {}
        for channel in self.transforms:
            planes = yield from self.frames_apart(channel)
            apart[channel] = list(map(self.stack.frame_position, planes))
        repaired = {channel: self.repairs(channel) for channel in self.transforms}
        whole = self.plan.whole_axis * any(map(self.uses_whole, self.transforms))
        return Account("".join(self.plan.series), self._given is not None, apart, repaired, whole)

    def produce(self) -> Iterator[Produced]:
        """Every piece, once all channels are fitted."""
        channels = range(self.stack.channel_count)
        yield from self._sweep.run(window for n in channels for window in self._sweep.windows(n))
        self._sweep.release()

    def produce_on_demand(
        self, wanted: Callable[[], Sequence[Plane]], channels: Sequence[int]
    ) -> Iterator[Progress]:
        """The pieces of `channels`, the planes `wanted` at that moment first, fitting as needed."""
        finished: set[tuple[Plane, int, int]] = set()

        def unfinished(window: Window) -> set[tuple[Plane, int, int]]:
            rows, columns = window.wanted
            return {(plane, rows.start, columns.start) for plane in window.planes} - finished

        def produce(window: Window) -> Iterator[Produced]:
            if new := {plane for plane, _, _ in unfinished(window)}:
                finished.update(unfinished(window))
                yield from (one for one in self._sweep.run([window]) if one.piece.plane in new)

        served, previewed, preview = set[Plane](), set[Plane](), self._preview()

        def serve_the_view() -> Iterator[Progress]:
            while (plane := next((one for one in wanted() if one not in served), None)) is not None:
                channel = self.stack.channel_of(plane)
                if channel in self.channels and channel not in self.transforms:
                    yield from self._fit(channel)
                    continue  # The view may have moved meanwhile.
                served.add(plane)
                is_new = plane not in previewed
                cores = {a: range(at, at + 1) for a, at in self.stack.position(plane).items()}
                for window in self._sweep.windows(channel, cores):
                    if self._sweep.has_studied(window):
                        yield from produce(window)
                    elif unfinished(window) and is_new:
                        previewed.add(plane)
                        yield from (replace(one, done=0) for one in preview.run([window]))

        def study(window: Window) -> Iterator[Progress]:
            for step in self._sweep.study(window):
                yield from serve_the_view()
                yield step
            served.difference_update(previewed)

        self._sweep.expect(len(channels))
        for channel in channels:
            yield from serve_the_view()
            yield from self._fit(channel)
            for window in self._sweep.windows(channel):
                yield from study(window)
                yield from serve_the_view()
                yield from produce(window)
        self._sweep.release()
