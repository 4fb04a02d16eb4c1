"""`python -m napari_noise2vst.gui` opens napari with the dock and the sample."""

import napari
from qtpy.QtCore import QCoreApplication
from qtpy.QtGui import QGuiApplication


def open_demo() -> napari.Viewer:
    viewer = napari.Viewer()
    viewer.open_sample("napari-noise2vst", "cells")
    viewer.window.add_plugin_dock_widget("napari-noise2vst", "Denoise")
    if screen := QGuiApplication.primaryScreen():
        room = screen.availableGeometry()
        viewer.window.set_geometry(
            room.x(), room.y(), min(room.width(), 1600), min(room.height(), 1000) - 30
        )
    QCoreApplication.processEvents()  # The view can be fitted only to a canvas that has its size.
    viewer.reset_view()
    return viewer


if __name__ == "__main__":
    window = open_demo()
    napari.run()
