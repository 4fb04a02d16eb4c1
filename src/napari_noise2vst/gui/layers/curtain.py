"""Comparing: the raw image to the left of a line that can be dragged, the result to its right."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from napari.layers import Image
from napari.viewer import Viewer
from numpy.typing import NDArray

from napari_noise2vst.gui.layers.linking import DISPLAY, GEOMETRY, LOOK, Link, like
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY
from napari_noise2vst.image.stack import Array
from napari_noise2vst.image.views import Computed

_GRIP = 12  # Screen pixels on either side of the line.


class Curtain:
    """Layers of its own, so that a result's pixels are never half raw."""

    def __init__(
        self, viewer: Viewer, pairs: Sequence[tuple[Array, Image]], on_drag: Callable[[float], None]
    ) -> None:
        self._viewer, self._on_drag = viewer, on_drag
        first = pairs[0][1]
        self._axis = viewer.dims.displayed[-1] - viewer.dims.ndim + first.ndim
        self._width = first.data.shape[self._axis]
        self._column = self._width // 2
        self.layers = [self._layer(raw, result) for raw, result in pairs]
        self._links = [
            Link(result, one, DISPLAY) for (_, result), one in zip(pairs, self.layers, strict=True)
        ]
        for layer in self.layers:
            viewer.add_layer(layer)
        viewer.mouse_drag_callbacks.append(self._drag)
        self.move_to(
            first.world_to_data(viewer.scene.camera.center[-1:] * viewer.dims.ndim)[self._axis]
            / self._width
        )

    def _layer(self, raw: Array, result: Image) -> Image:
        shape = result.data.shape
        columns = np.arange(self._width).reshape(
            [-1 if n == self._axis else 1 for n in range(len(shape))]
        )

        def halves(raw: NDArray[Any], denoised: NDArray[Any], column: NDArray[Any]) -> NDArray[Any]:
            shown = np.where(column < self._column, raw, denoised)
            return np.where(column == self._column, result.contrast_limits[1], shown)

        return Image(
            Computed(halves, raw, Current(result), np.broadcast_to(columns, shape)),
            name=f"raw | {result.name}",
            rgb=result.rgb,
            multiscale=False,
            metadata={METADATA_KEY: {"finished": False}},
            **like(result, GEOMETRY + LOOK),
        )

    @property
    def share(self) -> float:
        return float(self._column / self._width)

    def move_to(self, share: float) -> None:
        self._column = round(float(np.clip(share, 0, 1)) * self._width)
        self.refresh()

    def refresh(self) -> None:
        for layer in self.layers:
            layer.refresh(extent=False, thumbnail=False)

    def _drag(self, viewer: Viewer, event: Any) -> Iterator[None]:
        layer = self.layers[0]
        apart = abs(layer.world_to_data(event.position)[self._axis] - self._column)
        if apart * layer.scale[self._axis] * viewer.scene.camera.zoom > _GRIP:
            return
        was_panning, viewer.scene.camera.mouse_pan = viewer.scene.camera.mouse_pan, False
        yield
        while event.type == "mouse_move":
            self.move_to(layer.world_to_data(event.position)[self._axis] / self._width)
            self._on_drag(self.share)
            yield
        viewer.scene.camera.mouse_pan = was_panning

    def remove(self) -> None:
        self._viewer.mouse_drag_callbacks.remove(self._drag)
        for layer in self.layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)


class Current:
    """Whatever array a layer holds at the moment."""

    def __init__(self, layer: Image) -> None:
        self._layer, self.shape, self.dtype = layer, layer.data.shape, layer.data.dtype

    def __getitem__(self, key: Any) -> Any:
        return self._layer.data[key]
