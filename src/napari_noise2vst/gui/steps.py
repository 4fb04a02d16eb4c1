"""The calibration that an export will have, and fields to type what the file lacks."""

import re
from collections.abc import Mapping

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLineEdit, QVBoxLayout, QWidget

from napari_noise2vst.gui.controls import plain_label, row, toggle
from napari_noise2vst.image.calibration import Spacing, described, spacing

_FIELDS = {"X": ("Pixel size", "µm"), "Z": ("Z step", "µm"), "T": ("Interval", "s")}


def typed_step(text: str, unit: str) -> Spacing | None:
    """From "0.1", "0,1" or "100 nm"; None unless it is a length or a time as `unit` is."""
    found = re.fullmatch(r"\s*(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(\S*)\s*", text)
    step = spacing(found[1].replace(",", "."), found[2] or unit) if found else None
    return step if step and step.unit and step.is_time == (unit == "s") else None


class StepsEditor(QWidget):
    edited = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.label = plain_label(
            "Taken from what you type, else the layer, else the header of its file."
        )
        self.edit = toggle("Set…", "Type a pixel size, Z step or frame interval.")
        self.fields = {axis: QLineEdit() for axis in _FIELDS}
        self._typing = QWidget()
        self._typing.setLayout(row(*self.fields.values()))
        self._typing.hide()
        for axis, (name, unit) in _FIELDS.items():
            self.fields[axis].setPlaceholderText(f"{name}, {unit}")
            self.fields[axis].setToolTip(f"{name}, in {unit} unless you type another unit.")
            self.fields[axis].editingFinished.connect(self._typed)
        top, layout = row(self.label, self.edit), QVBoxLayout(self)
        top.setStretch(0, 1)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(top)
        layout.addWidget(self._typing)
        self.edit.toggled.connect(self._typing.setVisible)

    def _typed(self) -> None:
        steps: dict[str, Spacing] = {}
        for axis, (name, unit) in _FIELDS.items():
            if step := typed_step(text := self.fields[axis].text(), unit):
                steps |= dict.fromkeys("YX" if axis == "X" else axis, step)
            elif text.strip():
                self.label.setText(
                    f"{name}: {text!r} is not understood. Type it as 0.5 or 0.5 {unit}."
                )
                return
        self.edited.emit(steps)

    def show_steps(
        self, steps: Mapping[str, Spacing], typed: Mapping[str, Spacing], remark: str
    ) -> None:
        self.label.setText(f"{described(steps)}\n{remark}".strip())
        for axis, field in self.fields.items():
            if not field.hasFocus():
                field.setText(
                    f"{typed[axis].size:.10g} {typed[axis].unit}" if axis in typed else ""
                )
