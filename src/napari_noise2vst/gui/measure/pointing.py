"""Between a row of the table and its region in the viewer, both ways."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Image, Labels, Layer
from napari.viewer import Viewer

from napari_noise2vst.gui.layers.regions import axes_of
from napari_noise2vst.image.stack import Stack

Report = Callable[[list[int]], None]


class Pointer:
    """It reports the labels that the user picks in `layer`, and those that they move."""

    def __init__(
        self,
        viewer: Viewer,
        layer: Layer,
        image: Image,
        stack: Stack,
        on_pick: Report,
        on_edit: Report,
        beside: Sequence[Image],
    ) -> None:
        """`beside` are the layers of the result whose values are in the table."""
        self.layer, self.image, self.stack, self._viewer = layer, image, stack, viewer
        self._axes, self._on_pick, self._on_edit = axes_of(image, stack), on_pick, on_edit
        self.along = next((axis.lower() for axis in "TZ" if stack.size(axis) > 1), "")
        self._is_pointing, self._drawn = False, self._vertices()
        events = layer.events
        if isinstance(layer, Labels):
            self._slots = {
                events.selected_label: self._picked,
                events.paint: self._painted,
                events.data: self._painted,
                events.set_data: self._redrawn,
            }
        else:
            self._slots = {layer.selected_data.events.items_changed: self._picked}
            self._slots |= dict.fromkeys((events.set_data, events.data), self._redrawn)
        for one in (events, image.events):
            self._slots |= dict.fromkeys((one.scale, one.translate, one.affine), self._painted)
        self._slots |= {one.events.data: self._painted for one in beside}
        for signal, slot in self._slots.items():
            signal.connect(slot)
        viewer.mouse_drag_callbacks.append(self._click)

    def detach(self) -> None:
        for signal, slot in self._slots.items():
            signal.disconnect(slot)
        self._viewer.mouse_drag_callbacks.remove(self._click)

    def _vertices(self) -> bytes:
        layer = self.layer
        if isinstance(layer, Labels):  # An undo has no event of its own.
            return str(len(getattr(layer, "_redo_history", ()))).encode()
        parts = [*layer.data, getattr(layer, "size", ())]
        return b"".join(np.asarray(part).tobytes() for part in parts)

    @property
    def _selected(self) -> list[int]:
        if isinstance(self.layer, Labels):
            return [int(self.layer.selected_label)]
        return sorted(index + 1 for index in self.layer.selected_data)

    def _picked(self, *_: object) -> None:
        if not self._is_pointing and (labels := self._selected):
            self._on_pick(labels)

    def _painted(self, *_: object) -> None:
        self._on_edit([])

    def _redrawn(self, *_: object) -> None:
        # napari also redraws them for every frame and every change of selection.
        if (drawn := self._vertices()) != self._drawn:
            self._drawn = drawn
            self._on_edit([] if isinstance(self.layer, Labels) else self._selected)

    def _click(self, viewer: Viewer, event: Any) -> Iterator[None]:
        """While panning, a click without a drag picks the region under it."""
        position = event.position
        yield
        if (
            event.type == "mouse_release"
            and self.layer.mode == "pan_zoom"
            and viewer.dims.ndisplay == 2
        ):
            found = self.layer.get_value(position, world=True)
            found = (
                found[-1 if isinstance(self.layer, Labels) else 0]
                if isinstance(found, tuple)
                else found
            )
            if found is not None and (label := int(found) + (not isinstance(self.layer, Labels))):
                self._on_pick([label])

    @property
    def _position(self) -> dict[str, int]:
        index = np.nan_to_num(self.image.world_to_data(self._viewer.dims.point))
        return {
            axis: int(np.clip(round(at), 0, self.stack.size(axis) - 1))
            for axis, at in zip(self._axes, index, strict=True)
        }

    def _go_to(self, place: dict[str, Any]) -> Any:
        index = self._position | {axis: at for axis, at in place.items() if axis in self._axes}
        world, dims = self.image.data_to_world(list(index.values())), self._viewer.dims
        dims.point = (*dims.point[: -len(world)], *world)
        return world

    @property
    def frame(self) -> int:
        return self._position[self.along.upper()]

    @frame.setter
    def frame(self, number: int) -> None:
        self._go_to(
            {self.along.upper(): np.clip(number, 0, self.stack.size(self.along.upper()) - 1)}
        )

    def rows_of(self, table: pd.DataFrame, labels: list[int], channel: int) -> list[int]:
        """For each label, its row nearest to the plane on screen. `channel` is the layer's."""
        names = {"channel": channel} | {
            "channel" if axis == "C" else axis.lower(): at for axis, at in self._position.items()
        }
        rows = np.flatnonzero(table["label"].isin(labels))
        own = table.iloc[rows].reset_index()
        apart = sum(
            abs(own[name] - at) for name, at in names.items() if name in table and name not in "yx"
        )
        return [int(rows[n]) for n in pd.Series(apart).groupby(own["label"]).idxmin()]

    def point_at(self, rows: pd.DataFrame) -> None:
        last, self._is_pointing = rows.iloc[-1], True
        try:
            place = {name.upper(): last[name] for name in rows.columns if len(name) == 1}
            world = self._go_to(
                place | {"C": last["channel"], "Z": last.get("z", last.get("z_centre", 0))}
            )
            dims = self._viewer.dims
            shown = [world[max(0, axis - dims.ndim + len(world))] for axis in dims.displayed]
            self._viewer.scene.camera.center = tuple(shown)
            if isinstance(self.layer, Labels):
                self.layer.selected_label = int(last["label"])
            else:
                self.layer.selected_data = set(rows["label"] - 1)
            self._viewer.layers.selection.active = self.layer
        finally:
            self._is_pointing = False
