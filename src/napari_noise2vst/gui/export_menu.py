"""File > IO Utilities > Export calibrated TIFF, for any image layers."""

from collections.abc import Generator
from typing import Any

import napari
from napari.layers import Image
from napari.utils.notifications import show_error, show_info
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QProgressDialog

from napari_noise2vst.gui import dialogs
from napari_noise2vst.gui.layers.exporting import export_layers
from napari_noise2vst.gui.layers.origins import Origins
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.settings import ExportOptions
from napari_noise2vst.support.progress import Progress


def _with_a_dialog(work: Generator[Progress, None, Any]) -> None:
    dialog = QProgressDialog("Exporting…", "Cancel", 0, 1000, QApplication.activeWindow())
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    worker = Worker(dialog)

    def end(outcome: object = None) -> None:
        worker.cancel()
        dialog.reset()
        if outcome is not None:
            (show_error if isinstance(outcome, Exception) else show_info)(str(outcome))

    dialog.setAutoReset(False)
    dialog.canceled.connect(end)
    worker.start(
        work, end, end, lambda steps: dialog.setValue(1000 * steps[-1].done // steps[-1].total)
    )
    dialog.exec()
    dialog.deleteLater()


def export_selected() -> None:
    """Results are written as float32, and other images in their own type."""
    viewer, origins = napari.current_viewer(), Origins()
    images = [layer for layer in viewer.layers if isinstance(layer, Image)]
    origins.notice(images)
    if not (layers := [origins.snapshot(one) for one in images if one in viewer.layers.selection]):
        show_info("Select the image layers to export first.")
    elif path := dialogs.export_target(QApplication.activeWindow(), dialogs.suggestion(layers[0])):
        options = ExportOptions(dtype="float32" if any(one.made for one in layers) else "input")
        _with_a_dialog(export_layers(layers, path, options))
