"""ImageJ's hyperstacks."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_noise2vst.image.calibration import Spacing
from napari_noise2vst.io.writers.layout import Layout
from napari_noise2vst.io.writers.tiff import TiffImage, reserve

TYPES = ("uint8", "uint16", "int16", "float32")


def _imagej_unit(step: Spacing) -> str:
    # The description is ASCII, and ImageJ reads "um" as micrometres.
    spelling = {None: "pixel", "µm": "um", "µs": "us", "Å": "\\u00C5", "in": "inch"}
    return spelling.get(step.unit, str(step.unit))


def create(path: Path, layouts: list[Layout]) -> list[TiffImage]:
    (layout,) = layouts
    steps = layout.metadata.calibration
    metadata: dict[str, Any] = {"axes": layout.axes, "Info": layout.record}
    resolution = None
    if spatial := [steps[axis] for axis in "XYZ" if axis in steps]:
        unit = spatial[0]
        metadata["unit"] = _imagej_unit(unit if {"X", "Y"} & set(steps) else Spacing(1))
        sizes = {}
        for axis in "XYZ":
            step = steps.get(axis, Spacing(1))
            is_convertible = step.unit and unit.unit and step.is_time == unit.is_time
            if is_convertible and metadata["unit"] != "pixel":
                sizes[axis] = step.size_in(unit.unit)
            else:
                sizes[axis] = step.size
                if axis in steps and axis != "X":
                    metadata[f"{axis.lower()}unit"] = _imagej_unit(step)
        resolution = (1 / sizes["X"], 1 / sizes["Y"])
        if "Z" in steps:
            metadata["spacing"] = sizes["Z"]
    if "T" in steps:
        metadata["finterval"] = steps["T"].size_in("s") if steps["T"].is_time else steps["T"].size
        metadata["tunit"] = "sec" if steps["T"].is_time else "frame"
    if layout.metadata.channel_names:
        metadata["Labels"] = (
            list(layout.metadata.channel_names) * layout.stack.size("T") * layout.stack.size("Z")
        )
    if layout.metadata.colours:
        ramps = [np.outer(colour, np.linspace(0, 1, 256)) for colour in layout.metadata.colours]
        metadata["LUTs"] = [ramp.round().astype(np.uint8) for ramp in ramps]
        metadata["mode"] = "composite" if 1 < len(layout.metadata.colours) <= 7 else "color"
    with tifffile.TiffWriter(path, imagej=True, byteorder="<") as writer:
        return [reserve(writer, path, layout, metadata=metadata, resolution=resolution)]
