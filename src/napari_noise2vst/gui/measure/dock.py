"""The Measure dock: its controls, and what they do."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from magicgui.widgets import ComboBox
from napari.layers import Layer
from napari.viewer import Viewer
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QGuiApplication
from qtpy.QtWidgets import QComboBox, QLabel, QSplitter

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui import dialogs, tasks
from napari_noise2vst.gui.base_dock import BaseDock
from napari_noise2vst.gui.controls import button, column, narrow, plain_label, row
from napari_noise2vst.gui.layers import regions as region_layers
from napari_noise2vst.gui.measure.pointing import Pointer
from napari_noise2vst.gui.measure.table_view import TableView
from napari_noise2vst.gui.measure.traces import COLOURS, TracePlot
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.photometry import table as tables

_AFTER_AN_EDIT = 250  # Milliseconds without a change, before all regions are measured again.
_NO_BASELINE = "Where the resting signal cannot be told from zero, there is no ΔF/F to draw."


@dataclass(frozen=True)
class _Measured:
    pointer: Pointer
    gauge: tasks.Gauge
    channel: int  # Of the picked layer, where each is one.


class MeasureDock(BaseDock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.regions = ComboBox(choices=self._choices, tooltip="A Labels, Shapes or Points layer.")
        self.draw = button("Draw", "Add a layer to draw regions in.")
        self.open_rois = button("ROIs…", "Open ImageJ's .roi or .zip as regions.")
        self.measure = button("Measure", "On the raw image, and on its result if there is one.")
        self.copy = button("Copy", "Copy the table, to paste into Excel or Prism.")
        self.save = button("Save CSV…", "Save the table.")
        self.table, self.plot, self.quantity = TableView(), TracePlot(), narrow(QComboBox())
        self.quantity.addItems(list(tables.QUANTITIES))
        self.quantity.setToolTip("What is plotted for the chosen rows. F is the median over time.")
        self.note = plain_label("What the errors mean.")
        self._traces = column(self.quantity, self.plot, stretched=self.plot)
        halves = QSplitter(Qt.Orientation.Vertical)
        for half in (self.table, self._traces):
            halves.addWidget(half)
        activity = self.activity
        self.hold(
            column(
                self.picker,
                row(QLabel("Regions"), narrow(self.regions.native), self.draw, self.open_rois),
                row(self.measure, activity.cancel_button, self.copy, self.save),
                *(activity.progress, activity.status, halves, self.note),
                margin=4,
                stretched=halves,
            )
        )
        self._measured: _Measured | None = None
        self._is_stale = False  # Something changed since the table was made.
        self._dragging, self._is_drag_pending, self._settled = Worker(self), False, QTimer(self)
        self._settled.setSingleShot(True)
        for signal, action in (
            (self.draw.clicked, self._draw),
            (self.open_rois.clicked, self._open_rois),
            (self.measure.clicked, self._measure),
            (self._settled.timeout, self._measure),
            (self.copy.clicked, self._copy),
            (self.save.clicked, self._save),
            (self.quantity.currentIndexChanged, self._plot),
            (self.table.selection.selectionChanged, self._plot),
            (self.table.clicked, self._show_region),
            (self.plot.cursor.sigDragged, self._move_slider),
        ):
            signal.connect(activity.reporting(action))
        self.picker.in_colour.setEnabled(False)
        self.picker.moved.connect(self._forget)
        self.regions.changed.connect(self._forget)
        for changed in (self.picker.described, self.picker.channels.itemChanged):
            changed.connect(self._image_changed)
        activity.failed.connect(self._drop_the_stale)
        for changed in (self.picker.changed, activity.changed):
            changed.connect(self._update)
        self.viewer.dims.events.point.connect(self._move_cursor)
        for event in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            event.connect(self._layers_changed)
        self._follow_names()
        self._forget()

    def detach(self) -> None:
        self._forget()
        super().detach()

    def _choices(self, _: object = None) -> list[tuple[str, Layer]]:
        return [
            (one.name, one) for one in self.viewer.layers if isinstance(one, region_layers.KINDS)
        ]

    def _follow_names(self, event: Any = None) -> None:
        self.regions.reset_choices()
        for _, layer in self._choices():
            layer.events.name.connect(self._follow_names)

    def _image_changed(self, *_: object) -> None:
        if self._measured is not None:
            self._edited([])

    def _drop_the_stale(self, *_: object) -> None:
        if self._is_stale:
            self.table.show_table(pd.DataFrame())
            self._plot()

    def _layers_changed(self, event: Any) -> None:
        self._follow_names()
        if event.value in self.regions.choices and self._measured is None:
            self.regions.value = event.value
        self._update()

    def _forget(self, *_: object) -> None:
        """The table is always that of the image and the regions that are named above it."""
        self._settled.stop()
        self._dragging.cancel()
        self.activity.cancel()
        if self._measured is not None:
            self._measured.pointer.detach()
        self._measured = None
        self.table.show_table(pd.DataFrame())
        self.activity.end("Choose or draw regions, then press Measure.")

    def _update(self) -> None:
        has_image, is_idle = self.picker.layer is not None, not self.activity.is_busy
        self.measure.setEnabled(is_idle and has_image and bool(self.regions.choices))
        for control in (self.draw, self.open_rois):
            control.setEnabled(has_image)
        for control in (self.copy, self.save):
            control.setEnabled(is_idle and self._measured is not None and not self._is_stale)
        self._traces.setVisible(self._measured is not None and bool(self._measured.pointer.along))
        self.note.setText(tables.COVERAGE)

    def _draw(self) -> None:
        self.regions.value = region_layers.add_empty(self.viewer, self.picker.choice().layers[0])

    def _open_rois(self) -> None:
        from napari_noise2vst.photometry.region_files import read_rois

        choice = self.picker.choice()
        if path := dialogs.rois_source(self):
            drawings, remarks = read_rois(path, stack := choice.described.stack)
            if not drawings:
                raise InputError(" ".join([f"{path.name} holds no area or point.", *remarks]))
            self.regions.value = region_layers.add_drawings(
                self.viewer, choice.layers[0], stack, drawings, path.stem
            )
            self.activity.end(" ".join([f"{len(drawings)} regions. Press Measure.", *remarks]))

    def _measure(self) -> None:
        choice, layer, workspace = self.picker.choice(), self.regions.value, self.workspace
        stack, result = choice.described.stack, workspace.shown(self.picker.layer)
        denoised, vst = result.for_measuring() if result else (None, None)
        vst = vst or (workspace.loaded[1] if workspace.loaded else None)
        regions = region_layers.regions_of(layer, choice.layers[0], stack)
        channel, watched = choice.layers.index(self.picker.layer), result.layers if result else []

        def take(found: tuple[pd.DataFrame, tasks.Gauge]) -> None:
            table, gauge = found
            chosen = self.table.chosen.head(len(COLOURS))
            if self._measured is not None:
                self._measured.pointer.detach()
            pointer = Pointer(
                self.viewer, layer, choice.layers[0], stack, self._choose, self._edited, watched
            )
            self._measured, self._is_stale = (
                _Measured(pointer, gauge, channel),
                self._settled.isActive(),
            )
            self.table.show_table(table)
            self._choose(chosen["label"].tolist() if len(chosen) else table["label"][:1].tolist())
            beside = f", with {result.name} beside it" if result and denoised is not None else ""
            count = table["label"].nunique()
            summary = f"{count:,} region{'s' * (count > 1)} on the raw image{beside}."
            self.activity.end(" ".join([summary, *table.attrs["remarks"]]))

        self._dragging.cancel()
        self._settled.stop()
        self.activity.start(
            tasks.measure(choice, regions, denoised, vst, workspace.fit_memory), take
        )

    def _edited(self, labels: list[int]) -> None:
        """Those `labels` are being dragged: their traces follow at once, and the table after."""
        self._settled.start(_AFTER_AN_EDIT)
        self._is_stale = True
        self._update()
        self._is_drag_pending = self._dragging.is_busy
        if not labels or self._dragging.is_busy or (measured := self._measured) is None:
            return

        def take(table: pd.DataFrame) -> None:
            self._plot(table)
            if self._is_drag_pending:
                self._edited(labels)

        pointer = measured.pointer
        regions = region_layers.regions_of(pointer.layer, pointer.image, pointer.stack, labels)
        self._dragging.start(measured.gauge(regions), take, lambda error: None)

    def _choose(self, labels: list[int]) -> None:
        if self._measured is not None and len(self.table.table):
            pointer, channel = self._measured.pointer, self._measured.channel
            self.table.choose(pointer.rows_of(self.table.table, labels, channel))

    def _show_region(self) -> None:
        if self._measured is not None and not self._is_stale and len(chosen := self.table.chosen):
            self._measured.pointer.point_at(chosen)

    def _plot(self, table: pd.DataFrame | None = None) -> None:
        if self._measured is None or not (along := self._measured.pointer.along):
            return
        table = self.table.table if table is None else table
        traces = tables.traces_of(table, self.table.chosen, along, len(COLOURS))
        if not self.plot.show_traces(traces, along, self.quantity.currentText()):
            self.note.setText(_NO_BASELINE)
        else:
            self.note.setText(tables.COVERAGE)
        self._move_cursor()

    def _move_cursor(self, event: Any = None) -> None:
        if self._measured is not None and self._measured.pointer.along:
            self.plot.cursor.setValue(self._measured.pointer.frame * self.plot.step)

    def _move_slider(self) -> None:
        if self._measured is not None:
            self._measured.pointer.frame = round(self.plot.cursor.value() / self.plot.step)

    def _copy(self) -> None:
        if clipboard := QGuiApplication.clipboard():
            clipboard.setText(tables.as_csv(self.table.table, separator="\t"))
            self.activity.end("The table is on the clipboard.")

    def _save(self) -> None:
        start = dialogs.suggestion(self.workspace.origins.snapshot(self.picker.choice().layers[0]))
        if path := dialogs.table_target(self, start):
            self.activity.start(tasks.save_table(self.table.table, path))
