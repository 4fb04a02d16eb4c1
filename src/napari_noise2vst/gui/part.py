"""Trying on a part: a rectangle of the plane, and a range of frames or slices."""

import math

import numpy as np
from napari.layers import Image, Shapes
from napari.viewer import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QSpinBox, QWidget

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.controls import narrow, row
from napari_noise2vst.gui.picker import Choice

WHOLE, VISIBLE, DRAWN = "The whole plane", "What is visible", "A drawn rectangle"
_RANGES = {"T": "Frames", "Z": "Slices"}


class PartChooser(QWidget):
    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer, self._form = viewer, QFormLayout(self)
        self._shown: tuple[list[Image], str] = ([], "")
        self.region = narrow(QComboBox())
        self.region.addItems([WHOLE, VISIBLE, DRAWN])
        self.region.setToolTip("The result is that part of what a full run would give.")
        self.region.currentTextChanged.connect(self._offer_to_draw)
        self.region.currentTextChanged.connect(self.changed)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow("Region", self.region)
        self.ends = {axis: (QSpinBox(), QSpinBox()) for axis in _RANGES}
        for axis, boxes in self.ends.items():
            for box, word in zip(boxes, ("from", "to"), strict=True):
                box.setMaximum(0)
                box.valueChanged.connect(self.changed)
                box.setPrefix(f"{word} ")
                box.setToolTip("Counted from 0, as on napari's sliders.")
                box.lineEdit().setToolTip(box.toolTip())  # type: ignore[union-attr]
            self._form.addRow(_RANGES[axis], row(*boxes))

    @property
    def is_whole(self) -> bool:
        return self.region.currentText() == WHOLE and all(
            (first.value(), last.value()) == (0, last.maximum())
            for first, last in self.ends.values()
        )

    def _drawings(self) -> list[Shapes]:
        return [layer for layer in self._viewer.layers if isinstance(layer, Shapes)]

    def _offer_to_draw(self, region: str) -> None:
        if region == DRAWN and not self._drawings():
            self._viewer.add_shapes(
                name="part", face_color="transparent", edge_color="yellow"
            ).mode = "add_rectangle"

    def offer(self, choice: Choice) -> None:
        """Another image starts out whole."""
        stack = choice.described.stack
        if self._shown == (shown := (choice.layers, f"{stack.axes}{stack.data.shape}")):
            return
        self._shown = shown
        self.region.setCurrentText(WHOLE)
        for number, (axis, (first, last)) in enumerate(self.ends.items(), 1):
            self._form.setRowVisible(number, stack.size(axis) > 1)
            for box, value in ((first, 0), (last, stack.size(axis) - 1)):
                box.setMaximum(stack.size(axis) - 1)
                box.setValue(value)

    def _corners(self, layer: Image) -> np.ndarray:
        """In the layer's own pixels."""
        if self.region.currentText() == VISIBLE:
            factors = layer.downsample_factors[layer.data_level] if layer.multiscale else 1
            return np.asarray(layer.corner_pixels * factors)
        if not (drawn := [shapes for shapes in self._drawings() if shapes.data]):
            raise InputError(
                "No rectangle is drawn. Draw one in a Shapes layer, or choose another region."
            )
        shape = drawn[-1].data[max(drawn[-1].selected_data, default=-1)]
        world = [drawn[-1].data_to_world(point) for point in shape]
        return np.array(
            [layer.world_to_data(((0,) * layer.ndim + point)[-layer.ndim :]) for point in world]
        )

    def part(self, choice: Choice) -> dict[str, range]:
        """The ranges along the axes that are not whole."""
        stack = choice.described.stack
        part = {
            axis: range(first.value(), last.value() + 1)
            for axis, (first, last) in self.ends.items()
        }
        if self.region.currentText() != WHOLE:
            axes, corners = stack.axes[len(choice.layers) > 1 :], self._corners(choice.layers[0])
            for axis in "YX":
                along = corners[:, axes.index(axis)]
                part[axis] = range(
                    max(0, math.ceil(along.min() - 0.5)),
                    min(stack.size(axis), math.floor(along.max() + 0.5) + 1),
                )
        if not all(part.values()):
            raise InputError(
                "The part is empty. Choose a region on the image, and ranges that run upwards."
            )
        return {axis: core for axis, core in part.items() if len(core) < stack.size(axis)}
