"""Choosing what to denoise: the layer, what its axes mean, and which channels."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Image
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.controls import AxesEditor, CheckList, button, narrow, row
from napari_noise2vst.gui.layers.colouring import MOST_LAYERS
from napari_noise2vst.gui.layers.headers import header_of
from napari_noise2vst.gui.layers.reading import add_file
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, Snapshot
from napari_noise2vst.gui.layers.stacks import LayerStack, Told, fellow_channels, stack_of
from napari_noise2vst.gui.steps import StepsEditor
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.gui.workspace import Workspace
from napari_noise2vst.support.progress import Progress, finish

_WATCHED = ("data", "scale", "units", "axis_labels")


@dataclass(frozen=True)
class Choice:
    """One layer, or several that are the channels of one image."""

    layers: list[Image]
    described: LayerStack
    told: Told
    channels: tuple[int, ...] | None = None  # Those that are ticked, unless all are.

    @property
    def overrides_header(self) -> bool:
        return self.described.overrides_header and len(self.layers) == 1

    @property
    def axes_before_colour(self) -> str | None:
        """Those of the layer that the dock split into these, unless they were named anew."""
        whole, own = self.told.whole, self.described.stack.axes
        return whole if whole and own == "C" + whole.replace("C", "") else None


def _describing(
    candidates: dict[Image, bool], snapshots: list[Snapshot], picked: int, told: Told
) -> Generator[Progress, None, Choice]:
    yield Progress("Reading the header", 0, 1)
    headers = [header_of(snapshot) for snapshot in snapshots]
    chosen = fellow_channels(headers, list(candidates.values()), picked)
    described = stack_of([snapshots[n] for n in chosen], told, [headers[n] for n in chosen])
    return Choice([list(candidates)[n] for n in chosen], described, told)


class Picker(QWidget):
    changed = Signal()
    described = Signal(object)  # The choice, whenever it was worked out anew.
    moved = Signal()  # To another image.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._worker, self.origins = workspace, Worker(self), workspace.origins
        self._viewer = viewer = workspace.viewer
        self._watched: Image | None = None
        self._candidates: dict[Image, bool] = {}
        self._choice: Choice | None = None

        self.image = ComboBox(choices=self._choices, tooltip="The raw image.")
        self.axes, self.steps = AxesEditor(), StepsEditor()
        self.channels = CheckList("Untick the channels that should stay as they are.")
        self.calibration = self.steps.label
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setVerticalSpacing(3)
        self._form.addRow("Image", narrow(self.image.native))
        self._form.addRow("Axes", self.axes)
        self.in_colour = button("Colour", "Show each channel as a layer, in its own colour.")
        self._channel_row = row(self.channels, self.in_colour)
        self._form.addRow("Channels", self._channel_row)
        self._form.addRow(self.steps)

        self.image.changed.connect(self._pick)
        self.axes.edited.connect(lambda axes: self._tell(axes=axes, only_if_unnamed=False))
        self.steps.edited.connect(lambda steps: self._tell(steps=steps))
        self.channels.itemChanged.connect(lambda _: self.changed.emit())
        workspace.told_changed.connect(self._reconsider)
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
        usual = self._workspace.told_of_all
        return usual if self.layer is None else self._workspace.told.get(self.layer, usual)

    @property
    def known_choice(self) -> Choice | None:
        return self._choice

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
        self._workspace.told.update(dict.fromkeys(filter(None, layers), replace(self.told, **said)))
        self._workspace.told_changed.emit()

    def tell_of_all(self, told: Told) -> None:
        """Of the picked image, and of all of which nothing was said."""
        self._workspace.told_of_all = told
        for layer in self._candidates:
            self._workspace.told.pop(layer, None)
        self._workspace.told_changed.emit()

    def tick(self, states: list[bool]) -> None:
        self.catch_up()
        self.channels.tick(states)

    def _work(self) -> Generator[Progress, None, Choice]:
        snapshots = [self.origins.snapshot(layer) for layer in self._candidates]
        return _describing(
            self._candidates, snapshots, list(self._candidates).index(self.layer), self.told
        )

    def _reconsider(self, event: Any = None) -> None:
        if self.layer is None:
            self._worker.cancel()
            self._show_problem("Open an image, or File > Open Sample > Noisy cells.")
        else:
            self._worker.start(self._work(), self._show, self._show_problem)
        self.changed.emit()

    def _show_problem(self, problem: object) -> None:
        self._choice = None
        self.calibration.setText(str(problem))
        self._form.setRowVisible(self._channel_row, False)
        if self.told.axes is None:
            self.axes.show_axes("", ())

    def _show(self, choice: Choice) -> None:
        self._choice = choice
        stack, own = choice.described.stack, slice(len(choice.layers) > 1, None)
        self.axes.show_axes(stack.axes[own], stack.data.shape[own])
        self.channels.show_names([stack.channel_name(channel) for channel in stack.signal_channels])
        self._form.setRowVisible(self._channel_row, len(stack.signal_channels) > 1)
        is_one_layer = len(choice.layers) == 1 and stack.size("S") == 1
        self.in_colour.setVisible(is_one_layer and 1 < stack.size("C") <= MOST_LAYERS)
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

    def for_files(self) -> dict[str, Any]:
        """What the user set, as a batch's request has it."""
        ticked, choice, told = self._ticked(), self._choice, self.told
        is_forced = not told.only_if_unnamed and (choice is None or choice.overrides_header)
        axes: dict[str, Any] = {"axes" if is_forced else "default_axes": told.axes}
        if choice is None or len(choice.layers) == 1:
            return axes | {"channels": ticked, "steps": told.steps}
        in_file = [choice.described.headers[index].channel for index in ticked or ()]
        if None in in_file:
            raise InputError("Which channels of a file these layers are is unknown. Tick them all.")
        channels = tuple(sorted(index for index in in_file if index is not None)) or None
        # Where a file has its channels is unknown, and first is the most usual.
        whole = told.axes and "C" * ("C" not in told.axes) + told.axes
        return {
            "default_axes": choice.axes_before_colour or whole,
            "channels": channels,
            "steps": told.steps,
        }

    def choice(self) -> Choice:
        self.catch_up()
        if self._choice is None:
            raise InputError("There is no image layer. Open an image first.")
        if (header := self._choice.described.headers[0]).is_misread:
            misread = self._choice.layers[0]
            first, *_ = add_file(self._viewer, header.files[0], f"{misread.name} whole")
            misread.visible, self._viewer.layers.selection.active = False, first
            self.catch_up()
        return replace(self._choice, channels=self._ticked())

    def detach(self) -> None:
        self._worker.cancel()
        with suppress(TypeError, RuntimeError):  # It was detached already.
            self._workspace.told_changed.disconnect(self._reconsider)
        self._viewer.layers.events.disconnect(self)
        self._viewer.layers.selection.events.disconnect(self)
        for layer in self._images():
            layer.events.disconnect(self)
