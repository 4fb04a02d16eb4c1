"""Giving layers the scale that their file or the user knows, so that volumes are not squashed."""

from collections.abc import Sequence

import numpy as np
from napari.layers import Image
from napari.viewer import Viewer

from napari_noise2vst.image.calibration import Spacing, spacing
from napari_noise2vst.image.stack import Stack


def _wanted(source: Image, axes: str, stack: Stack) -> list[Spacing | None]:
    """None where it stays. Lengths get one unit, and only if the pixel's is known."""
    known, across = stack.metadata.calibration, stack.metadata.calibration.get("X")
    wanted = []
    for axis, size, unit in zip(axes, source.scale, source.units, strict=False):
        step = known.get(axis)
        if step and axis != "T":
            is_alike = across and across.unit and step.unit
            step = Spacing(step.size_in(across.unit), across.unit) if across and is_alike else None
        own = spacing(size, unit)
        is_set = (
            own
            and step
            and own.unit
            and own.is_time == step.is_time
            and np.isclose(own.size_in(step.unit), step.size)
        )
        wanted.append(step if step and step.unit and not is_set else None)
    return wanted


def calibrate(viewer: Viewer, sources: Sequence[Image], stack: Stack) -> None:
    """Results follow their source. Drawings and the view stay where they are on it."""
    first = sources[0]
    if not any(wanted := _wanted(first, stack.axes[len(sources) > 1 :], stack)):
        return
    before, camera = np.array(first.scale), viewer.scene.camera
    scale = np.array(
        [step.size if step else size for step, size in zip(wanted, before, strict=True)]
    )
    units = [
        step.unit_name if step else unit for step, unit in zip(wanted, first.units, strict=True)
    ]
    factors = np.r_[np.ones(viewer.dims.ndim + 1), scale / before]
    point = np.array(viewer.dims.point) * factors[-viewer.dims.ndim :]
    shown = np.r_[1, 1, factors[-viewer.dims.ndim :][list(viewer.dims.displayed)]][-3:]
    drawn = [
        layer
        for layer in viewer.layers
        if not isinstance(layer, Image) and layer.units == first.units[-layer.ndim :]
    ]
    for layer in (*sources, *drawn):
        own = factors[-layer.ndim :]
        layer.units, layer.scale = units[-layer.ndim :], np.array(layer.scale) * own
        if np.any(layer.translate):
            layer.translate = np.array(layer.translate) * own
    viewer.dims.point = tuple(point)
    camera.center, camera.zoom = tuple(np.array(camera.center) * shown), camera.zoom / shown[-1]
