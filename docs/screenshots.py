"""Retake the manual's pictures. Needs a display, Java, and Debian's libij-java."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import imagecodecs
import napari
import numpy as np
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog
from scipy import ndimage
from skimage.feature import peak_local_max

import napari_noise2vst as n2v
from napari_noise2vst.gui.__main__ import open_demo

IMAGES = Path(__file__).with_name("images")
MACRO = 'open("{}"); Stack.setFrame(3); setLocation(0, 0); run("Properties...");'


def wait_until(is_over: Callable[[], object]) -> None:
    while not is_over():
        QTest.qWait(50)


def invented_structure() -> None:
    """A sheet of cells at under one photon a pixel: raw, one frame alone, as a series, and true."""
    random = np.random.default_rng(0)
    seeds = np.indices((11, 11)).reshape(2, -1) * 14 + random.integers(9, size=(2, 121))
    outside = np.ones((150, 150), bool)
    outside[*seeds] = False
    _, (y, x) = ndimage.distance_transform_edt(outside, return_indices=True)
    walls = ndimage.morphological_gradient(150 * y + x, 2) > 0
    truth = 0.35 + 1.1 * ndimage.gaussian_filter(1.0 * walls, 1.1)
    frames = random.poisson(truth, (25, 150, 150))
    panels = (frames[12] / 2, n2v.denoise(frames[12]), n2v.denoise(frames, axes="TYX")[12], truth)
    shown = [
        np.pad(((one - 0.25) / 0.85).clip(0, 1), ((0, 0), (0, 2)), constant_values=1)
        for one in panels
    ]
    picture = (255 * np.hstack(shown)[:, :-2]).astype(np.uint8)
    imagecodecs.imwrite(IMAGES / "invented.png", ndimage.zoom(picture, 4 / 3, order=0))


def in_imagej(path: Path) -> None:
    command = ["java", "-jar", "/usr/share/java/ij.jar", "-port0", "-eval", MACRO.format(path)]
    with subprocess.Popen(command) as imagej:
        QTest.qWait(9000)
        QApplication.primaryScreen().grabWindow(0, 0, 0, 900, 620).save(str(IMAGES / "imagej.png"))
        imagej.kill()


def measure(viewer: napari.Viewer) -> None:
    """Three regions on the sample's vesicles, with their traces."""
    (denoising,) = viewer.window.dock_widgets.values()
    viewer.window.remove_dock_widget(denoising)
    del viewer.layers[6:]
    for number, layer in enumerate(viewer.layers):
        layer.visible = number > 2
    _, dock = viewer.window.add_plugin_dock_widget("napari-noise2vst", "Measure")
    viewer.layers.selection.active = dock.picker.image.value = viewer.layers[2]
    QTest.qWait(500)
    dock.draw.click()
    shapes, smooth = dock.regions.value, ndimage.gaussian_filter(viewer.layers[2].data[6] * 1.0, 4)
    for centre in peak_local_max(smooth, 25, num_peaks=3):
        shapes.add_ellipses([centre, (7, 7)])
    dock.measure.click()
    wait_until(dock.save.isEnabled)


def main() -> None:
    invented_structure()
    viewer = open_demo()
    (dock,) = viewer.window.dock_widgets.values()
    form, panel = dock.form, dock.form.panel

    def take(name: str) -> None:
        QTest.qWait(1500)
        viewer.status = ""
        viewer.screenshot(IMAGES / name, canvas_only=False, flash=False)

    wait_until(lambda: "on " in form.sections[0].text())
    take("opened.png")
    form.denoise.click()
    wait_until(form.denoise.isEnabled)
    panel.compare.click()
    take("compared.png")
    panel.compare.click()
    form.tabs.setCurrentIndex(0)
    viewer.layers.selection.active = viewer.layers[4]
    panel.add_uncertainty.click()
    wait_until(form.denoise.isEnabled)
    take("uncertainty.png")
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder) / "cells_denoised.tif"
        with patch.object(QFileDialog, "getSaveFileName", return_value=(str(export), "")):
            panel.export.click()
        wait_until(form.denoise.isEnabled)
        measure(viewer)
        take("measured.png")
        viewer.close()
        in_imagej(export)


if __name__ == "__main__":
    # What this user last chose in the dock is not to be shown.
    with (
        tempfile.TemporaryDirectory() as settings,
        patch("platformdirs.user_config_path", return_value=Path(settings)),
    ):
        main()
