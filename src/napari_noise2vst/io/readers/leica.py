"""Leica's .lif."""

import re
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.chunks import Index, of_frames
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack

_COLOURS = {
    "red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "cyan": (0, 255, 255),
    "magenta": (255, 0, 255), "yellow": (255, 255, 0),
}  # fmt: skip
_SWEEPS = {"λ": "L", "Λ": "E"}  # Of the emission and the excitation wavelength.
_SPARE = "PABDFGH"
# What LAS X works out from a lifetime measurement, and saves as images beside it.
_MAPS = re.compile(
    r"Fast Flim|Standard Deviation|Phasor (Real|Imaginary|Mask|Plot)|Flim(?!Intensity)[A-Z].*"
)


def _by(attribute: str) -> Any:
    return lambda element: int(element.get(attribute, 0))


def _dyes(image: liffile.LifImageABC) -> tuple[str, ...]:
    """Older releases of liffile name no channels."""
    root = image.xml_element
    channels = sorted(root.iter("ChannelDescription"), key=_by("BytesInc"))
    names = [one.findtext("ChannelProperty[Key='DyeName']/Value") for one in channels]
    if not all(names):
        setting = root.find(".//ATLConfocalSettingDefinition")
        active = {one.get("Channel") for one in root.iter("Detector") if one.get("IsActive") == "1"}
        bands = [] if setting is None else setting.iter("MultiBand")
        names = [band.get("DyeName") for band in bands if band.get("Channel") in active]
    return tuple(str(name).removeprefix("Leica/") for name in names) if all(names) else ()


def _letters(dims: tuple[str, ...]) -> dict[str, str]:
    """Our letter for each of liffile's. Rows are Y, even where the scan ran along Z or time."""
    rows = [dim for dim in dims if dim != "S"][-2]
    letters = {dim: dim for dim in dims if dim in "TCZYXS"} | {rows: "Y"}
    if rows != "Y" and "Y" in dims:
        letters["Y"] = rows if rows == "Z" else "Z"
    spare = iter(_SPARE)
    for dim in (dim for dim in dims if dim not in letters):
        is_the_channels = dim in _SWEEPS and "C" not in letters.values()
        letters[dim] = "C" if is_the_channels else _SWEEPS.get(dim) or next(spare)
    return letters


def _rgb_frame(path: Path, image: Any, index: Index) -> Any:
    """Its rows may be padded, which the library's frames overlook."""
    *outer, height, width, samples = image.shape
    root, size = image.xml_element, image.dtype.itemsize
    stride = int(root.find("Data/Image//DimensionDescription[@DimID='2']").get("BytesInc"))
    number = int(np.ravel_multi_index(index, outer)) if outer else 0
    start = image.memory_block.offset + number * height * stride
    rows = np.fromfile(path, np.uint8, height * stride, offset=start).reshape(height, stride)
    stored = rows[:, : width * samples * size].copy().view(image.dtype).reshape(height, width, -1)
    channels = sorted(root.iterfind("Data/Image//ChannelDescription"), key=_by("ChannelTag"))
    return stored[..., [_by("BytesInc")(one) // size for one in channels]]


def _open_image(path: Path, image: liffile.LifImageABC, lock: threading.Lock) -> Stack:
    letters, coords = _letters(image.dims), image.coords
    steps = {
        letters[dim]: spacing(
            np.diff(coords[dim])[0] * (1 if dim == "T" else 1e6), "s" if dim == "T" else "µm"
        )
        for dim in "TZYX"
        if dim in coords and (dim == "T") == (letters[dim] == "T")
    }
    names = _dyes(image)
    tables = [
        one.get("LUTName", "").lower() for one in image.xml_element.iter("ChannelDescription")
    ]
    colours = tuple(_COLOURS.get(table, (255, 255, 255)) for table in tables)
    if sweep := next((dim for dim in _SWEEPS if letters.get(dim) == "C"), None):
        names, colours = tuple(f"{1e9 * wavelength:.0f} nm" for wavelength in coords[sweep]), ()
    rows = next(dim for dim in letters if letters[dim] == "Y")
    notes = (
        "" if rows == "Y" else f"The planes were scanned as X{rows}: their rows run along {rows}."
    )
    outer = image.dims[: image.dims.index(rows)]

    def read(index: Index) -> Any:
        if image.dims[len(outer) :] == ("Y", "X", "S") and "C" not in outer:
            return _rgb_frame(path, image, index)
        return image.frame(**dict(zip(outer, index, strict=True)))

    pixels = of_frames(image.shape, image.dtype, len(outer), read, lock)
    metadata = Metadata(image.path, calibration(**steps), names, colours, notes)
    axes = "".join(letters[dim] for dim in image.dims)
    return Stack(pixels, axes, metadata, (path,), remarks=(notes,) * bool(notes))


def _holds_intensities(image: liffile.LifImageABC) -> bool:
    if image.is_flim or _MAPS.fullmatch(image.name):
        return False
    try:
        return len(set(image.dims) - {"S", "C"}) > 1 and image.dtype != np.float16
    except ValueError:  # Its channels differ in type, as an intensity and a lifetime do.
        return False


def _tell_namesakes_apart(file: liffile.LifFile) -> None:
    """Older releases of liffile keep only the last series of each name."""
    for children in file.xml_element.iter("Children"):
        seen = Counter[str]()
        for element in children.iterfind("Element[@Name]"):
            seen[name := element.get("Name")] += 1
            if seen[name] > 1:
                element.set("Name", f"{name} ({seen[name]})")


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    file, lock = resources.enter_context(liffile.LifFile(path)), threading.Lock()
    _tell_namesakes_apart(file)
    images = list(file.images)
    if not (usable := list(filter(_holds_intensities, images))):
        raise InputError("it holds no image of intensities. Export those that you need as TIFF.")
    stacks = [_open_image(path, image, lock) for image in usable]
    if others := [image.path for image in images if image not in usable]:
        left_out = f"Left out, as they are not images of intensities: {', '.join(others)}."
        stacks[0] = replace(stacks[0], remarks=(*stacks[0].remarks, left_out))
    return stacks
