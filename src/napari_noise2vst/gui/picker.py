"""Choosing what to denoise: the layer, what its axes mean, and which channels."""

import re
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.controls import AxesEditor, CheckList, narrow, plain_label
from napari_noise2vst.gui.describing import Header, describe
from napari_noise2vst.gui.snapshot import (
    METADATA_KEY,
    SPLIT_SUFFIX,
    Snapshot,
    file_behind,
    full_resolution,
)
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.progress import Progress
from napari_noise2vst.stacks.stack import Stack

_COPY_SUFFIX = re.compile(r" \[\d+\]$")


@dataclass(frozen=True)
class Choice:
    """Layers to denoise together; `axes` and `channels` are None unless the user set them."""

    layers: list[Image]
    snapshots: list[Snapshot]
    axes: str | None
    channels: tuple[int, ...] | None
    are_layers_channels: bool  # Then `layers` holds only the chosen channels.


def _owner(layer: Image) -> object:
    data = full_resolution(layer)
    return data.base if isinstance(data, np.ndarray) and data.base is not None else data


def _are_channels(one: Image, other: Image) -> bool:
    """Whether two layers of one shape came from the same acquisition."""
    if file_behind(one) or file_behind(other):
        return file_behind(one) == file_behind(other) and not _COPY_SUFFIX.search(
            one.name + other.name
        )
    if SPLIT_SUFFIX.search(one.name) and SPLIT_SUFFIX.search(other.name):
        return SPLIT_SUFFIX.sub("", one.name) == SPLIT_SUFFIX.sub("", other.name)
    is_sample = one.source.sample is not None and one.source == other.source
    return is_sample or (
        "additive" in (one.blending, other.blending) and _owner(one) is _owner(other)
    )


def _describing(
    snapshots: list[Snapshot], axes: str | None
) -> Generator[Progress, None, tuple[Stack, Header]]:
    yield Progress("Reading the header", 0, 1)
    return describe(snapshots, axes)


