"""`python -m napari_noise2vst.gui` opens napari with the dock and the sample."""

import napari


def open_demo() -> napari.Viewer:
    viewer = napari.Viewer()
    viewer.open_sample("napari-noise2vst", "cells")
    viewer.window.add_plugin_dock_widget("napari-noise2vst", "Denoise")
    return viewer


if __name__ == "__main__":
    window = open_demo()
    napari.run()
