"""Doing today what an earlier export records."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.calibration import Spacing, typed_steps
from napari_noise2vst.io.formats import format_of
from napari_noise2vst.io.reading import blaming, open_stacks, read_record
from napari_noise2vst.settings import ExportOptions, Settings
from napari_noise2vst.vst.fit import VST


@dataclass(frozen=True)
class Like:
    vst: VST
    settings: Settings
    export: ExportOptions
    axes: str
    overrides_header: bool  # The `axes` were set against those that the source's header named.
    steps: Mapping[str, Spacing]
    is_a_best_image: bool


def _record_with_a_fit(path: Path) -> dict[str, Any]:
    if "fit" not in (record := read_record(path) or {}):
        raise InputError(
            f"{path} does not record how it was denoised. Choose one result that this plugin "
            "exported, and that no other program has saved since."
        )
    return record


def read_like(path: Path) -> Like:
    """What an older record lacks was not yet a choice, or is told by the file itself."""
    record = _record_with_a_fit(path)
    with open_stacks(path) as (stack, *_):
        dtype = "float32" if stack.data.dtype == np.float32 else "input"
    with blaming(path, "a result"):
        settings = Settings(
            record["denoiser"],
            record["recipe"],
            seed=record["seed"],
            neighbours=record.get("neighbours_allowed", record.get("neighbours", False)),
            strength=record.get("strength", 1.0),
            repair="repaired" in record,
        )
        typed = record.get("typed", {})
        return Like(
            VST.from_dict(record["fit"]),
            settings,
            ExportOptions(**record.get("export", {"dtype": dtype})),
            record["axes"],
            typed.get("axes", False),
            typed_steps(*map(typed.get, ("pixel_size", "z_step", "interval"))),
            "mean_of" in record,
        )


def load_fit(path: Path) -> VST:
    """A saved fit, or the one inside an export."""
    return VST.load(path) if format_of(path) is None else read_like(path).vst
