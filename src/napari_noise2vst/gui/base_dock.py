"""What the two docks have in common: a picked image, one activity, and a clean end."""

from typing import Any

from napari.viewer import Viewer
from qtpy.QtCore import QEvent, QObject, QSize
from qtpy.QtOpenGLWidgets import QOpenGLWidget
from qtpy.QtWidgets import QApplication, QScrollArea, QWidget

from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.plots import Figure
from napari_noise2vst.gui.workspace import Workspace


class BaseDock(QScrollArea):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari hands plugins a proxy that makes a new wrapper for each access to a layer.
        self.viewer: Viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.workspace = Workspace.of(self.viewer)
        self.picker, self.activity = Picker(self.workspace), Activity(self)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.viewer.events.theme.connect(self.apply_theme)
        self.viewer.layers.events.removing.connect(self._select_canvas)
        if application := QApplication.instance():
            application.aboutToQuit.connect(self.activity.cancel)

    def hold(self, content: QWidget) -> None:
        self.setWidget(content)
        self.apply_theme()

    def apply_theme(self, event: Any = None) -> None:
        for figure in self.findChildren(Figure):
            figure.set_theme(self.viewer.theme)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumSizeHint().width(), 640)

    def minimumSizeHint(self) -> QSize:
        # Wide enough for the controls and a scroll bar, in whatever font the theme has.
        content = self.widget()
        return QSize((content.minimumSizeHint().width() if content else 0) + 16, 200)

    def event(self, event: QEvent | None) -> bool:
        # Closing a dock in napari only takes the widget's parent away.
        if event is not None and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.detach()
        if event is not None and event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().event(event)

    def detach(self) -> None:
        self.activity.cancel()
        self.picker.detach()
        viewer, layers = self.viewer, self.viewer.layers
        for source in (viewer, viewer.dims, layers, layers.selection, *layers):
            source.events.disconnect(self)

    def _select_canvas(self, event: Any = None) -> None:
        # napari 0.10 runs pending OpenGL commands when a layer goes, in whichever context is
        # current. After a repaint of the dock that is not the canvas's, and the next draw crashes.
        top: QObject = self
        while parent := top.parent():
            top = parent
        for canvas in top.findChildren(QOpenGLWidget):
            canvas.makeCurrent()
