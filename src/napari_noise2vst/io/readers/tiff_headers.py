"""What a TIFF's header says of axes, calibration and channels, in each maker's dialect."""

import re
from typing import Any

import numpy as np
import tifffile

from napari_noise2vst.image.axes import UNKNOWN, guess_axes
from napari_noise2vst.image.calibration import Spacing, calibration, spacing
from napari_noise2vst.image.metadata import Metadata, colour_of
from napari_noise2vst.io.readers import ome_xml

_PRINTERS_DOTS_PER_INCH = (1, 2.54, 72, 75, 96, 100, 120, 144, 150, 200, 300, 600, 1200)


def axes_of(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> str:
    letters = re.sub("[IQ]", "T" if tiff.is_scanimage else UNKNOWN, series.axes, count=1)
    letters = re.sub("[IQ]", UNKNOWN, letters)
    if "S" in letters:
        samples = series.shape[letters.index("S")]
        page = series.keyframe
        is_colour = page.photometric in (2, 6) and samples <= 4
        # tifffile itself has long saved any 3 or 4 planes as RGB, and called the fourth alpha.
        is_default = series.kind == "shaped" and samples == 4 and series.dtype != np.uint8
        is_default |= series.kind == "shaped" and not letters.endswith("S")
        has_alpha = any(page.extrasamples)
        if (
            is_default
            or (samples == 4 and not has_alpha)
            or not (is_colour or (samples == 2 and has_alpha))
        ):
            letters = letters.replace("S", UNKNOWN if "C" in letters else "C")
    return guess_axes(series.shape, letters)


def _from_resolution(page: Any, x_unit: object, y_unit: object) -> dict[str, Spacing]:
    per_unit_x, per_unit_y = page.resolution
    if not (per_unit_x and per_unit_y):
        return {}
    return calibration(X=spacing(1 / per_unit_x, x_unit), Y=spacing(1 / per_unit_y, y_unit))


def _from_tags(tiff: tifffile.TiffFile, page: Any) -> dict[str, Spacing]:
    # Prairie's OME files carry MetaMorph tags whose calibration is not the image's.
    if (
        tiff.is_stk
        and not tiff.is_ome
        and (stk := tiff.stk_metadata or {}).get("SpatialCalibration")
    ):
        unit = stk.get("CalibrationUnits")
        return calibration(**{axis: spacing(stk.get(f"{axis}Calibration"), unit) for axis in "XY"})
    if tiff.is_lsm and (lsm := tiff.lsm_metadata):
        sizes = {axis: spacing(lsm[f"VoxelSize{axis}"] * 1e6, "µm") for axis in "XYZ"}
        return calibration(**sizes, T=spacing(lsm.get("TimeIntervall"), "s"))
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
    tables = np.reshape(header.get("LUTs", []), (-1, 3, 256))
    colours = tuple(colour_of(table.T) for table in tables)
    names = tuple(labels[:count]) if is_per_channel else ()
    return Metadata("", steps, names, colours, str(header.get("Info", "")))


def _from_scanimage(page: Any) -> Metadata:
    rate = re.search(r"[fF]rameRate ?= ?([\d.]+)", page.description + page.software)
    return Metadata(
        calibration=calibration(T=spacing(rate and float(rate[1]) and 1 / float(rate[1]), "s"))
    )


def metadata_of(tiff: tifffile.TiffFile) -> list[Metadata]:
    """One record per series. OME-XML counts most, then ImageJ's header, then plain tags."""
    from_xml = ome_xml.read_images(tiff.ome_metadata) if tiff.ome_metadata else []
    records = []
    for number, series in enumerate(tiff.series):
        page = series.keyframe
        found = Metadata(calibration=_from_tags(tiff, page))
        if tiff.imagej_metadata:
            found |= _from_imagej(tiff.imagej_metadata, page)
        if tiff.is_scanimage:
            found |= _from_scanimage(page)
        if from_xml:
            same_name = [image for image in from_xml if image.name == series.name]
            found |= (
                same_name[0] if len(same_name) == 1 else from_xml[min(number, len(from_xml) - 1)]
            )
        records.append(found)
    return records
