"""The controls that appear once there is a result, under its name."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QComboBox, QLabel, QMenu, QSlider, QWidget
from superqt.utils import signals_blocked

from napari_noise2vst.gui.controls import button, column, narrow, row, toggle


def _slider(tooltip: str, steps: int) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(0, steps)
    slider.setValue(steps)
    slider.setToolTip(tooltip)
    return slider


class ResultPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.chooser = narrow(QComboBox())
        self.chooser.setToolTip("The result on screen. The plots and these buttons are its own.")
        self.flip = toggle("Raw", "Show the raw image, at the same contrast.")
        self.compare = toggle("Compare", "Raw to the left of a line, denoised to its right.")
        self.add_noise = toggle("Removed", "Show raw minus denoised. It should hold no structure.")
        self.add_uncertainty = toggle("Uncertainty", "Show each pixel's expected error.")
        self.curtain = _slider("Where the line is. It can also be dragged in the image.", 1000)
        self.curtain.hide()
        self.strength = _slider("Less blends towards the raw image. The export follows it.", 100)
        self.strength_label = QLabel()
        self.strength_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("Strength 100%  "))
        self.export = button("", "Save it with its axes and calibration, for Fiji.")
        self.copy_methods = button("Copy methods", "A paragraph for a paper, with citations.")
        self.more, menu = (
            button("More", "A figure, one best image, the noise profile."),
            QMenu(self),
        )
        self.more.setMenu(menu)
        self.save_figure, self.best_image, self.save_fit, self.save_curve = actions = [
            QAction(text, self)
            for text in (
                "Save a figure: raw, denoised, removed…",
                "Add one best image of this still series",
                "Save the noise profile…",
                "Export the curve…",
            )
        ]
        menu.addActions(actions)
        self.for_finished: list[QWidget] = [
            *(self.chooser, self.compare, self.add_noise, self.add_uncertainty),
            *(self.strength, self.export, self.copy_methods, self.more),
        ]
        views = row(self.flip, self.compare, self.add_noise, self.add_uncertainty)
        views.setSpacing(1)
        column(
            row(QLabel("Result"), self.chooser),
            views,
            self.curtain,
            row(self.strength_label, self.strength),
            row(self.export, self.copy_methods, self.more),
            page=self,
        )

    def show_results(self, names: Sequence[str], current: int, strength: float) -> None:
        with signals_blocked(self.chooser), signals_blocked(self.strength):
            if list(names) != [self.chooser.itemText(n) for n in range(self.chooser.count())]:
                self.chooser.clear()
                self.chooser.addItems(names)
            self.chooser.setCurrentIndex(current)
            self.strength.setValue(round(100 * strength))
        self.strength_label.setText(f"Strength {strength:.0%}")
