import threading

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog


def threads():
    return [thread for thread in threading.enumerate() if thread.name == "noise2vst"]


class User:
    """Works the real dock, opened through the manifest, with real clicks."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch
        self.frame, self.dock = viewer.window.add_plugin_dock_widget("napari-noise2vst", "Denoise")
        self.form, self.picker = self.dock.form, self.dock.picker

    @property
    def status(self):
        return self.form.status.text()

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def settle(self):
        """Wait until every thread has ended and its answer is on screen."""
        self.until(lambda: not threads())
        self.qtbot.wait(60)
        self.until(lambda: not threads() and not self.form.cancel.isEnabled())

    def stops_promptly(self):
        self.qtbot.waitUntil(lambda: not threads(), timeout=5000)

    def click(self, control):
        assert control.isEnabled()
        self.qtbot.mouseClick(control, Qt.MouseButton.LeftButton)

    def denoise(self):
        self.click(self.form.denoise)
        self.settle()
        return self.viewer.layers[-1]

    def choose(self, control, *paths):
        """Press `control` and answer its file dialogs."""
        answers = iter(map(str, paths))
        for dialog in ("getSaveFileName", "getOpenFileName"):
            self.monkeypatch.setattr(QFileDialog, dialog, lambda *_: (next(answers), ""))
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: next(answers))
        self.click(control)


@pytest.fixture
def user(make_napari_viewer, qtbot, monkeypatch):
    from npe2 import PluginManager

    viewer = make_napari_viewer()
    PluginManager.instance().discover()
    working = User(viewer, qtbot, monkeypatch)
    yield working
    viewer.layers.clear()
    working.until(lambda: not threads())
