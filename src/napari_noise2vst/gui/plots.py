"""The live curve and the picture of the noise."""

import atexit
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
import qtpy  # noqa: F401  # pyqtgraph uses the Qt binding that is already imported.

# isort: split
import pyqtgraph as pg
from napari.utils.theme import get_theme
from numpy.typing import NDArray
from qtpy.compat import isalive
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QImage

from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.image.display import histogram
from napari_noise2vst.support.atomic import replacing
from napari_noise2vst.vst.transform import Transform

BLUE, ORANGE, GREY = "#3d9be9", "#e8833a", "#909090"
VIEWS = {  # With what runs across, and up.
    "The curve that makes the noise even": ("intensity", "in units of the noise"),
    "Its inverse, the way back": ("in units of the noise", "intensity"),
    "The error while it was learned": ("learning step", "error on hidden pixels"),
}
_figures: "WeakSet[Figure]" = WeakSet()


@atexit.register
def _empty_the_figures() -> None:
    """At exit PySide destroys their parts in no order, and then crashes."""
    for figure in filter(isalive, list(_figures)):
        figure.scene().clear()


def pen(colour: Any, style: Qt.PenStyle = Qt.PenStyle.SolidLine, width: float = 2) -> Any:
    return pg.mkPen(colour, width=width, style=style)


class Figure(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    """One panel in the theme's colours."""

    def __init__(self, across: str, up: str, tooltip: str) -> None:
        super().__init__()
        _figures.add(self)
        self.setToolTip(tooltip)
        self.ci.setContentsMargins(0, 4, 4, 2)
        self.panel, self._text = self.addPlot(enableMenu=False), GREY
        self.panel.setMouseEnabled(False, False)
        self.panel.hideButtons()
        self._axes = [self.panel.getAxis(side) for side in ("bottom", "left")]
        for axis in self._axes:
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTickLevel=0, maxTextLevel=0)
        self.set_labels(across, up)

    def sizeHint(self) -> QSize:
        return QSize(280, self.minimumHeight())

    def add_legend(self, offset: tuple[int, int], columns: int = 1) -> None:
        self.panel.addLegend(offset=offset, colCount=columns, verSpacing=-6)

    def set_labels(self, *labels: str) -> None:
        self._labels = labels
        for axis, label in zip(self._axes, labels, strict=True):
            axis.setLabel(label, color=self._text)

    def set_colours(self, background: str, text: str) -> None:
        self.setBackground(background)
        self._text = text
        self.set_labels(*self._labels)
        for axis in self._axes:
            axis.setPen(text)
            axis.setTextPen(text)
        if (legend := self.panel.legend) is not None:
            legend.setLabelTextColor(text)
            for _, label in legend.items:
                label.setText(label.text)

    def set_theme(self, name: str) -> None:
        theme = get_theme(name)
        self.set_colours(*(one.as_hex(format="long") for one in (theme.background, theme.text)))


@dataclass(frozen=True, eq=False)
class Learned:
    """What is plotted of a channel."""

    transform: Transform
    values: NDArray[Any]  # Some of its raw pixels.
    losses: tuple[float, ...] = ()


class TransformPlot(Figure):
    def __init__(self) -> None:
        self._view = next(iter(VIEWS))
        super().__init__(
            *VIEWS[self._view],
            "Dashed: where learning started. Grey: how many pixels have each intensity.",
        )
        self.histogram = self.panel.plot(fillLevel=0, fillBrush=f"{GREY}55", pen=None)
        self.curve = self.panel.plot(pen=pen(BLUE, width=3), antialias=True, symbolBrush=BLUE)
        self.start = self.panel.plot(pen=pen(ORANGE, Qt.PenStyle.DashLine, 1.5), antialias=True)
        self.setMinimumHeight(140)
        self.show_learned(None)

    def show_view(self, view: str) -> None:
        self._view = view
        self.set_labels(*VIEWS[view])
        self.show_learned(self._learned)

    def show_learned(self, learned: Learned | None) -> None:
        self._learned, view = learned, list(VIEWS).index(self._view)
        lines: list[Any] = [([], [])] * 3
        if learned is not None:
            transform, (low, high) = learned.transform, learned.transform.span
            levels = np.unique(transform.knots.clip(low, high))
            curve, start = transform.forward(levels), transform.initial(levels)
            if view == 0:
                edges, shares = histogram(learned.values, low, high)
                behind = np.repeat(edges, 2)[1:-1], np.repeat(0.9 * curve.max() * shares, 2)
                lines = [(levels, curve), (levels, start), behind]
            elif view == 1:
                lines[:2] = (curve, transform.inverse(curve)), (start, levels)
            else:
                lines[0] = np.arange(len(learned.losses)), np.array(learned.losses)
        self.curve.setSymbol("o" if view == 2 else None)
        for item, line in zip((self.curve, self.start, self.histogram), lines, strict=True):
            item.setData(*line)


def save_png(picture: QImage, path: Path) -> None:
    with replacing(path) as (draft,):
        if not picture.save(str(draft), "PNG"):
            raise OSError(f"{path} could not be written. Choose a folder that you may write to.")


def save_curve(learned: Learned, view: str, path: Path) -> None:
    """As a PNG, black on white whatever the theme."""
    from pyqtgraph.exporters import ImageExporter

    figure = TransformPlot()
    figure.set_colours("#ffffff", "#000000")
    figure.show_learned(learned)
    figure.show_view(view)
    figure.resize(700, 450)
    figure.grab()  # Lays the panel out.
    exporter = ImageExporter(figure.scene())
    exporter.parameters()["width"] = 2100
    save_png(exporter.export(toBytes=True), path)
    figure.deleteLater()


class NoisePlot(Figure):
    def __init__(self) -> None:
        super().__init__(
            "intensity",
            "relative noise",
            "Noise against brightness, each curve divided by its own middle value. "
            "The transform should make it flat.",
        )
        self.add_legend((5, 1), 2)
        self.recorded, self.evened = (
            self.panel.plot(name=name, pen=pen(colour), antialias=True)
            for name, colour in (("raw", ORANGE), ("transformed", BLUE))
        )
        self.setMinimumHeight(120)

    def show_report(self, report: ChannelReport | None) -> None:
        profiles = (report.before, report.after) if report else (None, None)
        top = 1.6
        for curve, profile in zip((self.recorded, self.evened), profiles, strict=True):
            curve.setData(*((profile.levels, profile.relative) if profile else ([], [])))
            top = max(top, profile.relative.max() if profile else 0)
        self.panel.setYRange(0, 1.15 * top)
