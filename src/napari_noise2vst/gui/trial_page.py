"""Test on my image: its controls, its plot and its sentence."""

from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDoubleSpinBox, QWidget

from napari_noise2vst.gui.controls import button, column, plain_label, row
from napari_noise2vst.gui.plots import BLUE, ORANGE, Figure, pen

if TYPE_CHECKING:
    from napari_noise2vst.photometry.trial import Trial

_INVITATION = "Plants spots in an excerpt of this image, denoises it, and measures them again."


class TrialPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.run = button("Test on my image", _INVITATION)
        self.size_box = QDoubleSpinBox()
        self.size_box.setDecimals(1)
        self.size_box.setRange(1.5, 20)
        self.size_box.setValue(3)
        self.size_box.setSuffix(" px wide")
        for part in filter(None, (self.size_box, self.size_box.lineEdit())):
            part.setToolTip("The spots' full width at half their height.")
        self.sentence = plain_label("It goes into the methods text.")
        self.plot = Figure(
            "peak, times the noise",
            "%",
            "Solid: spots that last. Dashed: those in a single plane. A spot is found if half of "
            "its height shows.",
        )
        self.plot.setMinimumHeight(130)
        self.plot.panel.setYRange(0, 110)
        self.plot.add_legend((-5, -5))
        self.curves = {
            (kind, share): self.plot.panel.plot(
                pen=pen(colour, style), antialias=True, name=name if kind == "spots" else None
            )
            for kind, style in (("spots", Qt.PenStyle.SolidLine), ("events", Qt.PenStyle.DashLine))
            for share, name, colour in (("found", "found", BLUE), ("kept", "height kept", ORANGE))
        }
        column(
            row(self.run, self.size_box), self.sentence, self.plot, page=self, stretched=self.plot
        )
        self.show_trial(None)

    def show_trial(self, trial: "Trial | None") -> None:
        self.sentence.setText(trial.sentence if trial else _INVITATION)
        for (kind, share), line in self.curves.items():
            curve = trial.curves.get(kind) if trial else None
            heights = np.array(curve.heights if curve else ())
            line.setData(heights, 100 * getattr(curve, share) if curve else heights)
