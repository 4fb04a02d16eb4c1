"""Running on a folder: a list of its files before, and of their verdicts after."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QDialog, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from napari_noise2vst.batch.outcomes import Summary
from napari_noise2vst.batch.request import Request
from napari_noise2vst.gui import dialogs, tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.controls import button, column, plain_label, row
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.layers.reading import add_pair
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.workspace import Workspace

if TYPE_CHECKING:
    from napari_noise2vst.batch.opening import Listed


class Review(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Noise2VST: a whole folder")
        self.heading, self.table = plain_label("What will be done, or was."), QTableWidget()
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.table.setCornerButtonEnabled(False)
        self.start = button("Denoise them", "With the settings that are named above.")
        self.save_page = button("Save as a web page…", "One file that needs no network.")
        self.dismiss = button("Close", "Close this list.")
        self.dismiss.clicked.connect(self.hide)
        buttons = row(self.start, self.save_page, self.dismiss)
        column(self.heading, self.table, buttons, page=self, margin=8, stretched=self.table)
        self.resize(900, 560)

    def show_rows(
        self, heading: str, titles: Sequence[str], rows: Sequence[Sequence[str | bytes]]
    ) -> None:
        table, is_before = self.table, "Verdict" not in titles
        self.heading.setText(heading)
        self.start.setVisible(is_before)
        self.save_page.setVisible(not is_before)
        table.clear()
        table.setColumnCount(len(titles))
        table.setRowCount(len(rows))
        table.setHorizontalHeaderLabels(titles)
        for number, cells in enumerate(rows):
            for place, cell in enumerate(cells):
                table.setItem(number, place, item := QTableWidgetItem())
                if isinstance(cell, str):
                    item.setText(cell)
                elif (picture := QPixmap()).loadFromData(cell):
                    item.setData(Qt.ItemDataRole.DecorationRole, picture)
        table.resizeColumnsToContents()
        if (across := table.horizontalHeader()) and (down := table.verticalHeader()):
            across.setStretchLastSection(True)
            down.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.show()


class Folders:
    def __init__(
        self, form: Form, workspace: Workspace, picker: Picker, activity: Activity
    ) -> None:
        self._form, self._workspace, self._picker, self._activity = (
            form,
            workspace,
            picker,
            activity,
        )
        self._folders, self._summary = (Path("INPUT"), Path("OUTPUT")), Summary([], [])
        self._listed = Request((), Path())
        self.review = review = Review(form)
        review.start.clicked.connect(activity.reporting(self._start))
        review.save_page.clicked.connect(activity.reporting(self._save_page))
        review.table.cellClicked.connect(activity.reporting(self._open_pair))

    def close(self) -> None:
        self.review.hide()

    def request(self) -> Request:
        (source, output), choices, loaded = (
            self._folders,
            self._form.choices,
            self._workspace.loaded,
        )
        return Request(
            (str(source),),
            output,
            choices.settings(),
            choices.export_options(),
            vst=loaded[0] if loaded else None,
            join=self._form.join.value,
            **self._picker.for_files(),
        )

    def choose(self) -> None:
        source = dialogs.folder(self._form, "The folder of images to denoise")
        if source and (output := dialogs.folder(self._form, "The folder for the results")):
            self._folders = source, output
            self._list()

    def _list(self) -> None:
        self._picker.catch_up()
        request, settings = self.request(), self._form.choices.summary

        def show(found: tuple[list["Listed"], str]) -> None:
            (rows, remark), self._listed, self._summary = found, request, Summary([], [])
            self._activity.end("Look over the list, then press Denoise them.")
            self.review.show_rows(
                f"From {request.inputs[0]} to {request.output}. Settings: {settings}. {remark}",
                ("File", "Axes", "Calibration", "Remarks"),
                [tuple(vars(one).values()) for one in rows],
            )

        self._activity.start(tasks.list_folder(request), show)

    def _start(self) -> None:
        if self._activity.is_busy:
            return
        if self.request() != self._listed:  # The settings were changed while the list was open.
            self._list()
            return
        self.review.hide()
        self._activity.start(tasks.run_folder(self._listed), self._show_outcomes)

    def _show_outcomes(self, summary: Summary) -> None:
        self._summary = summary
        self._activity.end(summary)
        self.review.show_rows(
            f"{summary} The results are in {self._listed.output}. Click a row to open its pair.",
            ("File", "Raw", "Denoised", "Verdict"),
            [(one.name, *(one.thumbnails or ("", "")), one.verdict) for one in summary.outcomes],
        )

    def _open_pair(self) -> None:
        for outcome in self._summary.outcomes[self.review.table.currentRow() :][:1]:
            if outcome.task is not None:
                from napari_noise2vst.batch.opening import open_task

                raw = open_task(outcome.task, self._listed)
                add_pair(self._workspace.viewer, raw, Path(outcome.name).stem, outcome.results)

    def _save_page(self) -> None:
        from napari_noise2vst.batch.page import save_page

        if path := dialogs.page_target(self.review, str(self._listed.output / "noise2vst-report")):
            save_page(self._summary, path)
            self._activity.end(f"Wrote {path}")
