"""Regions from a file: ImageJ's ROIs, or a label image."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import roifile
from roifile import ROI_TYPE

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.reading import blaming, open_stacks
from napari_noise2vst.photometry.outlines import Drawn, Ellipse, Polygon
from napari_noise2vst.photometry.regions import Regions, from_drawings, from_labels

ROI_SUFFIXES = (".roi", ".zip")
APERTURE = 3.0  # Pixels: the radius within which a point is measured.
_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED, ROI_TYPE.RECT)


def _rounded(low: Any, high: Any, diameter: float) -> Polygon:
    if not diameter:
        return Polygon([np.array([low, (low[0], high[1]), high, (high[0], low[1])])])
    radii = np.minimum(diameter, high - low) / 2
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False) + np.pi / 128
    around = np.c_[np.sin(angles), np.cos(angles)]
    return Polygon([np.where(around > 0, high - radii, low + radii) + radii * around])


def _outlines(roi: Any) -> list[Polygon | Ellipse]:
    """None for a line or an angle. ImageJ counts from a pixel's corner, and columns first."""
    low, high = np.array([[roi.top, roi.left], [roi.bottom, roi.right]]) - 0.5
    if roi.roitype == ROI_TYPE.POINT:  # Points alone are counted from the centre.
        return [Ellipse.upright(point[::-1], APERTURE) for point in roi.coordinates()]
    if roi.roitype == ROI_TYPE.OVAL:
        return [Ellipse.upright((low + high) / 2, (high - low) / 2)]
    if roi.roitype == ROI_TYPE.RECT and roi.multi_coordinates is None:
        return [_rounded(low, high, roi.rounded_rect_arc_size)]
    paths = [np.asarray(path, float)[:, ::-1] - 0.5 for path in roi.coordinates(multi=True)]
    return [Polygon(paths)] if roi.roitype in _AREAS else []


def read_rois(path: Path, stack: Stack) -> tuple[list[Drawn], tuple[str, ...]]:
    """Numbered from 1 in the file's order, each point of a ROI as a region; and any remark."""
    labels, drawings, lines = itertools.count(1), list[Drawn](), []
    with blaming(path, "ImageJ ROIs"):
        rois = roifile.roiread(path)
        for roi in rois if isinstance(rois, list) else [rois]:
            is_plain_stack = stack.planes_per_channel * stack.channel_count == stack.size("Z")
            z = (roi.z_position or roi.position * is_plain_stack) - 1
            outlines = _outlines(roi)
            drawings += [
                Drawn(next(labels), one, roi.name, z if z >= 0 else None) for one in outlines
            ]
            lines += [roi.name] * (not outlines)
    remark = (
        f"Left out, as they are lines: {', '.join(lines)}. ImageJ's Line to Area converts them."
    )
    return drawings, (remark,) * bool(lines)


@contextmanager
def open_regions(path: Path, stack: Stack) -> Iterator[Regions]:
    if path.suffix.lower() in ROI_SUFFIXES:
        drawings, remarks = read_rois(path, stack)
        yield from_drawings(drawings, stack, remarks)
        return
    with open_stacks(path) as (labels, *_):
        if labels.size("S") > 1:
            raise InputError(f"{path} is a colour picture. Save the labels as numbers.")
        yield from_labels(labels.data, stack)
