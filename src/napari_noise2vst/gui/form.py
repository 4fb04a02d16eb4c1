"""The Denoise dock's controls and where they sit. What they do is in the dock."""

from magicgui.widgets import CheckBox
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QComboBox, QLabel, QLineEdit, QScrollArea, QTabWidget, QWidget
from superqt import QCollapsible

from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.choices import Choices
from napari_noise2vst.gui.controls import button, column, narrow, plain_label, row
from napari_noise2vst.gui.part import PartChooser
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.plots import VIEWS, Learned, NoisePlot, TransformPlot
from napari_noise2vst.gui.result_panel import ResultPanel
from napari_noise2vst.gui.trial_page import TrialPage

_LONGEST_TITLE = 280  # Pixels.


def _scrolling(page: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(page)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    return area


def _section(title: str, content: QWidget) -> QCollapsible:
    section = QCollapsible(title)
    section.setDuration(0)
    section.addWidget(content)
    section.toggleButton().setToolTip(f"Show or hide: {title.lower()}.")
    for layout in (section.layout(), section.content().layout()):
        if layout is not None:
            layout.setContentsMargins(0, 0, 0, 0)
    return section


class Form(QWidget):
    def __init__(self, picker: Picker, part: PartChooser, activity: Activity) -> None:
        super().__init__()
        self.denoise = button("Denoise", "Learn this image's noise and add a denoised layer.")
        self.refit = button("Learn afresh", "Drop the loaded profile and learn this image's noise.")
        self.cancel, self.status = activity.cancel_button, activity.status
        self.part, self.panel, self.choices, self.test = part, ResultPanel(), Choices(), TrialPage()
        self.sections = [
            _section("Settings", self.choices),
            _section("Try on a part", part),
            _section("A whole folder", self._folder()),
        ]
        self.tabs = self._tabs()
        top = row(self.denoise, self.cancel, self.refit)
        parts = (activity.progress, self.status, self.tabs, self.panel, *self.sections)
        column(picker, top, *parts, page=self, margin=4, stretched=self.tabs)
        self.refit.hide()
        self.device_name = ""
        self._followed: int | None = None
        self._plotted: tuple[Learned | None, ChannelReport | None] = (None, None)

    def _tabs(self) -> QTabWidget:
        self.channel = narrow(QComboBox())
        self.channel.setToolTip("The channel that is plotted. It follows the one on screen.")
        self.channel.setMinimumWidth(110)
        self.transform_plot, self.noise_plot = TransformPlot(), NoisePlot()
        self.view = narrow(QComboBox())
        self.view.addItems(list(VIEWS))
        self.view.setToolTip("What is plotted.")
        self.view.currentTextChanged.connect(self.transform_plot.show_view)
        self.verdict = plain_label("Measured on this channel's raw and denoised pixels.")
        self.verdict.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.trust = QLabel('<a href="trust" style="color: #3d9be9">What to trust</a>')
        self.trust.setToolTip("What can be measured on a denoised image, and what cannot.")
        tabs = QTabWidget()
        for page, name, tooltip in (
            (column(self.transform_plot, self.view), "Transform", "The curve, as it is learned."),
            (
                _scrolling(column(self.verdict, self.trust, self.noise_plot)),
                "Check",
                "Can the result be trusted?",
            ),
            (_scrolling(self.test), "Test", "How faint a thing can be trusted in this image?"),
        ):
            tabs.setTabToolTip(tabs.addTab(page, name), tooltip)
        tabs.setCornerWidget(self.channel)
        return tabs

    def _folder(self) -> QWidget:
        self.join = CheckBox(
            text="Join numbered files",
            tooltip="Take files named like a_t001_z01.tif as the one stack that they are.",
        )
        self.run_folder = button(
            "Run on folder…", "List a folder's images, then denoise them with these settings."
        )
        self.command = QLineEdit()
        self.command.setReadOnly(True)
        self.command.setToolTip("The command that does the same outside napari.")
        return column(row(self.run_folder, self.join.native), self.command)

    @property
    def chosen_part(self) -> PartChooser | None:
        """Only while it can be seen."""
        return self.part if self.sections[1].isExpanded() and not self.part.is_whole else None

    def show_channels(self, names: list[str], current: int | None) -> None:
        if names != [self.channel.itemText(index) for index in range(self.channel.count())]:
            self.channel.clear()
            self.channel.addItems(names)
            self._followed = None
        self.channel.setVisible(len(names) > 1)
        if current is not None and current != self._followed:
            self.channel.setCurrentIndex(current)
        self._followed = current

    def show_channel(self, learned: Learned | None, report: ChannelReport | None) -> None:
        if (learned, report) != self._plotted:
            self._plotted = learned, report
            self.transform_plot.show_learned(learned)
            self.noise_plot.show_report(report)
            self.verdict.setText("\n".join(report.sentences()) if report else "")

    def show_summary(self) -> None:
        device = f", on {self.device_name}" * bool(self.device_name)
        title = f"Settings: {self.choices.summary}{device}"
        short = self.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, _LONGEST_TITLE)
        self.sections[0].setText(short.replace("&", "&&"))

    def show_device(self, name: str, reason: str | None) -> None:
        self.device_name = name
        self.show_summary()
        if reason:
            self.status.setText(reason)
            self.status.show()

    def set_theme(self, name: str) -> None:
        pressed = get_theme(name).current.as_hex(format="long")
        self.setStyleSheet(f"QPushButton:checked {{ background-color: {pressed}; }}")
        for section in self.sections:
            # superqt draws its arrows in the palette's colour, which napari's themes do not set.
            section.toggleButton().setStyleSheet("text-align: left; background: transparent;")
            section.setExpandedIcon(_arrow("▼", name))
            section.setCollapsedIcon(_arrow("▶", name))


def _arrow(symbol: str, theme: str) -> QIcon:
    picture = QPixmap(32, 32)
    picture.fill(Qt.GlobalColor.transparent)
    painter = QPainter(picture)
    painter.setPen(QColor(get_theme(theme).text.as_hex(format="long")))
    font = painter.font()
    font.setPixelSize(22)
    painter.setFont(font)
    painter.drawText(picture.rect(), Qt.AlignmentFlag.AlignCenter, symbol)
    painter.end()
    return QIcon(picture)
