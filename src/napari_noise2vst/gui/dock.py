"""The dock: it connects the controls to what they do, and keeps them up to date."""

from typing import Any

from napari.viewer import Viewer
from qtpy.QtCore import QEvent, QObject, QSize, QTimer
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QApplication, QScrollArea

from napari_noise2vst.errors import FitMismatchError, InputError
from napari_noise2vst.gui import tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.file_actions import FileActions
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.part import PartChooser
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.result_actions import ResultActions
from napari_noise2vst.gui.runs import Runs
from napari_noise2vst.gui.trust_page import show_trust_page
from napari_noise2vst.gui.worker import Worker


class DenoiseDock(QScrollArea):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari hands plugins a proxy that makes a new wrapper for each access to a layer.
        self.viewer: Viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.picker = Picker(self.viewer)
        self.form = form = Form(self.picker, PartChooser(self.viewer))
        self.setWidget(form)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)

        self._device_worker, self._activity = Worker(self), Activity(form)
        self.runs = Runs(self.viewer, self.picker, self._activity)
        self._results = results = ResultActions(self.viewer, form.panel, self._activity, self.runs)
        self._files = files = FileActions(form, self.picker, self._activity, self.runs, results)

        panel = form.panel
        for control, action in {
            form.denoise: self._denoise,
            form.cancel: self._activity.cancel,
            form.refit: self._refit,
            panel.flip: results.flip,
            panel.compare: results.compare,
            panel.add_noise: results.show_noise,
            panel.add_uncertainty: results.show_uncertainty,
            panel.copy_methods: results.copy_methods,
            panel.export: files.export,
            form.save_fit: files.save_fit,
            form.load_fit: files.load_fit,
            form.save_curve: files.save_curve,
            form.run_folder: files.run_folder,
        }.items():
            control.clicked.connect(self._activity.reporting(action))
        panel.strength.valueChanged.connect(self._activity.reporting(results.set_strength))
        panel.curtain.valueChanged.connect(self._activity.reporting(results.move_curtain))
        panel.trust.linkActivated.connect(lambda _: show_trust_page(self))
        self.picker.described.connect(form.part.offer)
        self.picker.moved.connect(self._forget_message)
        self._activity.succeeded.connect(lambda: form.tabs.setCurrentIndex(1))
        self._activity.changed.connect(self._update)
        self._activity.failed.connect(self._offer_refit)
        for choice in (
            form.denoiser,
            form.recipe,
            form.device,
            form.weights,
            form.keep_type,
            form.per_channel,
            form.neighbours,
            form.uncertainty,
            form.join,
        ):
            choice.changed.connect(self._update_controls)
        form.device.changed.connect(self._find_device)
        form.channel.currentIndexChanged.connect(self._plot)
        self.picker.changed.connect(self._update)
        self.viewer.events.theme.connect(self._apply_theme)
        self.viewer.dims.events.point.connect(self._follow_view)
        self.viewer.layers.selection.events.active.connect(self._follow_selection)
        self.viewer.layers.events.removing.connect(self._select_canvas)
        self.viewer.layers.events.removed.connect(self._layer_removed)
        self.viewer.layers.events.inserted.connect(self._layer_added)
        if application := QApplication.instance():
            application.aboutToQuit.connect(self._activity.cancel)
        self._soon = QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(results.stop_comparing)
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
            self._activity.cancel()
            self._results.stop_comparing()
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

    def _denoise(self) -> None:
        self._results.stop_comparing()
        self.runs.start(self.form.settings(), self.form.part)
        self.form.tabs.setCurrentIndex(0)

    def _offer_refit(self, error: Exception) -> None:
        self.form.refit.setVisible(isinstance(error, FitMismatchError))

    def _refit(self) -> None:
        self.runs.loaded = None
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
        if self._results.is_comparing_with(event.value):
            # Not at once: napari is still in the middle of removing a layer.
            self._soon.start(0)
        self.runs.forget(event.value)
        self._update()

    def _layer_added(self, event: Any) -> None:
        self.runs.adopt(event.value)
        self._update()

    def _forget_message(self) -> None:
        if not self._activity.is_busy:
            self.form.status.clear()
            self.form.refit.hide()

    def _follow_selection(self, event: Any = None) -> None:
        """The dock shows the source of the selected result, whose steps its export will have."""
        result = self.runs.made(self.viewer.layers.selection.active)
        if (
            result
            and self.picker.layer not in result.sources
            and result.sources[0] in self.viewer.layers
        ):
            self.picker.image.value = result.sources[0]
        self._follow_view()

    def _find_device(self, *_: object) -> None:
        form = self.form
        self._device_worker.start(
            tasks.find_device(form.device.value),
            lambda found: form.show_device(*found),
            lambda error: form.show_device("no such device", str(error)),
        )

    def _apply_theme(self, event: Any = None) -> None:
        self.form.set_theme(self.viewer.theme)

    def _follow_view(self, event: Any = None) -> None:
        if (result := self.runs.current) is not None and result.sources[0] in self.viewer.layers:
            result.view.follow()
        self._update()

    def _update(self) -> None:
        result = self.runs.current
        stack = result.prepared.stack if result and result.prepared else None
        names = [stack.channel_name(n) for n in range(stack.channel_count)] if stack else []
        self.form.show_channels(names, result.channel_on_screen() if result else None)
        self._plot()
        self._update_controls()

    def _plot(self, *_: object) -> None:
        result, channel = self.runs.current, self.form.channel.currentIndex()
        transforms, losses = (result.transforms, result.losses) if result else ({}, {})
        reports = result.finished.reports if result and result.finished else []
        report = next((one for one in reports if one.channel == channel), None)
        self.form.show_channel(transforms.get(channel), losses.get(channel, ()), report)

    def _update_controls(self, *_: object) -> None:
        form, result, is_busy = self.form, self.runs.current, self._activity.is_busy
        form.denoise.setEnabled(not is_busy and self.picker.layer is not None)
        form.cancel.setEnabled(is_busy)
        form.refit.setVisible(
            form.refit.isVisible() and not is_busy and self.runs.loaded is not None
        )
        panel = form.panel
        panel.setVisible(result is not None and bool(result.layers))
        for control in (*panel.for_finished, form.save_fit, form.save_curve):
            control.setEnabled(not is_busy and result is not None)
        for control in (form.load_fit, form.run_folder):
            control.setEnabled(not is_busy)
        panel.flip.setText("Show result" if result and result.shows_raw else "Show raw")
        panel.show_strength(result.settings.strength if result else 1)
        form.status.setVisible(bool(form.status.text()))
        form.load_fit.setText("Drop fit" if self.runs.loaded else "Load fit…")
        try:
            form.command.setText(self._files.request().command())
        except InputError as error:
            form.command.setText(f"# {error}")
