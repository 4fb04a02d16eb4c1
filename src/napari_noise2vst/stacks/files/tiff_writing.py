"""Writing ImageJ and OME TIFFs: first the header with room for the pixels, then each piece."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_noise2vst import __version__
from napari_noise2vst.stacks.calibration import Spacing
from napari_noise2vst.stacks.files import ome_xml
from napari_noise2vst.stacks.files.layout import Layout
from napari_noise2vst.stacks.stack import Piece

CLASSIC_LIMIT = 2**32 - 2**25
IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_SOFTWARE = f"napari-noise2vst {__version__}"
_BYTES_PER_PAGE = 300


def file_size(layouts: Sequence[Layout]) -> int:
    """An upper bound, in bytes."""
    total = 0
    for layout in layouts:
        pixels = math.prod(layout.shape)
        pages = pixels // math.prod(layout.stack.plane_shape)
        label = 4 * max(map(len, layout.channel_names), default=0)
        total += pixels * layout.dtype.itemsize + pages * (_BYTES_PER_PAGE + label)
        total += 2 * len(layout.record)
    return total


@dataclass(frozen=True)
class TiffImage:
    """Room for one image's pixels, starting `offset` bytes into the file."""

    path: Path
    layout: Layout
    offset: int

    def put(self, piece: Piece) -> None:
        # Plain writes: a memory map would count as resident and crash on a full disk.
        layout, dtype = self.layout, self.layout.dtype.newbyteorder("<")
        samples = layout.shape[-1] if layout.axes.endswith("S") else 1
        first, sample = divmod(
            int(np.ravel_multi_index(layout.index(piece.plane), layout.shape)), samples
        )
        width = layout.stack.size("X")
        first += piece.rows.start * width + piece.columns.start
        pixels = np.ascontiguousarray(piece.pixels, dtype)
        with self.path.open("r+b") as file:
            for number, run in enumerate(
                pixels.reshape(1, -1) if pixels.shape[1] == width else pixels
            ):
                start = self.offset + (first + number * width) * samples * dtype.itemsize
                if samples > 1:
                    file.seek(start)
                    mixed = np.frombuffer(bytearray(file.read(run.nbytes * samples)), dtype)
                    mixed[sample::samples] = run
                file.seek(start)
                file.write((mixed if samples > 1 else run).data)


def _reserve(writer: tifffile.TiffWriter, path: Path, layout: Layout, **options: Any) -> TiffImage:
    is_rgb = "S" in layout.axes
    reserved = writer.write(
        shape=layout.shape,
        dtype=layout.dtype.newbyteorder("<"),
        photometric="rgb" if is_rgb else "minisblack",
        planarconfig=("contig" if layout.axes.endswith("S") else "separate") if is_rgb else None,
        software=_SOFTWARE,
        returnoffset=True,
        **options,
    )
    assert reserved is not None
    return TiffImage(path, layout, reserved[0])


def _imagej_unit(step: Spacing) -> str:
    # The description is ASCII, and ImageJ reads "um" as micrometres.
    spelling = {None: "pixel", "µm": "um", "µs": "us", "Å": "\\u00C5", "in": "inch"}
    return spelling.get(step.unit, str(step.unit))


def create_imagej(path: Path, layout: Layout) -> TiffImage:
    steps = layout.calibration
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
    if layout.channel_names:
        metadata["Labels"] = (
            list(layout.channel_names) * layout.stack.size("T") * layout.stack.size("Z")
        )
    if layout.colours:
        ramps = [np.outer(colour, np.linspace(0, 1, 256)) for colour in layout.colours]
        metadata["LUTs"] = [ramp.round().astype(np.uint8) for ramp in ramps]
        metadata["mode"] = "composite" if 1 < len(layout.colours) <= 7 else "color"
    with tifffile.TiffWriter(path, imagej=True, byteorder="<") as writer:
        return _reserve(writer, path, layout, metadata=metadata, resolution=resolution)


def create_ome(path: Path, layouts: Sequence[Layout]) -> list[TiffImage]:
    header = ome_xml.write_images(layouts, _SOFTWARE)
    is_big = file_size(layouts) > CLASSIC_LIMIT
    images: list[TiffImage] = []
    with tifffile.TiffWriter(path, bigtiff=is_big, ome=False, byteorder="<") as writer:
        for layout in layouts:
            options: dict[str, Any] = {"description": None if images else header, "metadata": None}
            # For programs that open the file without reading its XML.
            across = [layout.calibration.get(axis) for axis in "XY"]
            per_cm = [1 / s.size_in("cm") for s in across if s and s.unit and not s.is_time]
            if len(per_cm) == 2 and max(per_cm) < 2**31:
                options |= {"resolution": per_cm, "resolutionunit": "centimeter"}
            images.append(_reserve(writer, path, layout, **options))
    return images
