"""What an OME-XML header says of its images."""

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
