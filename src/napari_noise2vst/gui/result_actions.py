"""What the controls of a finished result do."""

from collections.abc import Callable
from typing import Any

from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtGui import QGuiApplication
from superqt.utils import signals_blocked

from napari_noise2vst.gui import tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.layers.curtain import Curtain
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.result_panel import ResultPanel
from napari_noise2vst.gui.runs import Runs
from napari_noise2vst.io.record import methods_text


class ResultActions:
    def __init__(self, viewer: Viewer, panel: ResultPanel, activity: Activity, runs: Runs) -> None:
        self._viewer, self._panel, self._activity, self._runs = viewer, panel, activity, runs
        self._compared: tuple[Result, Curtain] | None = None

    def update_panel(self, other_layers: list[Image]) -> None:
        """`other_layers` are those that Export would write in place of the result."""
        panel, result, rivals = self._panel, self._runs.current, self._runs.rivals
        panel.setVisible(bool(other_layers or (result and result.layers)))
        is_idle = not self._activity.is_busy
        for control in panel.for_finished:
            control.setEnabled(is_idle and result is not None)
        panel.export.setEnabled(is_idle and bool(result or other_layers))
        panel.export.setText(
            f"Export {len(other_layers)} selected…" if other_layers else "Export TIFF…"
        )
        if result is None:
            panel.show_results([], -1, 1)
            return
        panel.show_results(
            [one.name for one in rivals], rivals.index(result), result.settings.strength
        )
        panel.best_image.setEnabled(
            result.prepared is not None and result.prepared.stack.size("T") > 1
        )
        extras = {
            kind for one in result.channels for kind, layer in one.extras.items() if layer.visible
        }
        for control, is_on in (
            (panel.flip, result.shows_raw),
            (panel.compare, self._compared is not None and self._compared[0] is result),
            (panel.add_noise, "removed noise" in extras),
            (panel.add_uncertainty, "uncertainty" in extras),
        ):
            control.setChecked(is_on)

    def choose(self) -> None:
        result = self._runs.rivals[self._panel.chooser.currentIndex()]
        self.stop_comparing()
        result.show_raw(False)
        self._viewer.layers.selection.active = result.layers[0]

    def flip(self) -> None:
        self.stop_comparing()
        if result := self._runs.current:
            result.show_raw(not result.shows_raw)
        self._activity.changed.emit()

    def compare(self) -> None:
        result, _ = self._runs.finished()
        was_compared = self._compared is not None and self._compared[0] is result
        self.stop_comparing()
        if was_compared:
            return
        pairs = [pair for channel in result.channels for pair in channel.pairs()]
        curtain = Curtain(self._viewer, pairs, self._show_curtain)
        result.show_only(result.unticked)
        self._compared = result, curtain
        self._show_curtain(curtain.share)

    def _show_curtain(self, share: float | None) -> None:
        slider = self._panel.curtain
        self._panel.compare.setChecked(share is not None)
        slider.setVisible(share is not None)
        with signals_blocked(slider):
            slider.setValue(round(slider.maximum() * (share or 0)))

    def move_curtain(self) -> None:
        if self._compared is not None:
            self._compared[1].move_to(self._panel.curtain.value() / self._panel.curtain.maximum())

    def stop_comparing(self) -> None:
        compared, self._compared = self._compared, None
        if compared is not None:
            compared[1].remove()
            compared[0].show_raw(False)
            self._show_curtain(None)

    def is_comparing_with(self, layer: object) -> bool:
        return self._compared is not None and any(layer in one.layers for one in self._compared)

    def set_strength(self, strength: float) -> None:
        result, _ = self._runs.finished()
        result.set_strength(strength)
        if self._compared is not None:
            self._compared[1].refresh()
        self._activity.changed.emit()

    def _show(self, result: Result, kind: str, look: Callable[[float], dict[str, Any]]) -> None:
        """Pressing again goes back to the result. `look` is given the noise that was removed."""
        assert result.finished is not None
        self.stop_comparing()
        channels = {n: one for n, one in enumerate(result.channels) if one.full is not None}
        if any(kind in one.extras and one.extras[kind].visible for one in channels.values()):
            result.show_raw(False)
            return
        removed = {
            report.channel: report.noise_removed or 1.0 for report in result.finished.reports
        }
        on_screen = result.channel_on_screen()
        for number, channel in channels.items():
            if kind not in channel.extras:
                noise = removed[number] if len(result.channels) > 1 else max(removed.values())
                self._viewer.add_layer(channel.add_extra(kind, **look(noise)))
        shown = channels.get(on_screen or 0, next(iter(channels.values()))).extras[kind]
        result.show_only([shown])
        self._viewer.layers.selection.active = shown

    def show_noise(self) -> None:
        self._show(
            self._runs.finished()[0],
            "removed noise",
            lambda noise: {"contrast_limits": (-3 * noise, 3 * noise)},
        )

    def with_uncertainty(self, then: Callable[[], None]) -> None:
        result, finished = self._runs.finished()

        def take(found: tasks.Prepared) -> None:
            for channel, array in zip(result.channels, found.arrays, strict=True):
                channel.error = array
            message = "The uncertainty is each pixel's expected error, in the image's units."
            if found.folder is not None:
                result.keep_scratch(found.folder)
                message += f" Too big for memory, it is in {found.folder} while its result is open."
            self._activity.end(message)
            self._activity.reporting(then)()

        if any(channel.error is not None for channel in result.channels):
            then()
        elif result.prepared is not None:
            self._activity.start(
                tasks.uncertainty(result.prepared, result.settings, finished.vst), take
            )

    def show_uncertainty(self) -> None:
        result, _ = self._runs.finished()

        def look(noise: float) -> dict[str, Any]:
            return {"contrast_limits": (0, noise), "colormap": "inferno"}

        self.with_uncertainty(lambda: self._show(result, "uncertainty", look))

    def add_best_image(self) -> None:
        self.stop_comparing()
        self._runs.best_image()

    def copy_methods(self) -> None:
        if clipboard := QGuiApplication.clipboard():
            clipboard.setText(methods_text(self._runs.finished()[0].record))
            self._activity.end("The methods text is on the clipboard.")
