"""What the dock's buttons do with files."""

from pathlib import Path

from napari.layers import Image
from napari.viewer import Viewer

from napari_noise2vst.batch.request import Request
from napari_noise2vst.errors import InputError
from napari_noise2vst.gui import dialogs, tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.layers.exporting import export_layers
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, Snapshot, file_behind
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.plots import save_figure
from napari_noise2vst.gui.runs import Runs
from napari_noise2vst.vst.curves import save_curves
from napari_noise2vst.vst.fit import VST


def _named_after(layer: Image) -> str:
    return dialogs.suggestion(layer.name, file_behind(layer))


class FileActions:
    def __init__(
        self, viewer: Viewer, form: Form, picker: Picker, activity: Activity, runs: Runs
    ) -> None:
        self._viewer, self._form, self._picker = viewer, form, picker
        self._activity, self._runs = activity, runs
        self._folders = (Path("INPUT"), Path("OUTPUT"))

    def exportable(self) -> list[Image]:
        """The result's layers; failing that, selected layers that were split from a result."""
        if result := self._runs.current:
            return result.layers
        layers = self._viewer.layers
        return [one for one in layers if one in layers.selection and METADATA_KEY in one.metadata]

    def export(self) -> None:
        result, made = self._runs.current, self.exportable()
        if path := dialogs.export_target(
            self._form, _named_after(result.sources[0] if result else made[0])
        ):
            layers = [Snapshot.of(layer) for layer in made]
            self._activity.start(export_layers(layers, path, self._form.export_options()))

    def save_fit(self) -> None:
        result, finished = self._runs.finished()
        if path := dialogs.fit_target(self._form, _named_after(result.sources[0])):
            finished.vst.save(path)
            self._activity.end(f"Wrote {path}")

    def load_fit(self) -> None:
        if self._runs.loaded is not None:
            self._runs.loaded = None
            self._activity.end("Each image now gets its own fit.")
        elif path := dialogs.fit_source(self._form):
            self._runs.loaded = path, VST.load(path)
            self._activity.end(f"Denoise now uses the fit {path.name}.")

    def save_curve(self) -> None:
        result, finished = self._runs.finished()
        if path := dialogs.curve_target(self._form, _named_after(result.sources[0])):
            channel = self._form.channel.currentIndex()
            if path.suffix.lower() != ".png":
                save_curves(finished.vst, path)
            elif channel in finished.vst.fitted:
                save_figure(finished.vst.fitted[channel], result.losses.get(channel, ()), path)
            else:
                raise InputError(
                    "The plotted channel was not denoised. Choose another above the plot."
                )
            self._activity.end(f"Wrote {path}")

    def request(self) -> Request:
        axes, channels = self._picker.overrides()
        (source, output), form = self._folders, self._form
        vst = self._runs.loaded[0] if self._runs.loaded else None
        return Request(
            (str(source),), output, form.settings(), form.export_options(), axes, channels, vst
        )

    def run_folder(self) -> None:
        source = dialogs.folder(self._form, "The folder of images to denoise")
        if source and (output := dialogs.folder(self._form, "The folder for the results")):
            self._folders = source, output
            self._activity.start(tasks.run_folder(self.request()))
