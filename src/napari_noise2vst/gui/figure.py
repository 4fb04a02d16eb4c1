"""A figure of the plane on screen: raw, denoised and what was removed, at one contrast."""

from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image
from napari.viewer import Viewer
from numpy.typing import NDArray
from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QColor, QImage, QPainter

from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.layers.snapshot import full_resolution
from napari_noise2vst.gui.plots import save_png
from napari_noise2vst.image.calibration import Spacing, spacing
from napari_noise2vst.image.chunks import loaded
from napari_noise2vst.image.display import in_colour, round_length
from napari_noise2vst.image.stack import Array

_TITLES = ("Raw", "Denoised", "Removed")
_SHORTEST, _LONGEST = 512, 2048  # A panel's longer side, in pixels.


def _on_screen(viewer: Viewer, layer: Image, pixels: Array) -> tuple[NDArray[Any], list[Spacing]]:
    """The plane at the sliders, and its steps down and across."""
    shown = [axis - viewer.dims.ndim + layer.ndim for axis in viewer.dims.displayed[-2:]]
    shown = shown if min(shown) >= 0 else [layer.ndim - 2, layer.ndim - 1]
    stride = -(-max(pixels.shape[axis] for axis in shown) // _LONGEST)
    point = np.nan_to_num(layer.world_to_data(viewer.dims.point))
    key = tuple(
        slice(None, None, stride) if axis in shown else int(np.clip(round(at), 0, size - 1))
        for axis, (at, size) in enumerate(zip(point, pixels.shape, strict=False))
    )
    plane = loaded(pixels[key])
    steps = [spacing(layer.scale[axis], layer.units[axis]) or Spacing(1) for axis in shown]
    steps = [Spacing(step.size * stride, step.unit) for step in steps]
    return plane.swapaxes(0, 1) if shown[0] > shown[1] else plane, steps


def save_figure(viewer: Viewer, result: Result, path: Path) -> None:
    pairs = [pair for channel in result.channels for pair in channel.pairs()]
    channels = []
    for raw, layer in [pair for pair in pairs if pair[1].visible] or pairs:
        (before, steps), (after, _) = (
            _on_screen(viewer, layer, one) for one in (raw, full_resolution(layer))
        )
        table = (
            None if layer.rgb else layer.colormap.map(np.linspace(0, 1, 256) ** layer.gamma)[:, :3]
        )
        channels.append((before, after, tuple(layer.contrast_limits), table))
    panels = in_colour(channels)
    down, across = (
        count * step.size_in(steps[1].unit if step.is_time == steps[1].is_time else None)
        for count, step in zip(panels.shape[1:3], steps, strict=True)
    )
    longest = max(panels.shape[1:3]) * -(-_SHORTEST // max(panels.shape[1:3]))
    height, width = (max(1, round(longest * side / max(down, across))) for side in (down, across))
    line, gap = longest // 14, longest // 100
    picture = QImage(3 * width + 2 * gap, height + 2 * line, QImage.Format.Format_RGB32)
    picture.fill(QColor("white"))
    painter = QPainter(picture)
    font = painter.font()
    font.setPixelSize(line * 3 // 5)
    painter.setFont(font)
    for number, (panel, title) in enumerate(zip(panels, _TITLES, strict=True)):
        left, (rows, columns, _) = number * (width + gap), panel.shape
        pixels = QImage(
            data := panel.tobytes(), columns, rows, len(data) // rows, QImage.Format.Format_RGB888
        )
        painter.drawImage(QRect(left, line, width, height), pixels)
        painter.drawText(QRect(left, 0, width, line), Qt.AlignmentFlag.AlignCenter, title)
    length, below = round_length(across / 4), line + height
    bar = round(width * length / across)
    painter.fillRect(0, below + line * 2 // 5, bar, line // 5, QColor("black"))
    label = f"{length:g} {steps[1].unit or 'pixels'}"
    painter.drawText(
        QRect(bar + 2 * gap, below, 2 * width, line), Qt.AlignmentFlag.AlignVCenter, label
    )
    painter.end()
    save_png(picture, path)
