"""The dock's runs: starting one, and finding the one that the controls act on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import QTimer

from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.errors import InputError
from napari_noise2vst.gui import tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.part import PartChooser
from napari_noise2vst.gui.picker import Choice, Picker
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.fit import VST


def _verdict(reports: list[ChannelReport]) -> str:
    concerns = [(report.name, concern) for report in reports for concern in report.concerns]
    if not concerns:
        return "No concerns."
    name, first = concerns[0]
    more = f" ({len(concerns) - 1} more under Check.)" * (len(concerns) > 1)
    which = f" with {name}" * (len(reports) > 1)
    return f"Take care{which}: {first.split('. ')[0].rstrip('.')}.{more}"


class Runs:
    def __init__(self, viewer: Viewer, picker: Picker, activity: Activity) -> None:
        self._viewer, self._picker, self._activity = viewer, picker, activity
        self.loaded: tuple[Path, VST] | None = None
        self._finished: list[Result] = []
        self._running: Result | None = None
        self._fit_memory: dict[Any, Any] = {}
        activity.ended.connect(self._discard_unfinished)
        picker.described.connect(self._follow_description)

    @property
    def current(self) -> Result | None:
        """The run in progress, else the selected or picked layer's newest result."""
        found = self.made(self._viewer.layers.selection.active)
        picked = (
            one
            for one in reversed(self._finished)
            if self._picker.layer in one.sources and one.layers
        )
        return self._running or found or next(picked, None)

    def made(self, layer: object) -> Result | None:
        return next((one for one in self._finished if layer in (*one.layers, *one.extras)), None)

    def _follow_description(self, choice: Choice) -> None:
        """An export has the axes and steps that the dock shows, even if they were set later."""
        stack = choice.described.stack
        for result in self._finished:
            if (
                result.sources == choice.layers
                and result.prepared
                and result.prepared.stack.data.shape == stack.data.shape
            ):
                result.describe(stack)

    def finished(self) -> tuple[Result, tasks.Finished]:
        if (result := self.current) is None or result.finished is None:
            raise InputError("There is no result yet. Press Denoise first.")
        return result, result.finished

    def start(self, settings: Settings, chooser: PartChooser) -> None:
        choice = self._picker.choice()
        part = chooser.part(choice)
        related = [one for one in self._finished if set(one.sources) & set(choice.layers)]
        for earlier in related:
            if earlier.sources == choice.layers and earlier.settings.recipe == settings.recipe:
                # A fit serves every denoiser, so the earlier one is found again by its pixels.
                settings = replace(settings, fit_through=earlier.settings.fitting_denoiser())
        rivals = [layer for one in related for layer in (*one.layers, *one.extras, *one.rivals)]
        self._running = result = Result(self._viewer, choice.layers, settings, rivals)
        vst = self.loaded[1] if self.loaded else None
        work = tasks.denoise(choice, part, settings, vst, self._fit_memory, result.view.planes)
        self._activity.start(work, self._finish, self._take)

    def _take(self, steps: list[Progress]) -> str:
        assert self._running is not None
        self._running.take(steps)
        self._activity.changed.emit()
        is_blank = self._running.layers and self._running.is_waiting
        return ". The plane on screen is not denoised yet." if is_blank else ""

    def _finish(self, finished: tasks.Finished) -> None:
        result, self._running = self._running, None
        assert result is not None and result.prepared is not None
        result.finish(finished)
        if result.settings.strength < 1:
            result.set_strength(result.settings.strength)
        for earlier in self._finished:
            if set(earlier.sources) & set(result.sources):
                earlier.rivals += result.layers
        self._finished.append(result)
        message = "Done." if self.loaded is None else f"Done, with the fit {self.loaded[0].name}."
        message += f" {_verdict(finished.reports)}"
        if folder := result.prepared.folder:
            message += f" Too big for memory, the result is in {folder} until you delete it."
        self._activity.end(f"{message} {finished.remark}".strip())
        self._activity.succeeded.emit()

    def _discard_unfinished(self) -> None:
        unfinished, self._running = self._running, None
        if unfinished is not None:
            unfinished.discard()

    def forget(self, layer: Image) -> None:
        running = self._running
        if running is not None and layer in (*running.sources, *running.layers):
            self._activity.end("Cancelled, because a layer was deleted.")
        for result in self._finished:
            result.forget(layer)
        # Split Stack adds the parts only after it has removed the whole.
        QTimer.singleShot(0, self._drop_the_deleted)

    def _drop_the_deleted(self) -> None:
        self._finished = [result for result in self._finished if result.layers]

    def adopt(self, layer: Image) -> None:
        for result in self._finished:
            result.adopt(layer)
