"""What a TIFF's plain tags, ImageJ's header and OME-XML say of a series."""

import re
from typing import Any

import numpy as np
import tifffile

from napari_noise2vst.image.axes import UNKNOWN
from napari_noise2vst.image.calibration import Spacing, calibration, spacing
from napari_noise2vst.image.metadata import INVERTED_GREY, Metadata, in_tables
from napari_noise2vst.io.readers import ome_xml
from napari_noise2vst.io.readers.tiff_makers import makers_metadata

_PRINTERS_DOTS_PER_INCH = (1, 2.54, 72, 75, 96, 100, 120, 144, 150, 200, 300, 600, 1200)
_SIGNED = 32768  # ImageJ holds signed 16-bit pixels with this added, and calibrates it away.


def axes_of(series: tifffile.TiffPageSeries) -> str:
    """With "?" for those that the file does not name."""
    letters = re.sub("[IQ]", UNKNOWN, series.axes)
    if "S" in letters:
        samples = series.shape[letters.index("S")]
        page = series.keyframe
        is_colour = page.photometric in (2, 6) and samples <= 4
        # tifffile itself has long saved any 3 or 4 planes as RGB, and called the fourth alpha.
        is_default = series.kind == "shaped" and samples == 4 and series.dtype != np.uint8
        is_default |= series.kind == "shaped" and not letters.endswith("S")
        is_default |= (page.parent.imagej_metadata or {}).get("channels") == samples
        has_alpha = any(page.extrasamples)
        if (
            is_default
            or (samples == 4 and not has_alpha)
            or not (is_colour or (samples == 2 and has_alpha))
        ):
            letters = letters.replace("S", UNKNOWN if "C" in letters else "C")
    return letters


def _from_resolution(page: Any, x_unit: object, y_unit: object) -> dict[str, Spacing]:
    per_unit_x, per_unit_y = page.resolution
    if not (per_unit_x and per_unit_y):
        return {}
    return calibration(X=spacing(1 / per_unit_x, x_unit), Y=spacing(1 / per_unit_y, y_unit))


def _from_tags(page: Any) -> dict[str, Spacing]:
    unit = {2: "in", 3: "cm"}.get(page.resolutionunit)
    dots_per_inch = page.resolution[0] * (2.54 if unit == "cm" else 1)
    is_for_print = np.isclose(dots_per_inch, _PRINTERS_DOTS_PER_INCH, rtol=0.005).any()
    if unit is None or is_for_print or (unit == "in" and dots_per_inch < 1200):
        return {}
    return {
        axis: Spacing(s.size_in("µm"), "µm")
        for axis, s in _from_resolution(page, unit, unit).items()
    }


def _from_imagej(header: dict[str, Any], page: Any) -> Metadata:
    unit = header.get("unit")
    steps = _from_resolution(page, unit, header.get("yunit", unit)) if unit else {}
    depth = header.get("spacing", 1 if unit and "slices" in header else None)
    steps |= calibration(
        Z=spacing(depth, header.get("zunit", unit)),
        T=spacing(header.get("finterval"), header.get("tunit", "s")),
    )
    count = header.get("channels", 1)
    labels = header.get("Labels", [])
    labels = [labels] if isinstance(labels, str) else labels
    # Labels that change from plane to plane name the planes, not the channels.
    is_per_channel = all(label and label == labels[i % count] for i, label in enumerate(labels))
    names = tuple(labels[:count]) if is_per_channel else ()
    ends = header.get("Ranges", [header[key] for key in ("min", "max") if key in header] * count)
    ranges = np.reshape(ends[: len(ends) // 2 * 2], (-1, 2))[:count] - _SIGNED * (
        page.dtype == np.int16
    )
    intensity = {
        key: value for key, value in header.items() if re.fullmatch(r"cf|c\d|vunit|zeroclip", key)
    }
    if page.dtype == np.int16 and intensity.get("cf") == 0:
        # Its line starts from the shifted values, and ours are the signed ones.
        intensity["c0"] = intensity.get("c0", 0) + _SIGNED * intensity.get("c1", 1)
    tables = np.reshape(header.get("LUTs", []), (-1, 768)).astype(np.uint8)
    return in_tables([table.tobytes() for table in tables]) | Metadata(
        calibration=steps,
        channel_names=names,
        notes=str(header.get("Info", "")),
        ranges=tuple((low, high) for low, high in ranges.tolist()),
        mode=str(header.get("mode", "")),
        intensity=intensity,
    )


def _display(page: Any) -> Metadata:
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        return in_tables([INVERTED_GREY])
    if page.colormap is None:
        return Metadata()
    table = page.colormap[:, :: max(1, page.colormap.shape[1] // 256)]
    table = table >> 8 if table.max() > 255 else table
    return in_tables([table.astype(np.uint8).tobytes()] if table.shape == (3, 256) else [])


def metadata_of(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, number: int) -> Metadata:
    """OME-XML counts most, then ImageJ's header, then the maker's tags or the plain ones."""
    page = series.keyframe
    found = _display(page) | (
        makers_metadata(tiff, series) or Metadata(calibration=_from_tags(page))
    )
    if tiff.imagej_metadata:
        found |= _from_imagej(tiff.imagej_metadata, page)
    if tiff.ome_metadata and (from_xml := ome_xml.read_images(tiff.ome_metadata)):
        same_name = [image for image in from_xml if image.name == series.name]
        found |= same_name[0] if len(same_name) == 1 else from_xml[min(number, len(from_xml) - 1)]
    elif tiff.flags <= {"uniform", "multipage"} and page.description and not page.is_scanimage:
        found |= Metadata(notes=page.description)
    return found
