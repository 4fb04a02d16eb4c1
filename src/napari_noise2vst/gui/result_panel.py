"""The controls that appear once there is a result."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider, QVBoxLayout, QWidget
from superqt.utils import signals_blocked

from napari_noise2vst.gui.controls import button, row


def _slider(tooltip: str, steps: int) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(0, steps)
    slider.setValue(steps)
    slider.setToolTip(tooltip)
    return slider


class ResultPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.flip = button(
            "Show raw", "Flip between the raw and the denoised image, at one contrast."
        )
        self.compare = button(
            "Compare", "Raw to the left of a line, denoised to its right. Drag the line."
        )
        self.compare.setCheckable(True)
        self.add_noise = button("Noise", "Show raw minus denoised. It should hold no structure.")
        self.add_uncertainty = button("Uncertainty", "Show each pixel's expected error.")
        self.curtain = _slider("Where the line between raw and denoised is.", 1000)
        self.curtain.hide()
        self.strength = _slider("Less blends towards the raw image. The export follows it.", 100)
        self.strength_label = QLabel()
        self.strength_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("Strength 100%  "))
        self.export = button(
            "Export TIFF…", "Save the result with its axes and calibration, for Fiji."
        )
        self.copy_methods = button(
            "Copy methods", "A paragraph for a paper, with settings and citations."
        )
        self.trust = QLabel('<a href="trust" style="color: #3d9be9">What to trust</a>')
        self.trust.setToolTip("What can be measured on a denoised image, and what cannot.")
        self.for_finished: list[QWidget] = [
            self.compare,
            self.add_noise,
            self.add_uncertainty,
            self.strength,
            self.export,
            self.copy_methods,
        ]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addLayout(row(self.flip, self.compare, self.add_noise, self.add_uncertainty))
        layout.addWidget(self.curtain)
        layout.addLayout(row(self.strength_label, self.strength))
        layout.addLayout(row(self.export, self.copy_methods, self.trust))
        self.show_strength(1)

    def show_strength(self, strength: float) -> None:
        with signals_blocked(self.strength):
            self.strength.setValue(round(100 * strength))
        self.strength_label.setText(f"Strength {strength:.0%}")
