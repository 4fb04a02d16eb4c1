"""What an OME-XML header says of its images."""

import math
from functools import lru_cache
from pathlib import PureWindowsPath
from xml.etree import ElementTree as XML

import numpy as np

from napari_noise2vst.image.calibration import Spacing, calibration, spacing
from napari_noise2vst.image.metadata import Colour, Metadata

ATTRIBUTES = {
    "X": "PhysicalSizeX",
    "Y": "PhysicalSizeY",
    "Z": "PhysicalSizeZ",
    "T": "TimeIncrement",
}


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


@lru_cache(maxsize=1)  # Each series of a file asks.
def read_images(text: str) -> list[Metadata]:
    images = []
    for image in XML.fromstring(text).iterfind("{*}Image"):
        pixels = image.find("{*}Pixels")
        sizes = {} if pixels is None else pixels.attrib
        steps = {
            axis: spacing(sizes.get(key), sizes.get(f"{key}Unit", "s" if axis == "T" else "µm"))
            for axis, key in ATTRIBUTES.items()
        }
        steps["T"] = steps["T"] or _interval(image)
        channels = [channel.attrib for channel in image.iterfind("{*}Pixels/{*}Channel")]
        images.append(
            Metadata(
                image.get("Name", ""),
                calibration(**steps),
                tuple(channel["Name"] for channel in channels if channel.get("Name")),
                tuple(_colour(channel["Color"]) for channel in channels if "Color" in channel),
                image.findtext("{*}Description", ""),
            )
        )
    return images


def companion_of(text: str) -> str | None:
    """The name of the file that holds the header, where this one holds only pixels."""
    found = XML.fromstring(text).find("{*}BinaryOnly")
    return None if found is None else PureWindowsPath(found.get("MetadataFile", "")).name


def planes_listed(text: str) -> float:
    """How many planes the header says were stored, which may be fewer than its sizes allow."""
    entries = [
        one.attrib for one in XML.fromstring(text).iterfind("{*}Image/{*}Pixels/{*}TiffData")
    ]
    return (
        sum(float(one.get("PlaneCount", 1 if "IFD" in one else "inf")) for one in entries)
        or math.inf
    )


def own_part(text: str, name: str) -> str:
    """`text`, mended where it puts the file `name` at an index beyond its own sizes.

    Leica's screening software gives every channel's file the header of a single channel.
    """
    root, is_mended = XML.fromstring(text), False
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        entries = pixels.findall("{*}TiffData")
        own = next(
            (one for one in entries if any(file.get("FileName") == name for file in one)), None
        )
        for axis in "CZT" if own is not None else "":
            assert own is not None
            if (index := own.get(f"First{axis}", "0")).isdigit() and int(index) >= int(
                pixels.get(f"Size{axis}", 1)
            ):
                for entry in pixels.findall("{*}TiffData"):
                    if entry.get(f"First{axis}", "0") == index:
                        entry.set(f"First{axis}", "0")
                    else:
                        pixels.remove(entry)
                is_mended = True
    if not is_mended:
        return text
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return XML.tostring(root, encoding="unicode")
