"""The Denoise dock: it connects the controls to what they do, and keeps them up to date."""

from typing import Any

from napari.viewer import Viewer
from qtpy.QtCore import QTimer

from napari_noise2vst.errors import FitMismatchError, InputError
from napari_noise2vst.gui import tasks
from napari_noise2vst.gui.base_dock import BaseDock
from napari_noise2vst.gui.file_actions import FileActions
from napari_noise2vst.gui.folders import Folders
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.part import PartChooser
from napari_noise2vst.gui.result_actions import ResultActions
from napari_noise2vst.gui.runs import Runs
from napari_noise2vst.gui.trust_page import show_trust_page
from napari_noise2vst.gui.worker import Worker


class DenoiseDock(BaseDock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        workspace, picker, activity = self.workspace, self.picker, self.activity
        self.form = form = Form(picker, PartChooser(self.viewer), activity)
        self.hold(form)
        self.runs = runs = Runs(workspace, picker, activity)
        self._results = results = ResultActions(self.viewer, form.panel, activity, runs)
        self._files = files = FileActions(form, workspace, picker, activity, runs, results)
        self.folders = Folders(form, workspace, picker, activity)

        panel, choices = form.panel, form.choices
        for signal, action in (
            (form.denoise.clicked, self._denoise),
            (form.refit.clicked, self._refit),
            (form.test.run.clicked, self._test),
            (form.run_folder.clicked, self.folders.choose),
            (picker.in_colour.clicked, self._show_in_colour),
            (choices.like.clicked, files.use_like),
            (choices.load_fit.clicked, files.load_fit),
            (choices.reset.clicked, files.reset),
            (panel.chooser.activated, results.choose),
            (panel.flip.clicked, results.flip),
            (panel.compare.clicked, results.compare),
            (panel.add_noise.clicked, results.show_noise),
            (panel.add_uncertainty.clicked, results.show_uncertainty),
            (panel.strength.valueChanged, self._set_strength),
            (panel.curtain.valueChanged, results.move_curtain),
            (panel.copy_methods.clicked, results.copy_methods),
            (panel.export.clicked, files.export),
            (panel.save_figure.triggered, files.save_figure),
            (panel.best_image.triggered, results.add_best_image),
            (panel.save_fit.triggered, files.save_fit),
            (panel.save_curve.triggered, files.save_curve),
        ):
            signal.connect(activity.reporting(action))
        form.trust.linkActivated.connect(lambda _: show_trust_page(self))
        form.channel.currentIndexChanged.connect(self._plot)
        form.sections[1].toggled.connect(self._update_controls)
        form.join.changed.connect(self._update_controls)
        form.part.changed.connect(self._update_controls)
        choices.changed.connect(self._update_controls)
        choices.device.changed.connect(self._find_device)
        picker.described.connect(form.part.offer)
        picker.moved.connect(self._forget_message)
        picker.changed.connect(self._update)
        activity.succeeded.connect(self._open_check)
        activity.changed.connect(self._update)
        activity.failed.connect(self._offer_refit)
        layers = self.viewer.layers
        self.viewer.dims.events.point.connect(self._follow_view)
        layers.selection.events.changed.connect(self._follow_selection)
        layers.events.removed.connect(self._layer_removed)
        layers.events.inserted.connect(self._watch_layers)
        layers.events.reordered.connect(self._update)
        self._device_worker, self._soon, self._after_opening = (
            Worker(self),
            QTimer(self),
            QTimer(self),
        )
        for timer, slot in (
            (self._soon, results.stop_comparing),
            (self._after_opening, self._find_device),
        ):
            timer.setSingleShot(True)
            timer.timeout.connect(slot)
        # Finding the device loads torch, which would hold up the dock's first drawing.
        self._after_opening.start(400)
        self._watch_layers()

    def apply_theme(self, event: Any = None) -> None:
        super().apply_theme()
        self.form.set_theme(self.viewer.theme)

    def detach(self) -> None:
        super().detach()
        self._results.stop_comparing()
        self._after_opening.stop()
        self._device_worker.cancel()
        self.folders.close()

    def _denoise(self) -> None:
        self._results.stop_comparing()
        self.runs.start(self.form.choices.settings(), self.form.chosen_part)
        self.form.tabs.setCurrentIndex(0)

    def _offer_refit(self, error: Exception) -> None:
        self.form.refit.setVisible(isinstance(error, FitMismatchError))

    def _refit(self) -> None:
        self.workspace.loaded = None
        self._denoise()

    def _test(self) -> None:
        """Of the result on screen, else of what Denoise would give."""
        form, result = self.form, self.runs.current
        settings = result.settings if result else form.choices.settings()
        channel = form.channel.currentIndex() if result else None
        self.runs.test(settings, channel, form.test.size_box.value(), form.test.show_trial)

    def _show_in_colour(self) -> None:
        self._results.stop_comparing()
        self.runs.show_in_colour()

    def _set_strength(self) -> None:
        self.form.choices.strength.value = percent = self.form.panel.strength.value()
        self._results.set_strength(percent / 100)

    def _open_check(self, channel: int) -> None:
        self.form.tabs.setCurrentIndex(1)
        if channel >= 0:
            self.form.channel.setCurrentIndex(channel)

    def _layer_removed(self, event: Any) -> None:
        if self._results.is_comparing_with(event.value):
            # Not at once: napari is still in the middle of removing a layer.
            self._soon.start(0)
        event.value.events.disconnect(self)
        self.runs.forget(event.value)
        self._update()

    def _watch_layers(self, event: Any = None) -> None:
        for layer in self.viewer.layers:
            layer.events.visible.connect(self._update)
            layer.events.name.connect(self._update)
        self._update()

    def _forget_message(self) -> None:
        self.form.test.show_trial(None)
        if not self.activity.is_busy:
            self.activity.status.clear()
            self.form.refit.hide()

    def _follow_selection(self, event: Any = None) -> None:
        """The dock shows the source of the selected result, whose steps its export will have."""
        result = self.workspace.made(self.viewer.layers.selection.active)
        if (
            result
            and self.picker.layer not in result.sources
            and result.sources[0] in self.viewer.layers
        ):
            self.picker.image.value = result.sources[0]
        self._follow_view()

    def _find_device(self, *_: object) -> None:
        self._device_worker.start(
            tasks.find_device(self.form.choices.device.value),
            lambda found: self.form.show_device(*found),
            lambda error: self.form.show_device("no such device", str(error)),
        )

    def _follow_view(self, event: Any = None) -> None:
        if (result := self.runs.current) is not None and result.sources[0] in self.viewer.layers:
            result.follow_view()
        self._update()

    def _update(self, event: Any = None) -> None:
        result = self.runs.current
        stack = result.prepared.stack if result and result.prepared else None
        names = [stack.channel_name(n) for n in range(stack.channel_count)] if stack else []
        self.form.show_channels(names, result.channel_on_screen() if result else None)
        self._plot()
        self._update_controls()

    def _plot(self, *_: object) -> None:
        result, channel = self.runs.current, self.form.channel.currentIndex()
        reports = result.finished.reports if result and result.finished else []
        report = next((one for one in reports if one.channel == channel), None)
        self.form.show_channel(result.learned.get(channel) if result else None, report)

    def _update_controls(self, *_: object) -> None:
        form, is_busy, choice = self.form, self.activity.is_busy, self.picker.known_choice
        for control in (form.denoise, form.test.run):
            control.setEnabled(not is_busy and self.picker.layer is not None)
        form.denoise.setText("Denoise the part" if form.chosen_part else "Denoise")
        if is_busy or self.workspace.loaded is None:
            form.refit.hide()
        for control in (form.run_folder, self.picker.in_colour, *form.choices.buttons):
            control.setEnabled(not is_busy)
        loaded = self.workspace.loaded
        form.choices.show_context(
            choice.described.stack if choice else None, loaded[0].name if loaded else None
        )
        form.show_summary()
        self._results.update_panel(self._files.other_layers())
        try:
            form.command.setText(self.folders.request().command())
        except InputError as error:
            form.command.setText(f"# {error}")
