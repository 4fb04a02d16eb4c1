"""The dock: what each control does."""

import logging
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import QEvent, QObject, QSize, QTimer
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QApplication, QScrollArea

from napari_noise2vst.countdown import Countdown, in_words
from napari_noise2vst.errors import FitMismatchError, InputError
from napari_noise2vst.gui import dialogs, tasks
from napari_noise2vst.gui.exporting import export_layers
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.plots import save_figure
from napari_noise2vst.gui.result import Result
from napari_noise2vst.gui.snapshot import METADATA_KEY, Snapshot, file_behind
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.progress import Progress
from napari_noise2vst.stacks.batch.request import Request
from napari_noise2vst.vst.curves import save_curves
from napari_noise2vst.vst.fitted import VST


class DenoiseDock(QScrollArea):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari hands plugins a proxy that makes a new wrapper for each access to a layer.
        self.viewer: Viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.picker = Picker(self.viewer)
        self.form = form = Form(self.picker)
        self.setWidget(form)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)

        self._worker, self._device_worker = Worker(self), Worker(self)
        self._countdown = Countdown()
        self._results: list[Result] = []
        self._running: Result | None = None
        self._loaded: tuple[Path, VST] | None = None
        self._fit_memory: dict[Any, Any] = {}
        self._folders = (Path("INPUT"), Path("OUTPUT"))

        for control, action in {
            form.denoise: self._denoise,
            form.cancel: self._cancel,
            form.refit: self._refit,
            form.flip: self._flip,
            form.add_noise: self._add_noise,
            form.export: self._export,
            form.save_fit: self._save_fit,
            form.load_fit: self._load_fit,
            form.save_curve: self._save_curve,
            form.run_folder: self._run_folder,
        }.items():
            control.clicked.connect(self._reporting(action))
        for choice in (
            form.denoiser,
            form.recipe,
            form.device,
            form.weights,
            form.keep_type,
            form.per_channel,
        ):
            choice.changed.connect(self._update_controls)
        form.device.changed.connect(self._find_device)
        form.channel.currentIndexChanged.connect(self._plot)
        self.picker.changed.connect(self._update)
        self.viewer.events.theme.connect(self._apply_theme)
        self.viewer.dims.events.point.connect(self._follow_view)
        self.viewer.layers.selection.events.active.connect(self._follow_view)
        self.viewer.layers.events.removing.connect(self._select_canvas)
        self.viewer.layers.events.removed.connect(self._layer_removed)
        if application := QApplication.instance():
            application.aboutToQuit.connect(self._cancel)
        self._apply_theme()
        # Finding the device loads torch, which would hold up the dock's first drawing.
        self._after_opening = QTimer(self)
        self._after_opening.setSingleShot(True)
        self._after_opening.timeout.connect(self._find_device)
        self._after_opening.start(400)
        self._update()

    def sizeHint(self) -> QSize:
        return QSize(self.minimumSizeHint().width(), 640)

    def minimumSizeHint(self) -> QSize:
        # Wide enough for the controls and a scroll bar, in whatever font the theme has.
        return QSize(self.form.minimumSizeHint().width() + 16, 200)

    def event(self, event: QEvent | None) -> bool:
        # Closing a dock in napari only takes the widget's parent away.
        if event is not None and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._cancel()
            self._after_opening.stop()
            self._device_worker.cancel()
            self.picker.detach()
            viewer = self.viewer
            for events in (
                viewer.events,
                viewer.dims.events,
                viewer.layers.events,
                viewer.layers.selection.events,
            ):
                events.disconnect(self)
        if event is not None and event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().event(event)

    @property
    def result(self) -> Result | None:
        """The run in progress, else the selected or picked layer's newest result."""
        for layer in (self.viewer.layers.selection.active, self.picker.layer):
            for result in reversed(self._results):
                if layer in (*result.layers, *result.sources):
                    return self._running or result
        return self._running

    def _reporting(self, action: Callable[[], None]) -> Callable[..., None]:
        def slot(*_: object) -> None:
            try:
                action()
            except (InputError, OSError) as error:
                self._show_error(error)

        return slot

    def _start(
        self, work: Generator[Progress, None, Any], on_result: Callable[[Any], None]
    ) -> None:
        self._countdown = Countdown()
        self.form.status.setText("Starting")
        self._worker.start(work, on_result, self._show_error, self._show_progress)
        self._update()

    def _end(self, message: object) -> None:
        self._worker.cancel()
        unfinished, self._running = self._running, None
        if unfinished is not None:
            unfinished.discard()
        self.form.status.setText(str(message))
        self.form.progress.reset()
        self._update()

    def _cancel(self) -> None:
        if self._worker.is_busy:
            self._end("Cancelled.")

    def _show_error(self, error: Exception) -> None:
        is_expected = isinstance(error, InputError | OSError)
        if not is_expected:
            logging.getLogger(__name__).error("Noise2VST failed", exc_info=error)
        self._end(error if is_expected else f"Failed with {type(error).__name__}: {error}")
        self.form.refit.setVisible(isinstance(error, FitMismatchError))

    def _show_progress(self, steps: list[Progress]) -> None:
        step = steps[-1]
        left = self._countdown.seconds_left(step)
        text = step.activity + ("" if left is None else f", {in_words(left)}")
        if (running := self._running) is not None:
            running.take(steps)
            self._update()
            if running.layers and running.is_waiting:
                text += ". The plane on screen is not denoised yet."
        self.form.progress.setValue(100 * step.done // step.total)
        self.form.status.setText(text)

    def _denoise(self) -> None:
        choice, settings = self.picker.choice(), self.form.settings()
        related = [one for one in self._results if set(one.sources) & set(choice.layers)]
        for earlier in related:
            if earlier.sources == choice.layers and earlier.settings.recipe == settings.recipe:
                # A fit serves every denoiser, so the earlier one is found again by its pixels.
                settings = replace(settings, fit_through=earlier.settings.fitting_denoiser)
        rivals = [layer for one in related for layer in (*one.layers, *one.rivals)]
        self._running = result = Result(self.viewer, choice.layers, settings, rivals)
        vst = self._loaded[1] if self._loaded else None
        self._start(
            tasks.denoise(choice, settings, vst, self._fit_memory, result.on_screen), self._finish
        )

    def _finish(self, finished: tasks.Finished) -> None:
        result, self._running = self._running, None
        assert result is not None and result.prepared is not None
        result.finish(finished)
        for earlier in self._results:
            if set(earlier.sources) & set(result.sources):
                earlier.rivals += result.layers
        self._results.append(result)
        message = "Done." if self._loaded is None else f"Done, with the fit {self._loaded[0].name}."
        if folder := result.prepared.storage.folder:
            message += f" Too big for memory, the result is in {folder} until you delete it."
        self._end(f"{message} {finished.remark}".strip())

    def _refit(self) -> None:
        self._loaded = None
        self._denoise()

    def _select_canvas(self, event: Any = None) -> None:
        # napari 0.10 runs pending OpenGL commands when a layer goes, in whichever context is
        # current. After a repaint of the dock that is not the canvas's, and the next draw crashes.
        top: QObject = self
        while parent := top.parent():
            top = parent
        for canvas in top.findChildren(QOpenGLWidget):
            canvas.makeCurrent()

    def _layer_removed(self, event: Any) -> None:
        running = self._running
        if running is not None and event.value in (*running.sources, *running.layers):
            self._end("Cancelled, because a layer was deleted.")
        self._results = [result for result in self._results if event.value not in result.layers]
        self._update()

    def _finished_result(self) -> tuple[Result, VST, str]:
        """The result that the buttons act on, its fit, and a name for files made from it."""
        if (result := self.result) is None or result.finished is None:
            raise InputError("There is no result yet. Press Denoise first.")
        source = result.sources[0]
        return result, result.finished.vst, dialogs.suggestion(source.name, file_behind(source))

    def _flip(self) -> None:
        if result := self.result:
            result.show_raw(not result.shows_raw)
            self._update_controls()

    def _add_noise(self) -> None:
        self._finished_result()[0].add_removed_noise()

    def _exportable(self) -> list[Image]:
        """The result's layers; failing that, selected layers that were split from a result."""
        if result := self.result:
            return result.layers
        selected = self.viewer.layers.selection
        return [
            one for one in self.viewer.layers if one in selected and METADATA_KEY in one.metadata
        ]

    def _export(self) -> None:
        result, made = self.result, self._exportable()
        named = result.sources[0] if result else made[0]
        if path := dialogs.export_target(self, dialogs.suggestion(named.name, file_behind(named))):
            layers = [Snapshot.of(layer) for layer in made]
            self._start(export_layers(layers, path, self.form.export_options()), self._end)

    def _save_fit(self) -> None:
        _, vst, name = self._finished_result()
        if path := dialogs.fit_target(self, name):
            vst.save(path)
            self._end(f"Wrote {path}")

    def _load_fit(self) -> None:
        if self._loaded is not None:
            self._loaded = None
            self._end("Each image now gets its own fit.")
        elif path := dialogs.fit_source(self):
            self._loaded = path, VST.load(path)
            self._end(f"Denoise now uses the fit {path.name}.")

    def _save_curve(self) -> None:
        result, vst, name = self._finished_result()
        if path := dialogs.curve_target(self, name):
            channel = self.form.channel.currentIndex()
            if path.suffix.lower() != ".png":
                save_curves(vst, path)
            elif channel in vst.fitted:
                save_figure(vst.fitted[channel], result.losses.get(channel, ()), path)
            else:
                raise InputError(
                    "The plotted channel was not denoised. Choose another above the plot."
                )
            self._end(f"Wrote {path}")

    def _request(self) -> Request:
        axes, channels = self.picker.overrides()
        source, output = self._folders
        vst = self._loaded[0] if self._loaded else None
        return Request(
            (str(source),),
            output,
            self.form.settings(),
            self.form.export_options(),
            axes,
            channels,
            vst,
        )

    def _run_folder(self) -> None:
        source = dialogs.folder(self, "The folder of images to denoise")
        if source and (output := dialogs.folder(self, "The folder for the results")):
            self._folders = source, output
            self._start(tasks.run_folder(self._request()), self._end)

    def _find_device(self, *_: object) -> None:
        form = self.form
        self._device_worker.start(
            tasks.find_device(form.device.value),
            form.show_device,
            lambda error: form.show_device("no such device"),
        )

    def _apply_theme(self, event: Any = None) -> None:
        self.form.set_theme(self.viewer.theme)

    def _follow_view(self, event: Any = None) -> None:
        if (result := self.result) is not None and result.sources[0] in self.viewer.layers:
            result.follow_view()
        self._update()

    def _update(self) -> None:
        result = self.result
        stack = result.prepared.stack if result and result.prepared else None
        names = [stack.channel_name(n) for n in range(stack.channel_count)] if stack else []
        self.form.show_channels(names, result.channel_on_screen() if result else None)
        self._plot()
        self._update_controls()

    def _plot(self, *_: object) -> None:
        result, channel = self.result, self.form.channel.currentIndex()
        transforms, losses = (result.transforms, result.losses) if result else ({}, {})
        reports = result.finished.reports if result and result.finished else []
        report = next((one for one in reports if one.channel == channel), None)
        self.form.show_channel(transforms.get(channel), losses.get(channel, ()), report)

    def _update_controls(self, *_: object) -> None:
        form, result, is_busy = self.form, self.result, self._worker.is_busy
        form.denoise.setEnabled(not is_busy and self.picker.layer is not None)
        form.cancel.setEnabled(is_busy)
        form.refit.setVisible(form.refit.isVisible() and not is_busy and self._loaded is not None)
        for control in (form.add_noise, form.save_fit, form.save_curve):
            control.setEnabled(not is_busy and result is not None)
        for control in (form.load_fit, form.run_folder):
            control.setEnabled(not is_busy)
        form.export.setEnabled(not is_busy and bool(self._exportable()))
        form.flip.setEnabled(result is not None and bool(result.layers))
        form.flip.setText("Show denoised" if result and result.shows_raw else "Show raw")
        form.load_fit.setText("Drop fit" if self._loaded else "Load fit…")
        try:
            form.command.setText(self._request().command())
        except InputError as error:
            form.command.setText(f"# {error}")
