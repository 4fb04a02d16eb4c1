"""Regions' traces: raw with its error band, and denoised over it."""

from collections.abc import Sequence
from html import escape

import numpy as np
import pandas as pd
import pyqtgraph as pg

from napari_noise2vst.gui.plots import BLUE, GREY, ORANGE, Figure, pen
from napari_noise2vst.photometry.table import QUANTITIES, trace

COLOURS = (BLUE, ORANGE, "#3fb56b", "#d65db1", "#c9b826", "#8a7bf0")


class TracePlot(Figure):
    def __init__(self) -> None:
        super().__init__(
            "frame",
            "",
            "Thin: raw, in a band of twice its error. Thick: denoised. Drag the cursor to move "
            "the slider.",
        )
        self.setMinimumHeight(150)
        self.add_legend((-2, 2), 3)
        self.cursor = pg.InfiniteLine(movable=True, pen=pen(GREY, width=1))
        self.panel.addItem(self.cursor, ignoreBounds=True)
        self.step = 1.0  # Along the horizontal axis, for one frame.
        self.lines, self.bands = [], list[pg.FillBetweenItem]()
        for colour in COLOURS:
            band = pg.PlotCurveItem(pen=None), pg.PlotCurveItem(pen=None)
            for edge in band:
                self.panel.addItem(edge)
            self.bands.append(pg.FillBetweenItem(*band, brush=f"{colour}45"))
            self.panel.addItem(self.bands[-1], ignoreBounds=True)
            raw, denoised = (
                self.panel.plot(pen=pen(colour + shade, width=width))
                for shade, width in (("a0", 1), ("", 2))
            )
            self.lines.append((raw, denoised, *band))

    def show_traces(
        self, traces: Sequence[tuple[str, pd.DataFrame]], along: str, quantity: str
    ) -> bool:
        """Each is a name and its rows. Returns whether all have the `quantity`."""
        self.panel.legend.clear()
        has_seconds, are_known = along == "t" and any("time_s" in rows for _, rows in traces), True
        for number, lines in enumerate(self.lines):
            across, curves = np.zeros(0), [np.zeros(0)] * len(lines)
            for name, rows in traces[number : number + 1]:
                rows = rows.sort_values(along)
                across = rows["time_s" if has_seconds else along].to_numpy(float)
                self.step = across[-1] / rows[along].iloc[-1] if across[-1] else 1
                raw, error, denoised = trace(rows, quantity)
                curves = [raw, denoised, raw - 2 * error, raw + 2 * error]
                are_known &= bool(np.isfinite(raw).any())
                self.panel.legend.addItem(lines[1], escape(name))
            for line, values in zip(lines, curves, strict=True):
                line.setData(across[known := np.isfinite(values)], values[known])
        column, is_relative = QUANTITIES[quantity]
        label = "time, s" if has_seconds else "frame" if along == "t" else "slice"
        self.set_labels(label, "ΔF/F" if is_relative else column)
        return are_known
