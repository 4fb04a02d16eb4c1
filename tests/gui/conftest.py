import gc
import threading

import pytest
from napari._app_model import get_app_model
from qtpy.QtCore import Qt
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QFileDialog


def threads():
    return [thread for thread in threading.enumerate() if thread.name == "noise2vst"]


class User:
    """Works the real dock, opened through the manifest, with real clicks."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch
        self.open_dock()

    def open_dock(self):
        self.frame, self.dock = self.viewer.window.add_plugin_dock_widget(
            "napari-noise2vst", "Denoise"
        )
        self.form, self.picker, self.panel = self.dock.form, self.dock.picker, self.dock.form.panel
        self.choices, self.review = self.form.choices, self.dock.folders.review

    def reopen_dock(self):
        self.viewer.window.remove_dock_widget(self.frame)
        self.open_dock()

    def set_axis(self, number, letter):
        self.settle()
        menu = self.picker.axes.menus[number]
        menu.setCurrentIndex(menu.findData(letter))
        self.settle()

    def type_step(self, axis, text):
        self.picker.steps.fields[axis].setText(text)
        self.picker.steps.fields[axis].editingFinished.emit()
        self.settle()

    def run_folder(self, source, output):
        self.choose(self.form.run_folder, source, output)
        self.settle()
        self.click(self.review.start)
        self.settle()

    @property
    def status(self):
        return self.form.status.text()

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def settle(self):
        """Wait until every thread has ended and its answer is on screen."""
        self.until(lambda: not threads())
        self.qtbot.wait(60)
        self.until(lambda: not threads() and not self.dock.activity.is_busy)

    def stops(self):
        self.until(lambda: not threads())

    def click(self, control):
        assert control.isEnabled()
        if isinstance(control, QAction):
            control.trigger()
        else:
            self.qtbot.mouseClick(control, Qt.MouseButton.LeftButton)

    def denoise(self):
        self.click(self.form.denoise)
        self.settle()
        return self.viewer.layers[-1]

    def export(self, path):
        self.choose(self.panel.export, path)
        self.settle()
        assert self.status.startswith("Wrote"), self.status

    def export_by_menu(self, path):
        self.answer(path)
        app = get_app_model()
        entries = app.menus.get_menu("napari/file/io_utilities")
        (command,) = (
            one.command
            for one in entries
            if "calibrated TIFF" in getattr(getattr(one, "command", None), "title", "")
        )
        app.commands.execute_command(command.id).result()

    def choose(self, control, *paths):
        """Press `control` and answer its file dialogs."""
        self.answer(*paths)
        self.click(control)

    def answer(self, *paths):
        answers = iter(map(str, paths))
        for dialog in ("getSaveFileName", "getOpenFileName"):
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_: (next(answers), ""))
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: next(answers))


@pytest.fixture
def user(make_napari_viewer, qtbot, monkeypatch):
    from npe2 import PluginManager

    viewer = make_napari_viewer()
    PluginManager.instance().discover()
    working = User(viewer, qtbot, monkeypatch)
    yield working
    viewer.layers.clear()
    working.until(lambda: not threads())


@pytest.fixture(autouse=True)
def _quick_collections():
    """napari's fixture collects garbage several times, which need not search the libraries."""
    gc.freeze()