class Picker(QWidget):
    changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._worker = Worker(self)
        self._watched: Image | None = None
        self._siblings: list[Image] = []
        self._listed: list[Image] | None = None
        self._axes: str | None = None
        # Split Stack drops a layer's file; its pixels are compared before its header is believed.
        self._files_by_name: dict[str, Path] = {}

        self.image = ComboBox(choices=self._image_layers, tooltip="The image layer to denoise.")
        self.axes = AxesEditor()
        self.channels = CheckList("Untick the channels that should stay as they are.")
        self.calibration = plain_label("Taken from the layer, or else from the header of its file.")
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow("Image", narrow(self.image.native))
        self._form.addRow("Axes", self.axes)
        self._form.addRow("Channels", self.channels)
        self._form.addRow(self.calibration)
        self._form.setRowVisible(self.channels, False)

        self.image.changed.connect(self._pick)
        self.axes.edited.connect(self._set_axes)
        self.channels.itemChanged.connect(lambda _: self.changed.emit())
        viewer.layers.events.inserted.connect(self._layers_changed)
        viewer.layers.events.removed.connect(self._layers_changed)
        viewer.layers.selection.events.active.connect(self._follow_selection)
        self._layers_changed()
        self._follow_selection()

    @property
    def layer(self) -> Image | None:
        return self.image.value if self.image.choices else None

    def _image_layers(self, _: object = None) -> list[tuple[str, Image]]:
        return [(layer.name, layer) for layer in self._viewer.layers if isinstance(layer, Image)]

    def _layers_changed(self, event: Any = None) -> None:
        for _, layer in self._image_layers():
            layer.events.name.connect(self._layers_changed)
            if file := file_behind(layer):
                self._files_by_name[layer.name] = file
        self.image.reset_choices()
        if self.layer is not self._watched or self._siblings != self._find_siblings():
            self._pick()

    def _follow_selection(self, event: Any = None) -> None:
        active = self._viewer.layers.selection.active
        # A new result is selected as it appears; pressing Denoise again should not denoise it.
        if isinstance(active, Image) and METADATA_KEY not in active.metadata:
            self.image.reset_choices()
            if active in self.image.choices:
                self.image.value = active

    def _find_siblings(self) -> list[Image]:
        if (layer := self.layer) is None or layer.rgb or METADATA_KEY in layer.metadata:
            return []
        alike = [
            other
            for _, other in self._image_layers()
            if other is layer
            or (
                METADATA_KEY not in other.metadata
                and full_resolution(other).shape == full_resolution(layer).shape
                and _are_channels(layer, other)
            )
        ]
        return alike if len(alike) > 1 else []

    def _pick(self, *_: object) -> None:
        if (layer := self.layer) is not self._watched:
            for name in ("data", "scale", "units", "axis_labels"):
                if self._watched is not None:
                    getattr(self._watched.events, name).disconnect(self._reconsider)
                if layer is not None:
                    getattr(layer.events, name).connect(self._reconsider)
        self._watched, self._siblings = layer, self._find_siblings()
        if not self._siblings or self._siblings != self._listed:
            self._listed, self._axes = None, None
            self.channels.show_names([])
        self._reconsider()
        self.changed.emit()

    def _set_axes(self, letters: str) -> None:
        self._axes = letters
        if not self._siblings:
            self.channels.show_names([])
        self._reconsider()
        self.changed.emit()

    def _snapshot(self, layer: Image) -> Snapshot:
        was_split = SPLIT_SUFFIX.search(layer.name)
        return Snapshot.of(
            layer, self._files_by_name.get(SPLIT_SUFFIX.sub("", layer.name)) if was_split else None
        )

    def _reconsider(self, event: Any = None) -> None:
        if (layer := self.layer) is None:
            self._worker.cancel()
            self._show_problem("Open an image, or File > Open Sample > Noise2VST.")
            return
        if self._axes and len(self._axes) != len(full_resolution(layer).shape):
            self._axes = None
        snapshots = [self._snapshot(one) for one in self._siblings or [layer]]
        self._worker.start(_describing(snapshots, self._axes), self._show, self._show_problem)

    def _show_problem(self, problem: object) -> None:
        self.calibration.setText(str(problem))
        self._form.setRowVisible(self.channels, False)
        if self._axes is None:
            self.axes.show_axes("", ())

    def _show(self, described: tuple[Stack, Header]) -> None:
        stack, header = described
        own = slice(bool(self._siblings), None)
        self.axes.show_axes(stack.axes[own], stack.data.shape[own])
        names = [stack.channel_name(channel) for channel in stack.signal_channels]
        self.channels.show_names(names)
        self._listed = self._siblings
        self._form.setRowVisible(self.channels, len(names) > 1)
        steps = ", ".join(
            f"{axis} {stack.calibration[axis]}" for axis in "XYZT" if axis in stack.calibration
        )
        text = f"Steps: {steps}" if steps else "No pixel size is known."
        if header.series > 1:
            text += (
                f" This is one of the file's {header.series} series; Run on folder does them all."
            )
        self.calibration.setText(text)

    def overrides(self) -> tuple[str | None, tuple[int, ...] | None]:
        """The axes and channels that the user set, as they apply to a whole file."""
        return None if self._siblings else self._axes, self.channels.ticked()

    def choice(self) -> Choice:
        if (layer := self.layer) is None:
            raise InputError("There is no image layer. Open an image first.")
        ticked = self.channels.ticked()
        if ticked == ():
            raise InputError("No channel is ticked. Tick those to denoise.")
        layers = self._siblings or [layer]
        if self._siblings and ticked:
            layers = [layers[index] for index in ticked]
        axes = self._axes
        if self._siblings and len(layers) == 1:
            axes = self.axes.letters  # Alone, one of its short axes would be taken for channels.
        return Choice(
            layers, [self._snapshot(one) for one in layers], axes, ticked, bool(self._siblings)
        )

    def detach(self) -> None:
        self._worker.cancel()
        self._viewer.layers.events.disconnect(self)
        self._viewer.layers.selection.events.disconnect(self)
        for _, layer in self._image_layers():
            layer.events.disconnect(self)
