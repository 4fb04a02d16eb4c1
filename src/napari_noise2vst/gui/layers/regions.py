"""Labels, Shapes and Points layers as regions on an image, whatever their scale and offset."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes
from napari.viewer import Viewer

from napari_noise2vst.gui.layers.linking import GEOMETRY, like
from napari_noise2vst.gui.layers.snapshot import full_resolution
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.photometry.outlines import Drawn, Ellipse, Polygon
from napari_noise2vst.photometry.placing import placed
from napari_noise2vst.photometry.regions import from_drawings, is_depth

if TYPE_CHECKING:
    from napari_noise2vst.photometry.regions import Regions

KINDS = (Labels, Shapes, Points)
_LOOK = {"face_color": "transparent", "edge_color": "yellow"}


def axes_of(image: Image, stack: Stack) -> str:
    """Those of the layer's sliders and plane. It may be one channel of `stack`."""
    return stack.axes[len(stack.axes) > len(full_resolution(image).shape) :][: image.ndim]


def _mapping(source: Layer, target: Layer) -> Floats:
    """From an index in `source`, with a 1 appended, to one in `target`. Their last axes agree."""
    corner = tuple(target.data_to_world([0] * target.ndim))

    def mapped(index: Floats) -> Any:
        world = (*corner[: -source.ndim], *source.data_to_world(index))
        return target.world_to_data(world[-target.ndim :])

    origin, *ends = (np.array(mapped(one)) for one in np.eye(source.ndim + 1, source.ndim, -1))
    return np.array([*(end - origin for end in ends), origin]).T.round(9)


def _to_labels(layer: Labels, image: Image, axes: str, stack: Stack) -> Floats:
    """napari aligns the last axes, which would lay labels without channels across them."""
    matrix, count = _mapping(image, layer), layer.ndim - 2
    own = axes.removesuffix("YX").replace("C", "")[-count:]
    shape = tuple(full_resolution(layer).shape[:count])
    if count and "C" in axes[-layer.ndim :] and shape == tuple(map(stack.size, own)):
        matrix[:count] = np.eye(len(axes) + 1)[[axes.index(axis) for axis in own]]
    return matrix


def _drawings(layer: Shapes | Points, image: Image, axes: str) -> tuple[list[Drawn], list[str]]:
    """Numbered from 1, and the numbers of those that enclose nothing."""
    matrix, plane = _mapping(layer, image), [axes.index(axis) for axis in "YX"]
    names = (
        layer.features["name"].fillna("") if "name" in layer.features else [""] * len(layer.data)
    )
    drawings, lines = [], []
    for index, (vertices, name) in enumerate(zip(layer.data, names, strict=True)):
        moved = np.atleast_2d(vertices) @ matrix[:, :-1].T + matrix[:, -1]
        corners = moved[:, plane]
        outline: Ellipse | Polygon | None = None
        if isinstance(layer, Points):
            outline = Ellipse(corners[0], matrix[plane, -3:-1].T * float(layer.size[index]) / 2)
        elif (kind := layer.shape_type[index]) == "ellipse":
            outline = Ellipse(corners.mean(0), (corners[[1, 3]] - corners[0]) / 2)
        elif kind in ("rectangle", "polygon"):
            outline = Polygon([corners])
        is_in_a_slice = "Z" in axes and matrix[axes.index("Z"), :-1].any()
        z = round(moved[:, axes.index("Z")].mean()) if is_in_a_slice else None
        drawings += [Drawn(index + 1, outline, str(name), z)] if outline else []
        lines += [] if outline else [str(index + 1)]
    return drawings, lines


def regions_of(
    layer: Layer, image: Image, stack: Stack, only: Collection[int] = ()
) -> Callable[[], "Regions"]:
    """What is left to do can be done on another thread. Of drawings, `only` some may be wanted."""
    axes = axes_of(image, stack)
    if isinstance(layer, Labels):
        return partial(
            placed, full_resolution(layer), _to_labels(layer, image, axes, stack), axes, stack
        )
    drawings, lines = _drawings(layer, image, axes)
    remarks = (f"Left out, as they are lines: {', '.join(lines)}.",) * bool(lines)
    return partial(from_drawings, drawings, stack, remarks, only)


def _in_the_plane(image: Image, count: int) -> dict[str, Any]:
    whole = like(image, GEOMETRY)
    return {name: whole[name][-count:] for name in ("scale", "translate", "units")}


def add_empty(viewer: Viewer, image: Image) -> Shapes:
    """Planar, so that its shapes show in every frame."""
    layer = viewer.add_shapes(name="regions", ndim=2, **_LOOK, **_in_the_plane(image, 2))
    layer.mode = "add_ellipse"
    return layer


def add_drawings(
    viewer: Viewer, image: Image, stack: Stack, drawings: Sequence[Drawn], name: str
) -> Shapes:
    has_slices = is_depth(stack) and all(one.z is not None for one in drawings)
    axes = axes_of(image, stack)
    axes = axes[axes.index("Z") :] if has_slices else "YX"
    shapes, kinds = [], []
    for one in drawings:
        corners = one.outline.corners
        along: dict[str, Any] = {"Y": corners[:, 0], "X": corners[:, 1], "Z": one.z or 0}
        shapes.append(np.stack(np.broadcast_arrays(*(along.get(axis, 0) for axis in axes)), 1))
        kinds.append("ellipse" if isinstance(one.outline, Ellipse) else "polygon")
    features = {"name": [one.name for one in drawings]}
    place = _in_the_plane(image, len(axes))
    layer = viewer.add_shapes(
        shapes, shape_type=kinds, name=name, features=features, **_LOOK, **place
    )
    layer.feature_defaults = {"name": ""}
    return layer
