"""The table of measurements, which may have a million rows."""

from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QItemSelection, QItemSelectionModel, QModelIndex, Qt
from qtpy.QtWidgets import QTableView

_TOP = QModelIndex()
_FIRST = ("label", "name", "mean", "mean_error", "net", "net_error")


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.table = pd.DataFrame()

    def show_table(self, table: pd.DataFrame) -> None:
        self.beginResetModel()
        self.table = table
        self.endResetModel()

    def rowCount(self, parent: Any = _TOP) -> int:
        return len(self.table)

    def columnCount(self, parent: Any = _TOP) -> int:
        return len(self.table.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.table.columns[section] if is_title else None

    def data(self, index: Any, role: int = 0) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.table.iat[index.row(), index.column()]
        if isinstance(value, np.bool_):
            return "yes" * bool(value)
        return "" if pd.isna(value) else f"{value:.5g}" if isinstance(value, float) else str(value)

    def sort_by(self, column: int, order: Qt.SortOrder) -> None:
        if 0 <= column < len(self.table.columns):
            rises, name = order == Qt.SortOrder.AscendingOrder, self.table.columns[column]
            self.show_table(self.table.sort_values(name, ascending=rises, kind="stable"))


class TableView(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self._model = _Model(self)
        self.setModel(self._model)
        self.setToolTip("Click a title to sort, and a row to see its region.")
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        across, down, selection = (
            self.horizontalHeader(),
            self.verticalHeader(),
            self.selectionModel(),
        )
        assert across is not None and down is not None and selection is not None
        self._across, self.selection = across, selection
        across.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        across.setResizeContentsPrecision(10)
        down.setDefaultSectionSize(self.fontMetrics().height() + 4)
        down.hide()
        across.setSortIndicatorShown(True)
        across.sortIndicatorChanged.connect(self._sort)
        self.setMinimumHeight(110)

    @property
    def table(self) -> pd.DataFrame:
        """In the order that is shown."""
        return self._model.table

    def _sort(self, column: int, order: Qt.SortOrder) -> None:
        chosen = self.chosen.index
        self._model.sort_by(column, order)
        self.choose(np.flatnonzero(self.table.index.isin(chosen)).tolist())

    def show_table(self, table: pd.DataFrame) -> None:
        self._model.show_table(table)
        self._model.sort_by(self._across.sortIndicatorSection(), self._across.sortIndicatorOrder())
        # In a narrow dock, what is looked at first comes first.
        varying = [name for name in ("channel", "t", "z") if name in table and table[name].any()]
        if "channel" in varying and "channel_name" in table:
            varying[0] = "channel_name"
        names = [name for name in (*_FIRST[:2], *varying, *_FIRST[2:]) if name in table]
        for place, name in enumerate(names):
            self._across.moveSection(self._across.visualIndex(list(table).index(name)), place)
        self.resizeColumnsToContents()

    @property
    def chosen(self) -> pd.DataFrame:
        spans = self.selection.selection()
        parts = (spans[n] for n in range(len(spans)))
        return self.table.iloc[[row for one in parts for row in range(one.top(), one.bottom() + 1)]]

    def choose(self, rows: list[int]) -> None:
        spans, index = QItemSelection(), self._model.index
        for row in rows:
            spans.select(index(row, 0), index(row, self._model.columnCount() - 1))
        self.selection.select(spans, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        if rows:
            first = index(rows[0], self._across.logicalIndex(0))
            self.scrollTo(first, QTableView.ScrollHint.PositionAtCenter)
