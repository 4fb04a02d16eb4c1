"""The live curves and the picture of the noise."""

import atexit
from collections.abc import Sequence
from pathlib import Path
from weakref import WeakSet

import numpy as np
import qtpy  # noqa: F401  # pyqtgraph uses the Qt binding that is already imported.

# isort: split
import pyqtgraph as pg
from napari.utils.theme import get_theme
from qtpy.compat import isalive
from qtpy.QtCore import QSize, Qt

from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.support.atomic import replacing
from napari_noise2vst.vst.transform import Transform

_BLUE, _ORANGE = "#3d9be9", "#e8833a"
_figures: "WeakSet[_Figure]" = WeakSet()


@atexit.register
def _empty_the_figures() -> None:
    """At exit PySide destroys their parts in no order, and then crashes."""
    for figure in filter(isalive, list(_figures)):
        figure.scene().clear()


class _Figure(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self, tooltip: str) -> None:
        super().__init__()
        _figures.add(self)
        self.setToolTip(tooltip)
        self.ci.setContentsMargins(0, 4, 4, 4)
        self._axes: list[tuple[pg.AxisItem, str]] = []

    def sizeHint(self) -> QSize:
        return QSize(280, self.minimumHeight())

    def _panel(self, row: int, column: int, across: str, up: str, span: int = 1) -> pg.PlotItem:
        panel = self.addPlot(row, column, colspan=span, enableMenu=False)
        panel.setMouseEnabled(False, False)
        panel.hideButtons()
        for side, text in (("bottom", across), ("left", up)):
            axis = panel.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTickLevel=0, maxTextLevel=0)
            self._axes.append((axis, text))
        return panel

    def set_colours(self, background: str, text: str) -> None:
        self.setBackground(background)
        for axis, label in self._axes:
            axis.setPen(text)
            axis.setTextPen(text)
            axis.setLabel(label, color=text)

    def set_theme(self, name: str) -> None:
        theme = get_theme(name)
        self.set_colours(
            *(colour.as_hex(format="long") for colour in (theme.background, theme.text))
        )


class TransformPlot(_Figure):
    def __init__(self) -> None:
        super().__init__(
            "The learned transform, which evens out the noise, and its inverse. Dashed: where "
            "learning started. Below: the best score so far, always on the same hidden pixels."
        )
        panels = (
            self._panel(0, 0, "intensity", "transformed"),
            self._panel(0, 1, "transformed", "intensity"),
        )
        dashed = pg.mkPen("#909090", width=1.5, style=Qt.PenStyle.DashLine)
        self.starts = [panel.plot(pen=dashed, antialias=True) for panel in panels]
        self.forward, self.inverse = (
            panel.plot(pen=pg.mkPen(colour, width=2), antialias=True)
            for panel, colour in zip(panels, (_BLUE, _ORANGE), strict=True)
        )
        self.loss = self._panel(1, 0, "round", "error", span=2).plot(
            pen=_BLUE, symbol="o", symbolSize=5, symbolPen=None, symbolBrush=_BLUE
        )
        self.ci.layout.setRowStretchFactor(0, 5)
        self.ci.layout.setRowStretchFactor(1, 3)
        self.setMinimumHeight(185)

    def show_fit(self, transform: Transform | None, losses: Sequence[float] = ()) -> None:
        self.loss.setData(np.arange(len(losses)), np.array(losses))
        if transform is None:
            for curve in (*self.starts, self.forward, self.inverse):
                curve.setData([], [])
            return
        low, high = transform.span
        intensities = np.unique(transform.knots.clip(low, high))
        learned, start = transform.forward(intensities), transform.initial(intensities)
        self.forward.setData(intensities, learned)
        self.inverse.setData(learned, transform.inverse(learned))
        self.starts[0].setData(intensities, start)
        self.starts[1].setData(start, intensities)


def save_figure(transform: Transform, losses: Sequence[float], path: Path) -> None:
    """The curves as a PNG, black on white whatever the theme."""
    from pyqtgraph.exporters import ImageExporter

    figure = TransformPlot()
    figure.set_colours("#ffffff", "#000000")
    figure.show_fit(transform, losses)
    figure.resize(700, 450)
    figure.grab()  # Lays the panels out.
    exporter = ImageExporter(figure.scene())
    exporter.parameters()["width"] = 2100
    with replacing(path) as (draft,):
        if not exporter.export(toBytes=True).save(str(draft), "PNG"):
            raise OSError(f"{path} could not be written. Choose a folder that you may write to.")
    figure.deleteLater()


class NoisePlot(_Figure):
    def __init__(self) -> None:
        super().__init__(
            "Noise against brightness, each curve divided by its own middle value. "
            "The transform should make it flat."
        )
        self._noise = self._panel(0, 0, "intensity", "relative noise")
        self._legend = self._noise.addLegend(offset=(5, 0), colCount=2)
        self.recorded, self.evened = (
            self._noise.plot(name=name, pen=pg.mkPen(colour, width=2), antialias=True)
            for name, colour in (("as recorded", _ORANGE), ("evened out", _BLUE))
        )
        self.setMinimumHeight(120)

    def set_colours(self, background: str, text: str) -> None:
        super().set_colours(background, text)
        for _, label in self._legend.items:
            label.setText(label.text, color=text)

    def show_report(self, report: ChannelReport | None) -> None:
        profiles = (report.before, report.after) if report else (None, None)
        top = 1.6
        for curve, profile in zip((self.recorded, self.evened), profiles, strict=True):
            curve.setData(*((profile.levels, profile.relative) if profile else ([], [])))
            top = max(top, profile.relative.max() if profile else 0)
        self._noise.setYRange(0, 1.15 * top)
