"""What the dock's buttons do with files."""

from pathlib import Path

from napari.layers import Image

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui import dialogs, figure, plots
from napari_noise2vst.gui.activity import Activity
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.layers.exporting import export_layers
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY
from napari_noise2vst.gui.layers.stacks import Told
from napari_noise2vst.gui.picker import Picker
from napari_noise2vst.gui.result_actions import ResultActions
from napari_noise2vst.gui.runs import Runs
from napari_noise2vst.gui.workspace import Workspace
from napari_noise2vst.io.like import load_fit, read_like
from napari_noise2vst.vst.fit import save_curves


class FileActions:
    def __init__(
        self,
        form: Form,
        workspace: Workspace,
        picker: Picker,
        activity: Activity,
        runs: Runs,
        results: ResultActions,
    ) -> None:
        self._form, self._workspace, self._picker, self._activity = (
            form,
            workspace,
            picker,
            activity,
        )
        self._runs, self._results = runs, results

    def _named_after(self, result: Result) -> str:
        is_part = result.prepared is not None and bool(result.prepared.part)
        return dialogs.suggestion(result.snapshots()[0]) + "_part" * is_part

    def other_layers(self) -> list[Image]:
        """The selected layers, if they are several results, or were made from one in napari."""
        layers = self._workspace.viewer.layers
        selected = [
            layer
            for layer in layers
            if layer in layers.selection and layer.metadata.get(METADATA_KEY, {}).get("finished")
        ]
        makers = set(map(self._workspace.made, selected))
        return selected if None in makers or len(makers) > 1 else []

    def export(self) -> None:
        self._picker.catch_up()
        options = self._form.choices.export_options()
        if others := list(map(self._workspace.origins.snapshot, self.other_layers())):
            if options.uncertainty:
                raise InputError(
                    "Only one whole result has an uncertainty to export. Select that, or untick "
                    "the uncertainty under Settings."
                )
            if path := dialogs.export_target(
                self._form, dialogs.suggestion(others[0]) + "_selected"
            ):
                self._activity.start(export_layers(others, path, options))
            return
        result, _ = self._runs.finished()

        def write(path: Path) -> None:
            errors = [one.uncertainty for one in result.channels if options.uncertainty]
            self._activity.start(export_layers(result.snapshots(), path, options, errors))

        if path := dialogs.export_target(self._form, self._named_after(result)):
            if options.uncertainty:
                self._results.with_uncertainty(lambda: write(path))
            else:
                write(path)

    def save_figure(self) -> None:
        result, _ = self._runs.finished()
        if path := dialogs.figure_target(self._form, self._named_after(result)):
            figure.save_figure(self._workspace.viewer, result, path)
            self._activity.end(f"Wrote {path}")

    def save_fit(self) -> None:
        result, finished = self._runs.finished()
        if path := dialogs.fit_target(self._form, self._named_after(result)):
            finished.vst.save(path)
            self._activity.end(f"Wrote {path}")

    def save_curve(self) -> None:
        result, finished = self._runs.finished()
        if path := dialogs.curve_target(self._form, self._named_after(result)):
            if path.suffix.lower() != ".png":
                save_curves(finished.vst, path)
            elif learned := result.learned.get(self._form.channel.currentIndex()):
                plots.save_curve(learned, self._form.view.currentText(), path)
            else:
                raise InputError(
                    "The plotted channel was not denoised. Choose another above the plot."
                )
            self._activity.end(f"Wrote {path}")

    def load_fit(self) -> None:
        if self._workspace.loaded is not None:
            self._workspace.loaded = None
            self._activity.end("Each image's noise is now learned afresh.")
        elif path := dialogs.fit_source(self._form):
            self._workspace.loaded = path, load_fit(path)
            self._activity.end(f"Denoise now uses the noise profile {path.name}.")

    def use_like(self) -> None:
        if path := dialogs.result_source(self._form):
            like = read_like(path)
            self._workspace.loaded = path, like.vst
            self._form.choices.take(like.settings, like.export)
            self._picker.tell_of_all(
                Told(like.axes, like.steps, only_if_unnamed=not like.overrides_header)
            )
            self._picker.tick([one is not None for one in like.vst.transforms])
            self._activity.end(f"Denoise now does what was done for {path.name}.")

    def reset(self) -> None:
        self._workspace.loaded = None
        self._form.choices.restore_standard()
        self._picker.tell_of_all(Told())
        self._activity.end("The settings are the standard ones again.")
