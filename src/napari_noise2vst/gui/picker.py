"""Choosing what to denoise: the layer, what its axes mean, and which channels."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from magicgui.widgets import ComboBox
from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.controls import AxesEditor, CheckList, narrow
from napari_noise2vst.gui.layers.headers import header_of
from napari_noise2vst.gui.layers.origins import Origins
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, Snapshot, full_resolution
from napari_noise2vst.gui.layers.stacks import LayerStack, Told, fellow_channels, stack_of
from napari_noise2vst.gui.steps import StepsEditor
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.support.progress import Progress, finish

_WATCHED = ("data", "scale", "units", "axis_labels")


@dataclass(frozen=True)
class Choice:
    """One layer, or several that are the channels of one image."""

    layers: list[Image]
    described: LayerStack
    channels: tuple[int, ...] | None = None  # Those that are ticked, unless all are.


def _describing(
    candidates: dict[Image, bool], snapshots: list[Snapshot], picked: int, told: Told
) -> Generator[Progress, None, Choice]:
    yield Progress("Reading the header", 0, 1)
    headers = [header_of(snapshot) for snapshot in snapshots]
    chosen = fellow_channels(headers, list(candidates.values()), picked)
    described = stack_of([snapshots[n] for n in chosen], told, [headers[n] for n in chosen])
    return Choice([list(candidates)[n] for n in chosen], described)


class Picker(QWidget):
    changed = Signal()
    described = Signal(object)  # The choice, whenever it was worked out anew.
    moved = Signal()  # To another image.

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer, self._worker, self.origins = viewer, Worker(self), Origins()
        self._watched: Image | None = None
        self._candidates: dict[Image, bool] = {}
        self._told: WeakKeyDictionary[Image, Told] = WeakKeyDictionary()
        self._choice: Choice | None = None

        self.image = ComboBox(choices=self._choices, tooltip="The image layer to denoise.")
        self.axes, self.steps = AxesEditor(), StepsEditor()
        self.channels = CheckList("Untick the channels that should stay as they are.")
        self.calibration = self.steps.label
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(3)
        self._form.addRow("Image", narrow(self.image.native))
        self._form.addRow("Axes", self.axes)
        self._form.addRow("Channels", self.channels)
        self._form.addRow(self.steps)

        self.image.changed.connect(self._pick)
        self.axes.edited.connect(lambda axes: self._tell(axes=axes))
        self.steps.edited.connect(lambda steps: self._tell(steps=steps))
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

    @property
    def told(self) -> Told:
        return self._told.get(self.layer, Told()) if self.layer else Told()

    def _images(self) -> list[Image]:
        return [layer for layer in self._viewer.layers if isinstance(layer, Image)]

    def _choices(self, _: object = None) -> list[tuple[str, Image]]:
        return [(layer.name, layer) for layer in self._images()]

    def _layers_changed(self, event: Any = None) -> None:
        for layer in self._images():
            layer.events.name.connect(self._layers_changed)
        self.origins.notice(self._images())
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
        candidates = {} if layer is None else self.origins.candidates(layer, self._images())
        if layer is self._watched and candidates == self._candidates:
            return
        for name in _WATCHED:
            if self._watched is not None:
                getattr(self._watched.events, name).disconnect(self._reconsider)
            if layer is not None:
                getattr(layer.events, name).connect(self._reconsider)
        if candidates != self._candidates:
            self.channels.show_names([])
        if layer not in self._candidates:
            self.moved.emit()
        self._watched, self._candidates = layer, candidates
        self._reconsider()

    def _tell(self, **said: Any) -> None:
        layers = self._choice.layers if self._choice else [self.layer]
        if "axes" in said and len(layers) == 1:
            self.channels.show_names([])
        self._told.update(dict.fromkeys(filter(None, layers), replace(self.told, **said)))
        self._reconsider()

    def _work(self) -> Generator[Progress, None, Choice]:
        snapshots = [self.origins.snapshot(layer) for layer in self._candidates]
        return _describing(
            self._candidates, snapshots, list(self._candidates).index(self.layer), self.told
        )

    def _reconsider(self, event: Any = None) -> None:
        if (layer := self.layer) is None:
            self._worker.cancel()
            self._show_problem("Open an image, or File > Open Patches > Noisy cells.")
        else:
            if len(self.told.axes or "") not in (0, len(full_resolution(layer).shape)):
                self._told[layer] = replace(self.told, axes=None)
            self._worker.start(self._work(), self._show, self._show_problem)
        self.changed.emit()

    def _show_problem(self, problem: object) -> None:
        self._choice = None
        self.calibration.setText(str(problem))
        self._form.setRowVisible(self.channels, False)
        if self.told.axes is None:
            self.axes.show_axes("", ())

    def _show(self, choice: Choice) -> None:
        if shape := choice.described.headers[0].true_shape:
            # Left in one row, its channels would pass for frames and help each other.
            choice.layers[0].data = choice.layers[0].data.reshape(shape)
            self._worker.cancel()
            choice = finish(self._work())
        self._choice = choice
        stack, own = choice.described.stack, slice(len(choice.layers) > 1, None)
        self.axes.show_axes(stack.axes[own], stack.data.shape[own])
        self.channels.show_names([stack.channel_name(channel) for channel in stack.signal_channels])
        self._form.setRowVisible(self.channels, len(stack.signal_channels) > 1)
        self.steps.show_steps(stack.metadata.calibration, self.told.steps, choice.described.remark)
        self.described.emit(choice)
        self.changed.emit()

    def catch_up(self) -> None:
        """For a button that is pressed before the header could be read, or after a problem."""
        if self.layer is not None and (self._worker.is_busy or self._choice is None):
            self._worker.cancel()
            self._show(finish(self._work()))

    def _ticked(self) -> tuple[int, ...] | None:
        if (ticked := self.channels.ticked()) == ():
            raise InputError("No channel is ticked. Tick those to denoise.")
        return ticked

    def for_files(self) -> tuple[str | None, tuple[int, ...] | None]:
        """The axes and channels that the user set, as they apply to a whole file."""
        ticked, choice = self._ticked(), self._choice
        if choice is None or len(choice.layers) == 1:
            return self.told.axes, ticked
        in_file = [choice.described.headers[index].channel for index in ticked or ()]
        if None in in_file:
            raise InputError("Which channels of a file these layers are is unknown. Tick them all.")
        return None, tuple(sorted(index for index in in_file if index is not None)) or None

    def choice(self) -> Choice:
        self.catch_up()
        if self._choice is None:
            raise InputError("There is no image layer. Open an image first.")
        return replace(self._choice, channels=self._ticked())

    def detach(self) -> None:
        self._worker.cancel()
        self._viewer.layers.events.disconnect(self)
        self._viewer.layers.selection.events.disconnect(self)
        for layer in self._images():
            layer.events.disconnect(self)
