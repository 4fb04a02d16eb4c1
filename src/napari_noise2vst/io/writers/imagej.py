"""ImageJ's hyperstacks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_noise2vst.image.calibration import Spacing
from napari_noise2vst.image.metadata import INVERTED_GREY, ramp_to
from napari_noise2vst.io.writers.layout import Layout
from napari_noise2vst.io.writers.tiff import TiffImage, reserve

TYPES = ("uint8", "uint16", "int16", "float32")


_SIGNED = 32768
_MOST_IN_COMPOSITE = 7


def _unit(step: Spacing) -> str:
    # The description is ASCII. Whether tifffile escapes a backslash depends on its release.
    return {None: "pixel", "µm": "um", "µs": "usec", "s": "sec", "Å": "angstrom", "in": "inch"}.get(
        step.unit, str(step.unit)
    )


def _space(steps: Mapping[str, Spacing]) -> tuple[dict[str, Any], tuple[float, float] | None]:
    """The header's keys, and the pixels per unit along X and Y."""
    if not (spatial := [steps[axis] for axis in "XYZ" if axis in steps]):
        return {}, None
    unit = spatial[0] if {"X", "Y"} & set(steps) else Spacing(1)
    keys: dict[str, Any] = {"unit": _unit(unit)}
    sizes = {}
    for axis in "XYZ":
        step = steps.get(axis, Spacing(1))
        if step.unit and unit.unit and step.is_time == unit.is_time:
            sizes[axis] = step.size_in(unit.unit)
        else:
            sizes[axis] = step.size
            if axis in steps and axis != "X":
                keys[f"{axis.lower()}unit"] = _unit(step)
    return keys | ({"spacing": sizes["Z"]} if "Z" in steps else {}), (
        1 / sizes["X"],
        1 / sizes["Y"],
    )


def _display(layout: Layout) -> dict[str, Any]:
    known, keys = layout.metadata, dict(layout.metadata.intensity)
    shift = _SIGNED * (layout.dtype == np.int16)
    if shift and keys.get("cf") == 0:
        keys["c0"] -= shift * keys.get("c1", 1)
    if known.ranges and "S" not in layout.axes:
        ends = [end + shift for pair in known.ranges for end in pair]
        keys |= {"min": ends[0], "max": ends[1]} | ({"Ranges": ends} if len(ends) > 2 else {})
    if "C" in layout.axes and len(layout.channels) > 1:
        is_merged = 1 < len(known.colours) <= _MOST_IN_COMPOSITE
        keys["mode"] = known.mode or (
            "composite" if is_merged else "color" if known.colours else "grayscale"
        )
    return keys


def create(path: Path, layouts: list[Layout]) -> list[TiffImage]:
    (layout,) = layouts
    known, options = layout.metadata, dict[str, Any]()
    keys, resolution = _space(known.calibration)
    keys |= {"axes": layout.axes, **_display(layout)} | (
        {"Info": known.notes} if known.notes else {}
    )
    if step := known.calibration.get("T"):
        keys |= {"finterval": step.size, "tunit": _unit(step) if step.is_time else "frame"}
    if known.channel_names:
        keys["Labels"] = list(known.channel_names) * layout.stack.size("T") * layout.stack.size("Z")
    tables = [
        np.frombuffer(one, np.uint8).reshape(3, 256)
        for one in known.tables or map(ramp_to, known.colours)
    ]
    if len(tables) > 1:
        keys["LUTs"] = tables
    elif known.tables == (INVERTED_GREY,):
        options["photometric"] = "miniswhite"  # Not for OME-TIFF: Bio-Formats would flip the bits.
    elif tables:
        options["colormap"] = tables[0].astype(np.uint16) * 257
    with tifffile.TiffWriter(path, imagej=True, byteorder="<") as writer:
        return [reserve(writer, path, layout, metadata=keys, resolution=resolution, **options)]
