"""Retake the walk-through's pictures. Needs a display, Java, and Debian's libij-java."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_noise2vst.gui.__main__ import open_demo

IMAGES = Path(__file__).with_name("images")
MACRO = 'open("{}"); Stack.setSlice(3); setLocation(0, 0); run("Properties...");'


def wait_until(is_over: Callable[[], object]) -> None:
    while not is_over():
        QTest.qWait(50)


def main() -> None:
    viewer = open_demo()
    viewer.window.resize(1366, 740)
    (dock,) = viewer.window.dock_widgets.values()

    def take(name: str) -> None:
        QTest.qWait(1500)
        viewer.status = ""
        viewer.screenshot(IMAGES / name, canvas_only=False, flash=False)

    wait_until(lambda: "on " in dock.form.sections[0].text())
    viewer.reset_view()
    take("opened.png")
    dock.form.denoise.click()
    wait_until(dock.form.denoise.isEnabled)
    take("denoised.png")
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder) / "cells_denoised.tif"
        viewer.layers.selection = set(viewer.layers[3:])
        viewer.layers.save(str(export), selected=True, plugin="napari-noise2vst")
        dock.form.add_noise.click()
        viewer.layers.selection.active = viewer.layers[4]
        dock.form.tabs.setCurrentIndex(1)
        for layer in viewer.layers:
            layer.visible = layer.name == "fibres removed noise"
        take("check.png")
        viewer.close()
        command = [
            "java",
            "-jar",
            "/usr/share/java/ij.jar",
            "-port0",
            "-eval",
            MACRO.format(export),
        ]
        with subprocess.Popen(command) as imagej:
            QTest.qWait(12000)
            QApplication.primaryScreen().grabWindow(0, 0, 0, 900, 620).save(
                str(IMAGES / "imagej.png")
            )
            imagej.kill()


if __name__ == "__main__":
    main()
