"""Keeping a layer made from another in its place, and displayed as it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Image

from napari_noise2vst.image.views import sliced

GEOMETRY = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
DISPLAY = ("contrast_limits", "gamma", "colormap")
LOOK = (*DISPLAY, "blending", "opacity", "interpolation2d", "rendering")


def like(source: Image, names: Sequence[str], corner: Sequence[int] = ()) -> dict[str, Any]:
    """`source`'s properties, for a layer whose first pixel is its pixel at `corner`."""
    copied = {name: getattr(source, name) for name in names}
    if "affine" in copied:
        copied["affine"] = source.affine.affine_matrix.copy()
    if "translate" in copied and any(corner):
        world = source.data_to_world(corner[: source.ndim])
        copied["translate"] = source.affine.inverse(np.array(world))
    return copied


class Link:
    """Changes to either layer's `names` reach the other; a part's place follows its source."""

    def __init__(
        self, source: Image, made: Image, names: Sequence[str], corner: Sequence[int] = ()
    ) -> None:
        self._source, self._made, self._corner = source, made, corner
        self._is_copying = False
        for layer in (source, made):
            for name in names:
                getattr(layer.events, name).connect(self._copy)

    def _copy(self, event: Any) -> None:
        if self._is_copying or (event.type == "translate" and event.source is self._made):
            return
        self._is_copying = True
        try:
            other = self._made if event.source is self._source else self._source
            setattr(other, event.type, getattr(event.source, event.type))
            if event.type in ("scale", "translate"):
                self._made.translate = like(self._source, ["translate"], self._corner)["translate"]
        finally:
            self._is_copying = False


def as_deep_as(source: Image, pixels: Any) -> dict[str, Any]:
    """For a layer of `pixels` with the levels of a multiscale `source`, which are never stored."""
    strides = np.rint(source.downsample_factors[1:]).astype(int) if source.multiscale else []
    levels = [pixels]
    for row in strides:
        level = sliced(pixels, tuple(slice(None, None, int(step)) for step in row))
        levels += [level] * (level.size < levels[-1].size)
    return {"data": levels if len(levels) > 1 else pixels, "multiscale": len(levels) > 1}
