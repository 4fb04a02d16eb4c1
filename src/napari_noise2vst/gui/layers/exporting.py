"""Layers to files, for the dock's button and for napari's menu."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.layers.snapshot import Snapshot
from napari_noise2vst.gui.layers.stacks import stack_of
from napari_noise2vst.image.pieces import Produced, stored_pieces
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.image.views import joined
from napari_noise2vst.io.reading import open_stacks, read_record
from napari_noise2vst.io.record import SIGNATURE
from napari_noise2vst.settings import ExportOptions
from napari_noise2vst.support.locks import waiting_for
from napari_noise2vst.support.progress import Progress, relay

if TYPE_CHECKING:
    from napari_noise2vst.io.export import Exported, Source


def _could_be_the_source(path: Path, source: "Source") -> bool:
    """napari forgets the files behind layers that were split, stacked or duplicated."""
    with suppress(InputError), open_stacks(path) as stacks:
        alike = (source.stack.plane_shape, source.input_dtype.name)
        is_alike = any((one.plane_shape, np.dtype(one.data.dtype).name) == alike for one in stacks)
        return is_alike and read_record(path) is None
    return False


def _pieces(stack: Stack, uncertainties: Sequence[Array]) -> Iterator[Produced]:
    if not uncertainties:
        yield from stored_pieces(stack)
        return
    beside = replace(stack, data=joined(uncertainties))
    for result, error in zip(
        stored_pieces(stack), stored_pieces(beside, "uncertainty"), strict=True
    ):
        yield replace(result, outputs=result.outputs | error.outputs)


def export_layers(
    layers: Sequence[Snapshot],
    path: Path,
    options: ExportOptions,
    uncertainties: Sequence[Array] = (),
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
            export.Source(stack, dtype, partial(_pieces, stack, uncertainties), SIGNATURE | record)
        )
    for target in filter(Path.exists, export.plan(sources, path, options)[1]):
        # The file dialog asked only about the name that was typed; its uncertainty goes with it.
        if target != path and (read_record(target) or {}).get("output") != "uncertainty":
            raise InputError(f"{target} exists and would be replaced. Choose another name.")
        if any(_could_be_the_source(target, source) for source in sources):
            raise InputError(f"Writing {target} could overwrite the source. Choose another name.")
    with ExitStack() as held:
        yield from waiting_for(path, held)
        # Only the counts travel to the window; the pixels would pile up in its queue.
        work = export.export(sources, path, options)
        return (yield from relay(work, lambda step: Progress("Writing", step.done, step.total)))
