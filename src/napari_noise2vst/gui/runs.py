"""The dock's runs: starting one, and finding the one that the controls act on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Image
from napari.viewer import Viewer

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui import tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.fit import VST


class Runs:
    def __init__(self, viewer: Viewer, picker: Picker, activity: Activity) -> None:
        self._viewer, self._picker, self._activity = viewer, picker, activity
        self.loaded: tuple[Path, VST] | None = None
        self._finished: list[Result] = []
        self._running: Result | None = None
        self._fit_memory: dict[Any, Any] = {}
        activity.ended.connect(self._discard_unfinished)

    @property
    def current(self) -> Result | None:
        """The run in progress, else the selected or picked layer's newest result."""
        for layer in (self._viewer.layers.selection.active, self._picker.layer):
            for result in reversed(self._finished):
                if layer in (*result.layers, *result.sources):
                    return self._running or result
        return self._running

    def finished(self) -> tuple[Result, tasks.Finished]:
        if (result := self.current) is None or result.finished is None:
            raise InputError("There is no result yet. Press Denoise first.")
        return result, result.finished

    def start(self, settings: Settings) -> None:
        choice = self._picker.choice()
        related = [one for one in self._finished if set(one.sources) & set(choice.layers)]
        for earlier in related:
            if earlier.sources == choice.layers and earlier.settings.recipe == settings.recipe:
                # A fit serves every denoiser, so the earlier one is found again by its pixels.
                settings = replace(settings, fit_through=earlier.settings.fitting_denoiser)
        rivals = [layer for one in related for layer in (*one.layers, *one.rivals)]
        self._running = result = Result(self._viewer, choice.layers, settings, rivals)
        vst = self.loaded[1] if self.loaded else None
        work = tasks.denoise(choice, settings, vst, self._fit_memory, result.on_screen)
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
        for earlier in self._finished:
            if set(earlier.sources) & set(result.sources):
                earlier.rivals += result.layers
        self._finished.append(result)
        message = "Done." if self.loaded is None else f"Done, with the fit {self.loaded[0].name}."
        if folder := result.prepared.storage.folder:
            message += f" Too big for memory, the result is in {folder} until you delete it."
        self._activity.end(f"{message} {finished.remark}".strip())

    def _discard_unfinished(self) -> None:
        unfinished, self._running = self._running, None
        if unfinished is not None:
            unfinished.discard()

    def forget(self, layer: Image) -> None:
        running = self._running
        if running is not None and layer in (*running.sources, *running.layers):
            self._activity.end("Cancelled, because a layer was deleted.")
        self._finished = [result for result in self._finished if layer not in result.layers]
