"""What makers' software says of a TIFF in its own tags, or in a file beside it."""

from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as XML

import numpy as np
import tifffile

from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.metadata import Metadata

_HARMONY_TAG = 65500
_NIS_TAGS = (65326, 65325, 65330)  # The pixel size, and two that mark an export of NIS-Elements.


def _plane_info(tiff: tifffile.TiffFile) -> dict[str, Any]:
    return dict((tiff.metaseries_metadata or {}).get("PlaneInfo", {}))


def is_thumbnail(tiff: tifffile.TiffFile) -> bool:
    return _plane_info(tiff).get("image-name") == "HTSThumbHTS"


def _metaseries(tiff: tifffile.TiffFile) -> Metadata:
    info = _plane_info(tiff)
    unit = info.get("spatial-calibration-units")
    steps = {axis: spacing(info.get(f"spatial-calibration-{axis.lower()}"), unit) for axis in "XY"}
    name = info.get("_IllumSetting_") or info.get("image-name")
    return Metadata(
        "",
        calibration(**steps) if info.get("spatial-calibration-state") else {},
        (str(name),) * bool(name),
    )


def _stk(tiff: tifffile.TiffFile, axes: str) -> Metadata:
    stk = tiff.stk_metadata or {}
    unit = stk.get("CalibrationUnits")
    steps = {
        axis: spacing(stk.get(f"{axis}Calibration"), unit)
        for axis in "XY"
        if stk.get("SpatialCalibration")
    }
    if "Z" in axes and len(distances := stk.get("ZDistance", ())):
        steps["Z"] = spacing(np.median(distances), "µm")
    if "T" in axes and len(times := stk.get("TimeCreated", ())) > 1:
        steps["T"] = spacing(np.median(np.diff(times)) / 1000, "s")
    return Metadata(calibration=calibration(**steps))


def _lsm(lsm: dict[str, Any], axes: str) -> Metadata:
    steps = {axis: spacing(lsm[f"VoxelSize{axis}"] * 1e6, "µm") for axis in "XYZ" if axis in axes}
    shown = lsm.get("ChannelColors") or {}
    return Metadata(
        calibration=calibration(**steps, T=spacing(lsm.get("TimeIntervall"), "s")),
        channel_names=tuple(shown.get("ColorNames", ())),
        colours=tuple((red, green, blue) for red, green, blue, _ in shown.get("Colors", ())),
    )


@lru_cache(maxsize=2)
def _harmony_index(path: Path, modified: int) -> dict[str, Metadata]:
    """By file name. Newer releases describe each channel once, and not in each image."""
    root = XML.parse(path).getroot()
    by_channel = {
        one.get("ChannelID"): one for one in root.iterfind(".//{*}Entry[{*}ImageResolutionX]")
    }
    found = {}
    for image in root.iterfind("{*}Images/{*}Image"):
        entry = by_channel.get(image.findtext("{*}ChannelID"), image)
        steps = {
            axis: spacing(float(entry.findtext(f"{{*}}ImageResolution{axis}") or 0) * 1e6, "µm")
            for axis in "XY"
        }
        name = entry.findtext("{*}ChannelName")
        found[Path(image.findtext("{*}URL") or "").name] = Metadata(
            "", calibration(**steps), (str(name),) * bool(name)
        )
    return found


def _harmony(path: Path) -> Metadata:
    """Operetta and Opera, whose resolution tags hold the camera's pixel and not the specimen's."""
    for folder in (path.parent, path.parent.parent / "index"):
        for index in sorted([*folder.glob("Index.idx.xml"), *folder.glob("Index.xml")]):
            return _harmony_index(index, index.stat().st_mtime_ns).get(path.name, Metadata())
    return Metadata()


def makers_metadata(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> Metadata | None:
    """None for a file of no known maker, whose plain tags must serve."""
    # Prairie's OME files carry MetaMorph tags whose calibration is not the image's.
    if tiff.is_stk and not tiff.is_ome:
        return _stk(tiff, series.axes)
    if tiff.is_metaseries:
        return _metaseries(tiff)
    if tiff.is_lsm and tiff.lsm_metadata:
        return _lsm(tiff.lsm_metadata, series.axes)
    if all(code in series.keyframe.tags for code in _NIS_TAGS):
        size = spacing(series.keyframe.tags.valueof(_NIS_TAGS[0]), "µm")
        return Metadata(calibration=calibration(X=size, Y=size))
    if "Harmony" in str(series.keyframe.tags.valueof(_HARMONY_TAG, "")):
        return _harmony(Path(tiff.filehandle.path))
    return None
