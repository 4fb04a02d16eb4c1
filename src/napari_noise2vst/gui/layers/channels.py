"""One source layer's result: its pixels, and the layers that show them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image

from napari_noise2vst.gui.layers.linking import DISPLAY, GEOMETRY, LOOK, Link, as_deep_as, like
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, Snapshot, full_resolution
from napari_noise2vst.image.stack import Array
from napari_noise2vst.image.views import Computed, removed, sliced

_PLACE = ("scale", "translate", "units")


class Channel:
    """`full` is the result at full strength, or None for a layer that was left as it is."""

    def __init__(self, source: Image, full: Array | None, key: tuple[slice, ...]) -> None:
        self.source, self.full, self.raw = source, full, sliced(full_resolution(source), key)
        self.layers: dict[Image, tuple[int, ...]] = {}  # With the index that each was split at.
        self.extras: dict[str, Image] = {}
        self.error: Array | None = None
        self._corner, self._strength = [part.start or 0 for part in key], 1.0
        self._links: dict[Image, Link] = {}
        self._made: dict[str, Any] = {"finished": False}
        if full is not None:
            layer = self._layer(
                self.result, "(unfinished)", _PLACE + DISPLAY, visible=False, **like(source, LOOK)
            )
            layer.contrast_limits_range = source.contrast_limits_range
            self.layers[layer] = ()

    def _layer(self, data: Array, suffix: str, linked: tuple[str, ...], **look: Any) -> Image:
        source = self.source
        layer = Image(
            name=f"{source.name} {suffix}",
            rgb=source.rgb,
            metadata={METADATA_KEY: self._made},
            **as_deep_as(source, data),
            **like(source, GEOMETRY, self._corner),
            **look,
        )
        self._links[layer] = Link(source, layer, linked, self._corner)
        return layer

    def _blended(self, function: Callable[..., Any], unblended: Array) -> Array:
        """`function` takes `unblended`, and what a lower strength puts back."""
        if self._strength == 1 or self.full is None:
            return (
                unblended if isinstance(unblended, np.ndarray) else Computed(np.asarray, unblended)
            )
        share = 1 - self._strength
        return Computed(
            lambda own, *pair: function(own, share * removed(*pair)), unblended, self.raw, self.full
        )

    @property
    def result(self) -> Array:
        return self.raw if self.full is None else self._blended(np.add, self.full)

    @property
    def uncertainty(self) -> Array:
        unknown = np.broadcast_to(np.float32(np.nan), self.raw.shape)
        return unknown if self.error is None else self._blended(np.hypot, self.error)

    def _extra(self, kind: str) -> Any:
        data = (
            Computed(removed, self.raw, self.result)
            if kind == "removed noise"
            else self.uncertainty
        )
        return (
            sliced(data, (*[slice(None)] * (len(data.shape) - 1), slice(3)))
            if self.source.rgb
            else data
        )

    def add_extra(self, kind: str, **look: Any) -> Image:
        self.extras[kind] = self._layer(self._extra(kind), kind, _PLACE, **look)
        self.store(self._made)
        return self.extras[kind]

    def set_strength(self, strength: float) -> None:
        self._strength = strength
        for layer, index in self.layers.items():
            layer.data = as_deep_as(layer, sliced(self.result, index))["data"]
        for kind, layer in self.extras.items():
            layer.data = as_deep_as(layer, self._extra(kind))["data"]

    def pairs(self) -> list[tuple[Array, Image]]:
        """Each layer, with its raw pixels."""
        return [(sliced(self.raw, index), layer) for layer, index in self.layers.items()]

    def store(self, made: dict[str, Any]) -> None:
        self._made = made | {"steps": list(map(str, Snapshot.of(self.source).steps))}
        for layer in self.layers:
            layer.metadata = layer.metadata | {METADATA_KEY: self._made}
        for layer in self.extras.values():
            layer.metadata[METADATA_KEY] = self._made | {
                "record": {},
                "input_dtype": "float32",
                "run": ("", 0),
            }

    def snapshot(self) -> Snapshot:
        return replace(Snapshot.of(self.source), data=self.result, made=self._made)

    def adopt(self, layer: Image, index: int) -> None:
        if () not in self.layers.values() and full_resolution(layer).shape == self.raw.shape[1:]:
            self.layers[layer] = (index,)

    def forget(self, layer: Image) -> None:
        self.layers.pop(layer, None)
        self._links.pop(layer, None)
        self.extras = {kind: one for kind, one in self.extras.items() if one is not layer}
