"""Choosing what to denoise: the layer, what its axes mean, and which channels."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.controls import AxesEditor, CheckList, narrow, plain_label
from napari_noise2vst.gui.layers.origins import Origins
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, Snapshot, full_resolution
from napari_noise2vst.gui.layers.stacks import LayerStack, stack_of
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.support.progress import Progress, finish


@dataclass(frozen=True)
class Choice:
    """Layers to denoise together; `axes` and `channels` are None unless the user set them."""

    layers: list[Image]
    snapshots: list[Snapshot]
    axes: str | None
    channels: tuple[int, ...] | None
    are_layers_channels: bool  # Then `layers` holds only the chosen channels.


def _describing(
    snapshots: list[Snapshot], axes: str | None
) -> Generator[Progress, None, LayerStack]:
    yield Progress("Reading the header", 0, 1)
    return stack_of(snapshots, axes)


class Picker(QWidget):
    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._worker, self._origins = Worker(self), Origins()
        self._watched: Image | None = None
        self._alike: list[Image] = []
        self._siblings: list[Image] = []  # `_alike`, unless they turn out to have channels inside.
        self._file_channels: list[int | None] = []
        self._axes: str | None = None

        self.image = ComboBox(choices=self._choices, tooltip="The image layer to denoise.")
        self.axes = AxesEditor()
        self.channels = CheckList("Untick the channels that should stay as they are.")
        self.calibration = plain_label("Taken from the layer, or else from the header of its file.")
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow("Image", narrow(self.image.native))
        self._form.addRow("Axes", self.axes)
        self._form.addRow("Channels", self.channels)
        self._form.addRow(self.calibration)

        self.image.changed.connect(self._pick)
        self.axes.edited.connect(self._set_axes)
        self.channels.itemChanged.connect(lambda _: self.changed.emit())
        viewer.layers.events.inserted.connect(self._layers_changed)
        viewer.layers.events.removed.connect(self._layers_changed)
        viewer.layers.selection.events.active.connect(self._follow_selection)
        self._layers_changed()
        self._follow_selection()
        self._reconsider()

    @property
    def layer(self) -> Image | None:
        return self.image.value if self.image.choices else None

    def _images(self) -> list[Image]:
        return [layer for layer in self._viewer.layers if isinstance(layer, Image)]

    def _choices(self, _: object = None) -> list[tuple[str, Image]]:
        return [(layer.name, layer) for layer in self._images()]

    def _layers_changed(self, event: Any = None) -> None:
        for layer in self._images():
            layer.events.name.connect(self._layers_changed)
            self._origins.notice(layer)
        with self.image.changed.blocked():
            self.image.reset_choices()
        self._pick()

    def _follow_selection(self, event: Any = None) -> None:
        active = self._viewer.layers.selection.active
        # A new result is selected as it appears; pressing Denoise again should not denoise it.
        if active in self._images() and METADATA_KEY not in active.metadata:
            self._layers_changed()
            self.image.value = active

    def _pick(self, *_: object) -> None:
        layer = self.layer
        alike = [] if layer is None else self._origins.siblings(layer, self._images())
        if layer is self._watched and alike == self._alike:
            return
        for name in ("data", "scale", "units", "axis_labels"):
            if self._watched is not None:
                getattr(self._watched.events, name).disconnect(self._reconsider)
            if layer is not None:
                getattr(layer.events, name).connect(self._reconsider)
        if not alike or alike != self._alike:
            self._axes = None
            self.channels.show_names([])
        self._watched, self._alike = layer, alike
        self._reconsider()

    def _set_axes(self, letters: str) -> None:
        self._axes = letters
        if not self._siblings:
            self.channels.show_names([])
        self._reconsider()

    def _description(self) -> Generator[Progress, None, LayerStack]:
        layers = self._siblings or [self.layer]
        return _describing([self._origins.snapshot(layer) for layer in layers], self._axes)

    def _reconsider(self, event: Any = None) -> None:
        self._siblings = self._alike
        if (layer := self.layer) is None:
            self._worker.cancel()
            self._show_problem("Open an image, or File > Open Sample > Noisy cells.")
        else:
            if self._axes and len(self._axes) != len(full_resolution(layer).shape):
                self._axes = None
            self._worker.start(self._description(), self._show, self._show_problem)
        self.changed.emit()

    def _show_problem(self, problem: object) -> None:
        self.calibration.setText(str(problem))
        self._form.setRowVisible(self.channels, False)
        if self._axes is None:
            self.axes.show_axes("", ())

    def _show(self, described: LayerStack) -> None:
        if self._siblings and described.has_own_channels:
            self._siblings = []
            self._worker.start(self._description(), self._show, self._show_problem)
            return
        stack, own = described.stack, slice(bool(self._siblings), None)
        self._file_channels = [header.channel for header in described.headers]
        self.axes.show_axes(stack.axes[own], stack.data.shape[own])
        self.channels.show_names([stack.channel_name(channel) for channel in stack.signal_channels])
        self._form.setRowVisible(self.channels, len(stack.signal_channels) > 1)
        steps = [
            f"{axis} {stack.metadata.calibration[axis]}"
            for axis in "XYZT"
            if axis in stack.metadata.calibration
        ]
        text = f"Steps: {', '.join(steps)}" if steps else "No pixel size is known."
        self.calibration.setText(f"{text}\n{described.headers[0].remark}".strip())
        self.changed.emit()

    def overrides(self) -> tuple[str | None, tuple[int, ...] | None]:
        """The axes and channels that the user set, as they apply to a whole file."""
        ticked = self.channels.ticked()
        if ticked == ():
            raise InputError("No channel is ticked. Tick those to denoise.")
        if not self._siblings:
            return self._axes, ticked
        in_file = [self._file_channels[index] for index in ticked or ()]
        if None in in_file:
            raise InputError("Which channels of a file these layers are is unknown. Tick them all.")
        return None, tuple(sorted(index for index in in_file if index is not None)) or None

    def choice(self) -> Choice:
        if (layer := self.layer) is None:
            raise InputError("There is no image layer. Open an image first.")
        if self._siblings and self._worker.is_busy:  # Pressed before the header could be read.
            self._worker.cancel()
            self._show(finish(self._description()))
        ticked = self.channels.ticked()
        if ticked == ():
            raise InputError("No channel is ticked. Tick those to denoise.")
        layers, axes = self._siblings or [layer], self._axes
        if self._siblings and ticked:
            layers = [layers[index] for index in ticked]
            # Alone, one of a layer's short axes would be taken for channels.
            axes = self.axes.letters
        snapshots = [self._origins.snapshot(one) for one in layers]
        return Choice(layers, snapshots, axes, ticked, bool(self._siblings))

    def detach(self) -> None:
        self._worker.cancel()
        self._viewer.layers.events.disconnect(self)
        self._viewer.layers.selection.events.disconnect(self)
        for layer in self._images():
            layer.events.disconnect(self)
