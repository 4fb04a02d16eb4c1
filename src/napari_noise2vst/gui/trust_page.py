"""The manual's page on trust, which is in the package so that it opens without the internet."""

from importlib.resources import files

from qtpy.QtCore import Qt, QUrl
from qtpy.QtWidgets import QTextBrowser, QWidget


def show_trust_page(parent: QWidget) -> QTextBrowser:
    page = QTextBrowser(parent)
    page.setWindowFlag(Qt.WindowType.Window)
    page.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    page.setWindowTitle("Noise2VST: what can be trusted")
    page.setSource(QUrl.fromLocalFile(str(files("napari_noise2vst_manifest") / "trust.md")))
    page.resize(860, 640)
    page.show()
    return page
