"""The one set of settings that Denoise, Export and a folder run use. It lasts across restarts."""

import json
from contextlib import suppress
from pathlib import Path

import platformdirs
from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, SpinBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_noise2vst import settings
from napari_noise2vst.gui.controls import button, column, narrow, row
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.table import DEFAULT, NETWORKS
from napari_noise2vst.settings import ExportOptions, Settings
from napari_noise2vst.support.atomic import replacing


def stored_in() -> Path:
    return platformdirs.user_config_path("napari-noise2vst", appauthor=False) / "dock.json"


def unusual(chosen: Settings) -> list[str]:
    """In a few words, whatever makes a result differ from the standard one, but its strength."""
    return [
        *[chosen.denoiser] * (chosen.denoiser != DEFAULT),
        *["paper's method"] * (chosen.recipe == "paper"),
        *["planes apart"] * (not chosen.neighbours),
        *["no repair"] * (not chosen.repair),
    ]


class Choices(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.denoiser = ComboBox(
            label="Network",
            choices=list(settings.DENOISERS),
            tooltip="builtin is fastest and works offline. The published ffdnet and drunet are "
            "downloaded on first use.",
        )
        self.recipe = ComboBox(
            label="Learning",
            choices=[("quick", "fast"), ("as in the paper (minutes)", "paper")],
            tooltip="How the noise is learned. The paper's way assumes that it is independent "
            "from pixel to pixel.",
        )
        self.device = ComboBox(
            label="Device", choices=settings.DEVICES, tooltip="auto takes a GPU if there is one."
        )
        self.weights = FileEdit(
            label="Weights",
            mode=FileDialogMode.EXISTING_DIRECTORY,
            tooltip="A folder that holds the published networks, such as ffdnet_gray.pth.",
        )
        self.strength = SpinBox(
            label="Strength, %", value=100, max=100, tooltip="Less blends towards the raw image."
        )
        self.neighbours = CheckBox(
            text="Let frames and slices help each other",
            value=True,
            tooltip="As far as they agree. For a series, with the built-in network.",
        )
        self.repair = CheckBox(
            text="Remove the camera's stripes and hot pixels",
            value=True,
            tooltip="Only where the evidence is plain. Check says what was removed.",
        )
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
        self._controls = {name: one for name, one in vars(self).items() if hasattr(one, "native")}
        self._standard = self._values()
        self.like = button(
            "Use settings from a result…",
            "Take the noise profile, axes, strength, typed pixel size and export choices from a "
            "file that was exported earlier.",
        )
        self.load_fit = button("", "Use a saved noise profile instead of learning each image's.")
        self.reset = button("Reset", "Go back to the standard settings.")
        self.buttons, self.seed, self._profile = (self.like, self.load_fit, self.reset), 0, ""
        for part in (self.weights.line_edit, self.weights.choose_btn):
            part.tooltip = self.weights.tooltip
        if typing := self.strength.native.lineEdit():
            typing.setToolTip(self.strength.tooltip)
        narrow(self.recipe.native)
        self._labelled = Container(
            widgets=[self.strength, self.denoiser, self.recipe, self.device, self.weights]
        )
        self._labelled.margins = (0, 0, 0, 0)
        boxes = (self.neighbours, self.repair, self.keep_type, self.per_channel, self.uncertainty)
        column(
            self.like,
            row(self.load_fit, self.reset),
            *(box.native for box in boxes),
            self._labelled.native,
            page=self,
        )
        with suppress(OSError, ValueError, TypeError, AttributeError):  # None, or not ours.
            self._set(json.loads(stored_in().read_bytes()))
        for control in self._controls.values():
            control.changed.connect(self._remember)

    def _values(self) -> dict[str, object]:
        values = {name: control.value for name, control in self._controls.items()}
        return values | {"weights": self.weights.line_edit.value.strip()}

    def _set(self, values: dict[str, object]) -> None:
        for name in values.keys() & self._controls:
            (self.weights.line_edit if name == "weights" else self._controls[name]).value = values[
                name
            ]

    def _remember(self, *_: object) -> None:
        with suppress(OSError):  # They then last until napari closes.
            stored_in().parent.mkdir(parents=True, exist_ok=True)
            with replacing(stored_in(), is_cheap=True) as (draft,):
                draft.write_text(json.dumps(self._values()))
        self.changed.emit()

    def settings(self) -> Settings:
        folder = self.weights.line_edit.value.strip()
        return Settings(
            self.denoiser.value,
            self.recipe.value,
            self.device.value,
            self.seed,
            weights=Path(folder) if folder else None,
            neighbours=self.neighbours.value,
            strength=self.strength.value / 100,
            repair=self.repair.value,
        )

    def export_options(self) -> ExportOptions:
        dtype = "input" if self.keep_type.value else "float32"
        return ExportOptions("auto", dtype, self.per_channel.value, self.uncertainty.value)

    def take(self, chosen: Settings, export: ExportOptions) -> None:
        """All but what belongs to this machine."""
        own = {"strength": round(100 * chosen.strength), "keep_type": export.dtype == "input"}
        values, self.seed = vars(chosen) | vars(export) | own, chosen.seed
        self._set({name: values[name] for name in values.keys() - {"device", "weights"}})

    def restore_standard(self) -> None:
        self.seed = 0
        self._set(self._standard)

    def show_context(self, stack: Stack | None, profile: str | None) -> None:
        """Grey what does not apply. A choice for images of another kind still serves a folder."""
        row, self._profile = NETWORKS[self.denoiser.value], profile or ""
        is_series = stack is None or stack.size("T") * stack.size("Z") > 1
        self.neighbours.enabled = bool(row.planes) and (is_series or not self.neighbours.value)
        self.recipe.enabled, self.weights.enabled = profile is None, row.url is not None
        self.repair.enabled = self.recipe.value != "paper"
        self.per_channel.enabled = (
            stack is None or stack.channel_count > 1 or self.per_channel.value
        )
        self.load_fit.setText("Drop the profile" if profile else "Load noise profile…")

    @property
    def summary(self) -> str:
        words = [
            *unusual(self.settings()),
            *[f"strength {self.strength.value}%"] * (self.strength.value < 100),
        ]
        words += ["own export choices"] * (self.export_options() != ExportOptions())
        return (
            ", ".join([f"profile of {self._profile}"] * bool(self._profile) + words) or "standard"
        )
