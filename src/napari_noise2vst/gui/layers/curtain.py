"""Comparing: the raw image to the left of a line that can be dragged, the result to its right."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from napari.layers import Image
from napari.viewer import Viewer

from napari_noise2vst.gui.layers.linking import DISPLAY, GEOMETRY, LOOK, Link, as_deep_as, like
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, full_resolution
from napari_noise2vst.image.chunks import loaded
from napari_noise2vst.image.stack import Array
from napari_noise2vst.image.views import Lazy

_GRIP, _LINE = 12, 1.5  # In screen pixels: on either side of the line, and its least width.


class _Halves(Lazy):
    def __init__(self, raw: Array, result: Image, curtain: "Curtain") -> None:
        super().__init__(raw.shape, np.float32)
        self._raw, self._result, self._curtain = raw, result, curtain

    def _read(self, key: Any) -> Any:
        axis, column, width = self._curtain.line
        across = np.arange(self.shape[axis]).reshape(-1, *[1] * (self.ndim - axis - 1))
        beyond = np.broadcast_to(across - column, self.shape)[key]
        raw, denoised = (loaded(one[key]) for one in (self._raw, full_resolution(self._result)))
        shown = np.where(beyond < 0, raw, denoised).astype(np.float32)
        return np.where((beyond >= 0) & (beyond < width), self._result.contrast_limits[1], shown)


class Curtain:
    """Layers of its own, so that a result's pixels are never half raw."""

    def __init__(
        self, viewer: Viewer, pairs: Sequence[tuple[Array, Image]], on_drag: Callable[[float], None]
    ) -> None:
        self._viewer, self._on_drag, self._first = viewer, on_drag, pairs[0][1]
        self._shape, self.share = pairs[0][0].shape, 0.5
        centre = viewer.scene.camera.center[-1:] * viewer.dims.ndim
        self.share = float(np.clip(self._share_at(centre), 0.1, 0.9))
        self.line = self._line()
        self.layers = [
            Image(
                name=f"raw | {result.name}",
                rgb=result.rgb,
                metadata={METADATA_KEY: {"finished": False}},
                **as_deep_as(result, _Halves(raw, result, self)),
                **like(result, GEOMETRY + LOOK),
            )
            for raw, result in pairs
        ]
        self._links = [
            Link(result, one, DISPLAY) for (_, result), one in zip(pairs, self.layers, strict=True)
        ]
        for layer in self.layers:
            viewer.add_layer(layer)
        viewer.mouse_drag_callbacks.append(self._drag)
        self._events = (
            viewer.dims.events.order,
            viewer.dims.events.ndisplay,
            viewer.scene.camera.events.zoom,
        )
        for event in self._events:
            event.connect(self._follow_view)

    @property
    def _axis(self) -> int:
        """The layer's that runs across the screen."""
        dims = self._viewer.dims
        return max(0, int(dims.displayed[-1] - dims.ndim + self._first.ndim))

    def _share_at(self, position: Any) -> float:
        return float(self._first.world_to_data(position)[self._axis] / self._shape[self._axis])

    def _line(self) -> tuple[int, int, int]:
        """Its axis, its place and its width, in pixels. In a volume it would be a wall."""
        pixel = abs(self._first.scale[self._axis]) * self._viewer.scene.camera.zoom
        width = 2 ** max(0, int(np.ceil(np.log2(_LINE / pixel))))
        column = round(self.share * self._shape[self._axis])
        return self._axis, column, width if self._viewer.dims.ndisplay == 2 else 0

    def _follow_view(self, event: Any = None) -> None:
        if (line := self._line()) != self.line:
            self.line = line
            self.refresh()

    def move_to(self, share: float) -> None:
        self.share = float(np.clip(share, 0, 1))
        self._follow_view()

    def refresh(self) -> None:
        for layer in self.layers:
            layer.refresh(extent=False, thumbnail=False)

    def _drag(self, viewer: Viewer, event: Any) -> Iterator[None]:
        camera, apart = viewer.scene.camera, abs(self._share_at(event.position) - self.share)
        length = self._shape[self._axis] * abs(self._first.scale[self._axis]) * camera.zoom
        if viewer.dims.ndisplay != 2 or apart * length > _GRIP:
            return
        was_panning, camera.mouse_pan = camera.mouse_pan, False
        yield
        while event.type == "mouse_move":
            self.move_to(self._share_at(event.position))
            self._on_drag(self.share)
            yield
        camera.mouse_pan = was_panning

    def remove(self) -> None:
        self._viewer.mouse_drag_callbacks.remove(self._drag)
        for event in self._events:
            event.disconnect(self._follow_view)
        for layer in self.layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
