"""What the dock's buttons do with files."""

from pathlib import Path

from napari_noise2vst.batch.request import Request
from napari_noise2vst.errors import InputError
from napari_noise2vst.gui import dialogs, tasks
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.layers.exporting import export_layers
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.plots import save_figure
from napari_noise2vst.gui.result_actions import ResultActions
from napari_noise2vst.gui.runs import Runs
from napari_noise2vst.vst.fit import VST, save_curves


class FileActions:
    def __init__(
        self, form: Form, picker: Picker, activity: Activity, runs: Runs, results: ResultActions
    ) -> None:
        self._form, self._picker, self._activity = form, picker, activity
        self._runs, self._results = runs, results
        self._folders = (Path("INPUT"), Path("OUTPUT"))

    def _named_after(self, result: Result) -> str:
        return dialogs.suggestion(result.snapshots()[0])

    def export(self) -> None:
        result, _ = self._runs.finished()
        self._picker.catch_up()
        options = self._form.export_options()

        def write(path: Path) -> None:
            errors = (
                [channel.uncertainty for channel in result.channels] if options.uncertainty else []
            )
            self._activity.start(export_layers(result.snapshots(), path, options, errors))

        if path := dialogs.export_target(self._form, self._named_after(result)):
            if options.uncertainty:
                self._results.with_uncertainty(lambda: write(path))
            else:
                write(path)

    def save_fit(self) -> None:
        result, finished = self._runs.finished()
        if path := dialogs.fit_target(self._form, self._named_after(result)):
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
        if path := dialogs.curve_target(self._form, self._named_after(result)):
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
        axes, channels = self._picker.for_files()
        (source, output), form = self._folders, self._form
        vst = self._runs.loaded[0] if self._runs.loaded else None
        choices = (form.settings(), form.export_options())
        return Request(
            (str(source),),
            output,
            *choices,
            None,
            channels,
            vst,
            default_axes=axes,
            join=form.join.value,
        )

    def run_folder(self) -> None:
        source = dialogs.folder(self._form, "The folder of images to denoise")
        if source and (output := dialogs.folder(self._form, "The folder for the results")):
            self._folders = source, output
            self._activity.start(tasks.run_folder(self.request()))
