"""The OME-XML header: what is read from it, and what is written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree as XML

import numpy as np

from napari_noise2vst.stacks.calibration import Spacing, calibration, spacing
from napari_noise2vst.stacks.files.layout import Layout
from napari_noise2vst.stacks.stack import Colour

_NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_ATTRIBUTES = {
    "X": "PhysicalSizeX",
    "Y": "PhysicalSizeY",
    "Z": "PhysicalSizeZ",
    "T": "TimeIncrement",
}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Described:
    """What a header says of one image."""

    name: str
    description: str
    calibration: dict[str, Spacing]
    channel_names: tuple[str, ...]
    colours: tuple[Colour, ...]


def _colour(rgba: str) -> Colour:
    red, green, blue, _ = (int(rgba) % 2**32).to_bytes(4, "big")
    return red, green, blue


def _interval(image: XML.Element) -> Spacing | None:
    """The usual time between frames, for writers that give only each plane's own time."""
    planes = [
        plane.attrib
        for plane in image.iterfind("{*}Pixels/{*}Plane[@DeltaT]")
        if plane.get("TheZ") == plane.get("TheC") == "0"
    ]
    if len(planes) < 2:
        return None
    times = sorted(float(plane["DeltaT"]) for plane in planes)
    return spacing(np.median(np.diff(times)), planes[0].get("DeltaTUnit", "s"))


def read_images(text: str) -> list[Described]:
    images = []
    for image in XML.fromstring(text).iterfind("{*}Image"):
        pixels = image.find("{*}Pixels")
        sizes = {} if pixels is None else pixels.attrib
        steps = {
            axis: spacing(sizes.get(key), sizes.get(f"{key}Unit", "s" if axis == "T" else "µm"))
            for axis, key in _ATTRIBUTES.items()
        }
        steps["T"] = steps["T"] or _interval(image)
        channels = [channel.attrib for channel in image.iterfind("{*}Pixels/{*}Channel")]
        images.append(
            Described(
                image.get("Name", ""),
                image.findtext("{*}Description", ""),
                calibration(**steps),
                tuple(channel["Name"] for channel in channels if channel.get("Name")),
                tuple(_colour(channel["Color"]) for channel in channels if "Color" in channel),
            )
        )
    return images


def _add(parent: XML.Element, tag: str, **attributes: object) -> XML.Element:
    text = {key: _NOT_IN_XML.sub("\ufffd", str(value)) for key, value in attributes.items()}
    return XML.SubElement(parent, tag, text)


def write_images(layouts: Sequence[Layout], creator: str) -> bytes:
    """The header of a file that holds the pages of `layouts` one after another."""
    root = XML.Element("OME", xmlns=_NAMESPACE, Creator=creator)
    first_page = 0
    for number, layout in enumerate(layouts):
        image = _add(root, "Image", ID=f"Image:{number}", Name=layout.name)
        _add(image, "Description").text = layout.record
        size = dict.fromkeys("TZCS", 1) | dict(zip(layout.axes, layout.shape, strict=True))
        order = dict.fromkeys(axis for axis in layout.axes[::-1] + "CZT" if axis in "CZT")
        steps: dict[str, object] = {}
        for axis, step in layout.calibration.items():
            unit = step.unit or ("reference frame" if axis != "T" else None)
            if unit is not None and step.is_time == (axis == "T"):
                steps |= {_ATTRIBUTES[axis]: step.size, f"{_ATTRIBUTES[axis]}Unit": unit}
        name = np.dtype(layout.dtype).name
        pixels = _add(
            image,
            "Pixels",
            ID=f"Pixels:{number}",
            DimensionOrder="XY" + "".join(order),
            Type={"float32": "float", "float64": "double"}.get(name, name),
            BigEndian="false",
            Interleaved=str(layout.axes.endswith("S")).lower(),
            SizeC=size["C"] * size["S"],
            **{f"Size{axis}": size[axis] for axis in "XYZT"},
            **steps,
        )
        for index in range(size["C"]):
            channel: dict[str, object] = {"SamplesPerPixel": size["S"]}
            if layout.channel_names:
                channel["Name"] = layout.channel_names[index]
            if layout.colours:
                rgba = bytes([*layout.colours[index], 255])
                channel["Color"] = int.from_bytes(rgba, "big", signed=True)
            _add(pixels, "Channel", ID=f"Channel:{number}:{index}", **channel)
        pages = size["T"] * size["Z"] * size["C"]
        _add(pixels, "TiffData", IFD=first_page, PlaneCount=pages)
        first_page += pages
    document: bytes = XML.tostring(root, encoding="UTF-8", xml_declaration=True)
    return document
