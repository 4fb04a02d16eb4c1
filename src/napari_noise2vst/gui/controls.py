"""Small controls that show users' text as text."""

from collections.abc import Sequence

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListView,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt.utils import signals_blocked

from napari_noise2vst.image.axes import MEANINGS


def plain_label(tooltip: str) -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    label.setToolTip(tooltip)
    label.setMinimumWidth(1)  # A long path must not widen the dock.
    return label


def button(text: str, tooltip: str) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tooltip)
    return made


def toggle(text: str, tooltip: str) -> QPushButton:
    made = button(text, tooltip)
    made.setCheckable(True)
    return made


def narrow(box: QComboBox) -> QComboBox:
    """Keep a long name from widening the dock."""
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(5)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def row(*widgets: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def column(
    *parts: QWidget | QLayout,
    page: QWidget | None = None,
    margin: int = 0,
    stretched: QWidget | None = None,
) -> QWidget:
    """`parts` from top to bottom, on a new `page` if none is given."""
    layout = QVBoxLayout(page := QWidget() if page is None else page)
    layout.setContentsMargins(margin, margin or 2, margin, margin)
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, QWidget):
            layout.addWidget(part, stretch=int(part is stretched))
        else:
            layout.addLayout(part)
    return page


class AxesEditor(QWidget):
    """One menu per dimension. Taking another dimension's meaning swaps the two."""

    edited = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.letters = ""
        self.menus: list[QComboBox] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)

    def show_axes(self, letters: str, shape: Sequence[int]) -> None:
        self.letters = letters
        while len(self.menus) > len(letters):
            self.menus.pop().deleteLater()
        while len(self.menus) < len(letters):
            menu = narrow(QComboBox())
            menu.setToolTip(
                "What this dimension is. Each channel's noise is learned apart; time points and "
                "slices help each other."
            )
            menu.currentIndexChanged.connect(self._chosen)
            self._grid.addWidget(menu, *divmod(len(self.menus), 3))
            self.menus.append(menu)
        for menu, letter, size in zip(self.menus, letters, shape, strict=True):
            with signals_blocked(menu):
                menu.clear()
                for option, meaning in ({other: other for other in letters} | MEANINGS).items():
                    menu.addItem(f"{meaning} ({size})", option)
                menu.setCurrentIndex(menu.findData(letter))

    def _chosen(self) -> None:
        for menu, old in zip(self.menus, self.letters, strict=True):
            if (new := menu.currentData()) != old:
                self.letters = self.letters.translate(str.maketrans(old + new, new + old))
                break
        for menu, letter in zip(self.menus, self.letters, strict=True):
            with signals_blocked(menu):
                menu.setCurrentIndex(menu.findData(letter))
        self.edited.emit(self.letters)


class CheckList(QListWidget):
    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self.setToolTip(tooltip)
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setFixedHeight(2 * self.fontMetrics().height() + 6)
        self._items: list[QListWidgetItem] = []

    def show_names(self, names: Sequence[str]) -> None:
        """All ticked, unless these are the names already shown."""
        names = [" ".join(name.split()) for name in names]
        if names != [item.text() for item in self._items]:
            with signals_blocked(self):
                self._items = [QListWidgetItem(name) for name in names]
                self.clear()
                for item in self._items:
                    item.setCheckState(Qt.CheckState.Checked)
                    self.addItem(item)

    def tick(self, states: Sequence[bool]) -> None:
        if len(states) == len(self._items):
            for item, is_on in zip(self._items, states, strict=True):
                item.setCheckState(Qt.CheckState.Checked if is_on else Qt.CheckState.Unchecked)

    def ticked(self) -> tuple[int, ...] | None:
        """The ticked rows, or None if all are."""
        states = [item.checkState() == Qt.CheckState.Checked for item in self._items]
        return None if all(states) else tuple(n for n, is_on in enumerate(states) if is_on)
