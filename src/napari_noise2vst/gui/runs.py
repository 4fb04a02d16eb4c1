"""The dock's runs: starting one, and finding the one that the controls act on."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from napari.layers import Image

from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.errors import InputError
from napari_noise2vst.gui import tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.choices import unusual
from napari_noise2vst.gui.layers.best_image import MEAN_KEY, layers_of_a_mean
from napari_noise2vst.gui.layers.calibrating import calibrate
from napari_noise2vst.gui.layers.colouring import split_into_colours
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.layers.stacks import Told
from napari_noise2vst.gui.part import PartChooser
from napari_noise2vst.gui.picker import Choice, Picker
from napari_noise2vst.gui.workspace import Workspace
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.record import typed
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress

if TYPE_CHECKING:
    from napari_noise2vst.photometry.trial import Trial


def _verdict(reports: list[ChannelReport]) -> str:
    concerns = [(report.name, concern) for report in reports for concern in report.concerns]
    if not concerns:
        return "No concerns."
    name, first = concerns[0]
    more = f" ({len(concerns) - 1} more under Check.)" * (len(concerns) > 1)
    which = f" with {name}" * (len(reports) > 1)
    return f"Take care{which}: {first.split('. ')[0].rstrip('.')}.{more}"


class Runs:
    def __init__(self, workspace: Workspace, picker: Picker, activity: Activity) -> None:
        self._workspace, self._picker, self._activity = workspace, picker, activity
        self._running: Result | None = None
        activity.ended.connect(self._discard_unfinished)
        picker.described.connect(self._follow_description)

    @property
    def current(self) -> Result | None:
        """The run in progress, else the picked image's result that is on screen."""
        return self._running or self._workspace.shown(self._picker.layer)

    @property
    def rivals(self) -> list[Result]:
        """The current result, among the others of its image."""
        return [self._running] if self._running else self._workspace.results_of(self._picker.layer)

    def finished(self) -> tuple[Result, tasks.Finished]:
        if (result := self.current) is None or result.finished is None:
            raise InputError("There is no result yet. Press Denoise first.")
        return result, result.finished

    def _follow_description(self, choice: Choice) -> None:
        """An export has the axes and steps that the dock shows, even if they were set later."""
        stack = choice.described.stack
        for result in self._workspace.results:
            if (
                result.sources == choice.layers
                and result.prepared
                and result.prepared.stack.data.shape == stack.data.shape
            ):
                calibrate(self._workspace.viewer, choice.layers, stack)
                self._describe(result, choice)

    def _describe(self, result: Result, choice: Choice) -> None:
        result.trials = self._workspace.trials.get(choice.layers[0], result.trials)
        result.notes = typed(choice.told.steps, choice.overrides_header)
        result.notes |= {"axes": axes} if (axes := choice.axes_before_colour) else {}
        if frames := choice.layers[0].metadata.get(MEAN_KEY):
            result.notes["mean_of"] = frames
        result.describe(choice.described.stack)

    def start(self, settings: Settings, chooser: PartChooser | None) -> None:
        workspace, choice = self._workspace, self._picker.choice()
        part = chooser.part(choice) if chooser else {}
        is_a_mean = MEAN_KEY in choice.layers[0].metadata  # Its noise is no single frame's.
        vst = workspace.loaded[1] if workspace.loaded and not is_a_mean else None
        related = [one for one in workspace.results if set(one.sources) & set(choice.layers)]
        rivals = [layer for one in related for layer in (*one.layers, *one.extras, *one.rivals)]
        words = [*["part"] * bool(part), *unusual(settings), *["saved profile"] * bool(vst)]
        self._running = result = Result(workspace.viewer, choice.layers, settings, rivals, words)
        work = tasks.denoise(choice, part, settings, vst, workspace.fit_memory, result.view.planes)
        self._activity.start(work, lambda finished: self._finish(finished, choice), self._take)
        calibrate(workspace.viewer, choice.layers, choice.described.stack)

    def _take(self, steps: list[Progress]) -> str:
        assert self._running is not None
        self._running.take(steps)
        self._activity.changed.emit()
        return self._running.caveat

    def _finish(self, finished: tasks.Finished, choice: Choice) -> None:
        result, self._running = self._running, None
        assert result is not None and result.prepared is not None
        result.finish(finished)
        self._describe(result, choice)
        for earlier in self._workspace.results:
            if set(earlier.sources) & set(result.sources):
                earlier.rivals += result.layers
        self._workspace.results.append(result)
        is_picked = self._picker.layer in result.sources
        message = "Done." if is_picked else f"Done with {result.sources[0].name}."
        message += f" {_verdict(finished.reports)}"
        if folder := result.prepared.folder:
            message += f" Too big for memory, the result is in {folder} until you delete it."
        self._activity.end(f"{message} {finished.remark}".strip())
        if is_picked:
            concerned = (report.channel for report in finished.reports if report.concerns)
            self._activity.succeeded.emit(next(concerned, -1))

    def test(
        self, settings: Settings, channel: int | None, size: float, show: Callable[["Trial"], None]
    ) -> None:
        workspace, choice, result = self._workspace, self._picker.choice(), self.current
        vst = result.finished.vst if result and result.finished else None
        vst = vst or (workspace.loaded[1] if workspace.loaded else None)

        def take(trial: "Trial") -> None:
            key = settings, trial.channel_name, size
            workspace.trials.setdefault(choice.layers[0], {})[key] = trial.sentence
            self._follow_description(choice)
            if self._picker.layer in choice.layers:
                show(trial)
            self._activity.end(f"The test of {choice.layers[0].name} is now in its methods text.")

        work = tasks.trial(choice, channel, size, settings, vst, workspace.fit_memory)
        self._activity.start(work, take)

    def best_image(self) -> None:
        """The series' mean becomes an image of its own, which is denoised like any other."""
        (result, finished), workspace = self.finished(), self._workspace
        assert result.prepared is not None

        def take(mean: Stack) -> None:
            layers, axes = layers_of_a_mean(result, mean)
            workspace.origins.adopt(layers)
            workspace.told.update(dict.fromkeys(layers, Told(axes, self._picker.told.steps)))
            result.show_only([])
            for layer in layers:
                workspace.viewer.add_layer(layer)
            self._picker.tick([n in finished.vst.fitted for n in range(len(layers))])
            self._activity.reporting(lambda: self.start(result.settings, None))()

        self._activity.start(tasks.mean_over_time(result.prepared), take)

    def show_in_colour(self) -> None:
        workspace, choice = self._workspace, self._picker.choice()
        (whole,), stack = choice.layers, choice.described.stack
        earlier, shown = workspace.results_of(whole), self.current
        parts = split_into_colours(whole, stack)
        workspace.origins.adopt(parts, whole)
        told = replace(
            choice.told, axes=stack.axes.replace("C", ""), only_if_unnamed=False, whole=stack.axes
        )
        workspace.told.update(dict.fromkeys(parts, told))
        for layer in (
            *(one for result in earlier for one in (*result.extras, *result.layers)),
            whole,
        ):
            workspace.viewer.layers.remove(layer)
        for part in parts:
            workspace.viewer.add_layer(part)
        results = [
            result.for_channels(parts) for result in sorted(earlier, key=lambda one: one is shown)
        ]
        for result in results:
            result.rivals += [layer for one in results if one is not result for layer in one.layers]
            result.show_raw(False)
        workspace.results += results
        self._activity.end("Each channel is now a layer of its own. They are still one image.")

    def _discard_unfinished(self) -> None:
        unfinished, self._running = self._running, None
        if unfinished is not None:
            unfinished.discard()

    def forget(self, layer: Image) -> None:
        running = self._running
        if running is not None and layer in (*running.sources, *running.layers):
            self._activity.end("Cancelled, because a layer was deleted.")
