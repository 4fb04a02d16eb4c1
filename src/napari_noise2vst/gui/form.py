"""The dock's controls and where they sit. What they do is in the dock."""

from collections.abc import Sequence
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import (
    QComboBox,
    QLayout,
    QLineEdit,
    QProgressBar,
    QScrollArea,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_noise2vst import settings
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.gui.controls import button, narrow, plain_label, row
from napari_noise2vst.gui.part import PartChooser
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.plots import NoisePlot, TransformPlot
from napari_noise2vst.gui.result_panel import ResultPanel
from napari_noise2vst.settings import ExportOptions, Settings
from napari_noise2vst.vst.transform import Transform


def _column(*parts: QWidget | QLayout) -> QWidget:
    page = QWidget()
    layout = QVBoxLayout(page)
    layout.setContentsMargins(0, 2, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, QWidget):
            layout.addWidget(part)
        else:
            layout.addLayout(part)
    return page


class Form(QWidget):
    def __init__(self, picker: Picker, part: PartChooser) -> None:
        super().__init__()
        self.denoise = button("Denoise", "Learn this image's noise and add a denoised layer.")
        self.cancel = button("Cancel", "Stop, and discard whatever is unfinished.")
        self.refit = button("Refit", "Drop the loaded fit and learn this image's own noise.")
        self.progress = QProgressBar()
        self.progress.setToolTip("How far the current step has come.")
        self.status = plain_label("What is happening, or what went wrong.")

        self.channel = narrow(QComboBox())
        self.channel.setToolTip("The channel that is plotted. It follows the one on screen.")
        self.transform_plot, self.noise_plot = TransformPlot(), NoisePlot()
        self.verdict = plain_label("Measured on this channel's raw and denoised pixels.")
        self.verdict.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.caption = plain_label("Dashed: where learning started.")
        self.caption.setText("The curve that evens out this image's noise.")
        check = QScrollArea()
        check.setWidget(_column(self.verdict, self.noise_plot))
        check.setWidgetResizable(True)
        check.setFrameShape(QScrollArea.Shape.NoFrame)
        self.tabs = QTabWidget()
        self.tabs.addTab(_column(self.caption, self.transform_plot), "Transform")
        self.tabs.addTab(check, "Check")
        self.tabs.setTabToolTip(0, "The curves, as they are learned.")
        self.tabs.setTabToolTip(1, "Can the result be trusted?")
        self.tabs.setCornerWidget(self.channel)
        self.channel.setMinimumWidth(130)

        self.part, self.panel = part, ResultPanel()

        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(4)
        layout.addWidget(picker)
        layout.addLayout(row(self.denoise, self.cancel, self.refit))
        layout.addWidget(self.progress)
        layout.addWidget(self.status)
        layout.addWidget(self.tabs, stretch=1)
        layout.addWidget(self.panel)
        self.sections = [
            self._section("Settings", self._settings()),
            self._section("Try on a part", part),
            self._section("Fit, export and folders", self._more()),
        ]
        for section in self.sections:
            layout.addWidget(section)
        for hidden in (self.refit, self.progress, self.panel):
            hidden.hide()
        self._followed: int | None = None
        self._plotted: tuple[object, object] = (None, None)

    def _section(self, title: str, content: QWidget) -> QCollapsible:
        section = QCollapsible(title)
        section.setDuration(0)
        section.addWidget(content)
        section.toggleButton().setToolTip(f"Show or hide: {title.lower()}.")
        for layout in (section.layout(), section.content().layout()):
            if layout is not None:
                layout.setContentsMargins(0, 0, 0, 0)
        return section

    def _settings(self) -> QWidget:
        self.denoiser = ComboBox(
            label="Denoiser",
            choices=list(settings.DENOISERS),
            tooltip="builtin is fastest and works offline. The published ffdnet and drunet are "
            "downloaded on first use.",
        )
        self.recipe = ComboBox(
            label="Recipe",
            choices=settings.RECIPES,
            tooltip="fast takes under a second. paper is the published recipe: it takes minutes "
            "and assumes independent noise.",
        )
        self.device = ComboBox(
            label="Device", choices=settings.DEVICES, tooltip="auto takes a GPU if there is one."
        )
        self.neighbours = CheckBox(
            text="Use neighbouring frames and slices",
            value=True,
            tooltip="The planes before and after help where they agree. Only with builtin.",
        )
        self.weights = FileEdit(
            label="Weights",
            mode=FileDialogMode.EXISTING_DIRECTORY,
            tooltip="A folder that holds the published networks, such as ffdnet_gray.pth.",
        )
        for part in (self.weights.line_edit, self.weights.choose_btn):
            part.tooltip = self.weights.tooltip
        self._choices = Container(widgets=[self.denoiser, self.recipe, self.device, self.weights])
        self._choices.margins = (0, 0, 0, 0)
        return _column(self.neighbours.native, self._choices.native)

    def _more(self) -> QWidget:
        self.save_fit = button(
            "Save fit…", "Save the transforms, to treat a whole experiment alike."
        )
        self.load_fit = button("Load fit…", "Use saved transforms instead of learning new ones.")
        self.save_curve = button("Export curve…", "Save the curves as a CSV table or a PNG figure.")
        self.keep_type = CheckBox(
            text="Export in the input's type",
            tooltip="Round and clip to the input's type instead of saving 32-bit floats.",
        )
        self.per_channel = CheckBox(
            text="Export one file per channel", tooltip="Their names end in _c0, _c1 and so on."
        )
        self.uncertainty = CheckBox(
            text="Also export the uncertainty", tooltip="As a file ending in _uncertainty."
        )
        self.join = CheckBox(
            text="Join numbered files in a folder",
            tooltip="Take single planes named like a_t001_z01.tif as the one stack that they are.",
        )
        self.run_folder = button(
            "Run on folder…", "Denoise every image in a folder with these settings."
        )
        self.command = QLineEdit()
        self.command.setReadOnly(True)
        self.command.setToolTip("The command that does the same outside napari.")
        return _column(
            row(self.save_fit, self.load_fit, self.save_curve),
            self.keep_type.native,
            self.per_channel.native,
            self.uncertainty.native,
            self.join.native,
            row(self.run_folder, self.command),
        )

    def settings(self) -> Settings:
        folder = self.weights.line_edit.value.strip()
        return Settings(
            self.denoiser.value,
            self.recipe.value,
            self.device.value,
            weights=Path(folder) if folder else None,
            neighbours=self.neighbours.value,
            strength=self.panel.strength.value() / 100,
        )

    def export_options(self) -> ExportOptions:
        return ExportOptions(
            "auto",
            "input" if self.keep_type.value else "float32",
            self.per_channel.value,
            self.uncertainty.value,
        )

    def show_channels(self, names: list[str], current: int | None) -> None:
        if names != [self.channel.itemText(index) for index in range(self.channel.count())]:
            self.channel.clear()
            self.channel.addItems(names)
            self._followed = None
        self.channel.setVisible(len(names) > 1)
        if current is not None and current != self._followed:
            self.channel.setCurrentIndex(current)
        self._followed = current

    def show_channel(
        self, transform: Transform | None, losses: Sequence[float], report: ChannelReport | None
    ) -> None:
        if (transform, report) == self._plotted:
            return
        self._plotted = transform, report
        self.transform_plot.show_fit(transform, losses)
        self.noise_plot.show_report(report)
        self.verdict.setText("\n".join(report.sentences()) if report else "")

    def show_device(self, name: str, reason: str | None) -> None:
        self.sections[0].setText(f"Settings (on {name})")
        if reason:
            self.status.setText(reason)
            self.status.show()

    def set_theme(self, name: str) -> None:
        self.transform_plot.set_theme(name)
        self.noise_plot.set_theme(name)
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
