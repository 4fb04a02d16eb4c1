"""Layers to files, for the dock's button and for napari's Save menu."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtCore import QEventLoop, Qt, QThread
from qtpy.QtWidgets import QApplication, QProgressDialog

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.layers.snapshot import Snapshot
from napari_noise2vst.gui.layers.stacks import stack_of
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.image.pieces import stored_pieces
from napari_noise2vst.io.record import SIGNATURE
from napari_noise2vst.settings import ExportOptions
from napari_noise2vst.support.progress import Progress, finish, relay

if TYPE_CHECKING:
    from napari_noise2vst.io.export import Exported, Source


def _could_be_the_source(path: Path, source: "Source") -> bool:
    """napari forgets the files behind layers that were split, stacked or duplicated."""
    from napari_noise2vst.io.reading import open_stacks, read_record

    with suppress(InputError), open_stacks(path) as stacks:
        alike = (source.stack.plane_shape, source.input_dtype.name)
        is_alike = any((one.plane_shape, np.dtype(one.data.dtype).name) == alike for one in stacks)
        return is_alike and read_record(path) is None
    return False


def export_layers(
    layers: Sequence[Snapshot], path: Path, options: ExportOptions
) -> Generator[Progress, None, "Exported"]:
    """Layers of one shape become channels; others become images of their own."""
    from napari_noise2vst.io import export  # Slow to import.

    for layer in layers:
        if not layer.made.get("finished", True):
            raise InputError(f"{layer.name} is not denoised to the end. Wait for it, then export.")
    alone = [stack_of([layer]) for layer in layers]
    are_channels = len({one.stack.data.shape for one in alone}) == 1 and not any(
        one.has_own_channels or one.stack.size("S") > 1 for one in alone
    )
    sources = []
    for group in [layers] if are_channels else [[layer] for layer in layers]:
        stack = stack_of(group).stack
        dtype = np.result_type(
            *(layer.made.get("input_dtype", layer.data.dtype) for layer in group)
        )
        records = [layer.made.get("record", {}) for layer in group]
        record = records[0] if all(one == records[0] for one in records) else {"layers": records}
        sources.append(
            export.Source(stack, dtype, partial(stored_pieces, stack), SIGNATURE | record)
        )
    for target in filter(Path.exists, export.plan(sources, path, options)[1]):
        if target != path:  # The file dialog asked only about the name that was typed.
            raise InputError(f"{target} exists and would be replaced. Choose another name.")
        if any(_could_be_the_source(target, source) for source in sources):
            raise InputError(f"Writing {target} could overwrite the source. Choose another name.")
    # Only the counts travel to the window; the pixels would pile up in its queue.
    work = export.export(sources, path, options)
    return (yield from relay(work, lambda step: Progress("Writing", step.done, step.total)))


def _wait_for(work: Generator[Progress, None, "Exported"]) -> "Exported | None":
    """A writer must return its files, so the window is kept alive around it. None if cancelled."""
    dialog = QProgressDialog("Saving…", "Cancel", 0, 1000, QApplication.activeWindow())
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    dialog.setAutoReset(False)
    worker, loop, outcomes = Worker(dialog), QEventLoop(), []

    def end(outcome: Any = None) -> None:
        outcomes.append(outcome)
        worker.cancel()
        loop.quit()

    dialog.canceled.connect(end)
    worker.start(
        work, end, end, lambda steps: dialog.setValue(1000 * steps[-1].done // steps[-1].total)
    )
    dialog.show()
    loop.exec()
    dialog.hide()
    dialog.deleteLater()
    outcome: Exported | Exception | None = outcomes[0]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def write_layers(path: str, layer_data: Sequence[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """napari's writer contribution: results as float32, other images in their own type."""
    # napari passes a layer's properties but not the file behind it, which holds the calibration.
    viewer = napari.current_viewer()
    shown = [layer for layer in (viewer.layers if viewer else ()) if isinstance(layer, Image)]
    layers = [
        Snapshot.of(
            next((one for one in shown if one.data is data), None) or Image(data, **properties)
        )
        for data, properties, _ in layer_data
    ]
    options = ExportOptions(dtype="float32" if any(layer.made for layer in layers) else "input")
    work = export_layers(layers, Path(path), options)
    application = QApplication.instance()
    has_window = (
        viewer is not None and application and application.thread() is QThread.currentThread()
    )
    exported = _wait_for(work) if has_window else finish(work)
    return [] if exported is None else list(map(str, exported.paths))
