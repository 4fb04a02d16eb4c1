"""OME-TIFF, which holds several images and goes past 4 GB."""

import re
import uuid
from pathlib import Path
from typing import Any

import tifffile

from napari_noise2vst.io.readers.ome_xml import ATTRIBUTES
from napari_noise2vst.io.writers import imagej, tiff
from napari_noise2vst.io.writers.layout import Layout

TYPES = (*imagej.TYPES, "int8", "uint32", "int32", "float64")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _attributes(layout: Layout) -> dict[str, Any]:
    known = layout.metadata
    attributes: dict[str, Any] = {"Name": known.name, "Description": known.notes or None}
    for axis, step in known.calibration.items():
        unit = step.unit or ("reference frame" if axis != "T" else None)
        if unit is not None and step.is_time == (axis == "T"):
            attributes |= {ATTRIBUTES[axis]: step.size, f"{ATTRIBUTES[axis]}Unit": unit}
    colours = [int.from_bytes([*colour, 255], "big", signed=True) for colour in known.colours]
    channels = {"Name": known.channel_names, "Color": colours}
    return attributes | {"Channel": {key: values for key, values in channels.items() if values}}


def _header(layouts: list[Layout]) -> bytes:
    # tifffile's own identifier would hold this computer's network address, and differ each time.
    content = ascii([(layout.shape, layout.metadata, layout.record_text) for layout in layouts])
    xml = tifffile.OmeXml(Creator=tiff.SOFTWARE, UUID=str(uuid.uuid5(uuid.NAMESPACE_OID, content)))
    for layout in layouts:
        size = dict.fromkeys("TZCS", 1) | dict(zip(layout.axes, layout.shape, strict=True))
        separate, contiguous = (1, size["S"]) if layout.axes.endswith("S") else (size["S"], 1)
        stored = (size["T"] * size["Z"] * size["C"], separate, 1, size["Y"], size["X"], contiguous)
        xml.addimage(layout.dtype, layout.shape, stored, axes=layout.axes, **_attributes(layout))
    text = _NOT_IN_XML.sub("\ufffd", xml.tostring(declaration=True))
    # As plain characters, these would be read back from a name as spaces.
    return re.sub("[\t\n\r]", lambda found: f"&#{ord(found[0])};", text).encode()


def create(path: Path, layouts: list[Layout]) -> list[tiff.TiffImage]:
    header = _header(layouts)
    is_big = tiff.file_size(layouts) > tiff.CLASSIC_LIMIT
    images: list[tiff.TiffImage] = []
    with tifffile.TiffWriter(path, bigtiff=is_big, ome=False, byteorder="<") as writer:
        for layout in layouts:
            options: dict[str, Any] = {"description": None if images else header, "metadata": None}
            # For programs that open the file without reading its XML.
            across = [layout.metadata.calibration.get(axis) for axis in "XY"]
            per_cm = [1 / s.size_in("cm") for s in across if s and s.unit and not s.is_time]
            if len(per_cm) == 2 and max(per_cm) < 2**31:
                options |= {"resolution": per_cm, "resolutionunit": "centimeter"}
            images.append(tiff.reserve(writer, path, layout, **options))
    return images
