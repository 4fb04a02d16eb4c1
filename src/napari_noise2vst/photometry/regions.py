"""Which regions lie in which plane of a stack."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.photometry.footprints import REACH, Footprints
from napari_noise2vst.photometry.outlines import Drawn

Position = Mapping[str, int]
_SLICES_KEPT = 512  # Objects that run through Z are met again at every time point.


@dataclass(frozen=True)
class Regions:
    at: Callable[[Position], Footprints | None]  # None for a plane without any.
    run_through_z: bool = False
    names: Mapping[int, str] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()


def is_depth(stack: Stack) -> bool:
    """Whether Z is surely that. An unnamed axis may as well be time."""
    is_told = "Z" in stack.metadata.calibration or not stack.are_axes_guessed
    return stack.size("Z") > 1 and (is_told or stack.size("T") > 1)


def _footprints(plane: NDArray[Any]) -> Footprints | None:
    rows, columns = np.nonzero(plane)
    labels = plane[rows, columns]
    if not (np.isfinite(labels) & (labels > 0)).all() or (labels.astype(np.int64) != labels).any():
        raise InputError(
            "The regions are not whole numbers from 0 up, so they are no labels. Give a label "
            "image, with 0 for no region."
        )
    shape = plane.shape[0], plane.shape[1]
    return Footprints.of(labels.astype(np.int64), rows, columns, shape) if len(rows) else None


def from_planes(axes: str, read: Callable[[Position], NDArray[Any]]) -> Regions:
    """Labels that `read` gives a plane at a time, and that differ along `axes`."""
    last: list[Any] = [None, None]

    @lru_cache(_SLICES_KEPT if axes == "Z" else 1)
    def at(index: tuple[int, ...]) -> Footprints | None:
        plane = read(dict(zip(axes, index, strict=True)))
        if not np.array_equal(plane, last[0]):
            last[:] = plane, _footprints(plane)
        found: Footprints | None = last[1]
        return found

    return Regions(lambda position: at(tuple(map(position.__getitem__, axes))), "Z" in axes)


def from_labels(labels: Any, stack: Stack) -> Regions:
    """Labels of the shape of a plane, of a volume, or of the image less its channels."""
    if not hasattr(labels, "shape"):
        labels = np.asarray(labels)
    labels = labels.data if hasattr(labels, "dims") else labels
    if labels.dtype == bool:
        labels = labels.astype(np.uint8)
    whole = "".join(axis for axis in stack.axes if axis not in "CS")
    kinds = ["".join(axis for axis in whole if axis in kept) for kept in ("YX", whole, "ZYX")]
    shapes = {tuple(map(stack.size, axes)): axes for axes in reversed(kinds)}
    if (axes := shapes.get(tuple(labels.shape))) is None:
        raise InputError(
            f"The regions have shape {tuple(labels.shape)}, and the image, with axes {stack.axes}, "
            f"{tuple(stack.data.shape)}. Give labels of shape {' or '.join(map(str, shapes))}, or "
            "name the image's axes."
        )
    own = Stack(labels, axes)
    return from_planes(own.plane_axes, lambda position: own.read(tuple(position.values())))


def _near(drawings: Sequence[Drawn], labels: Collection[int]) -> list[Drawn]:
    """Those with the `labels`, and all that could take some of their background."""
    boxes = np.array([[one.outline.corners.min(0), one.outline.corners.max(0)] for one in drawings])
    wanted = boxes[[one.label in labels for one in drawings]]
    gaps = np.maximum(boxes[:, None, 0] - wanted[:, 1], wanted[:, 0] - boxes[:, None, 1]).max(2)
    return list(itertools.compress(drawings, (gaps <= 2 * REACH).any(1)))


def from_drawings(
    drawings: Sequence[Drawn],
    stack: Stack,
    remarks: tuple[str, ...] = (),
    only: Collection[int] = (),
) -> Regions:
    """Each is measured at every time point, and in every slice unless it belongs to one.

    If `only` some labels are wanted, the figures of any others are not to be used.
    """
    shape, keeps_slices = stack.plane_shape, is_depth(stack)
    drawings = _near(drawings, only) if only and drawings else drawings
    placed = [(one, one.outline.pixels(shape)) for one in drawings]
    if outside := [
        one.name or str(one.label)
        for one, pixels in placed
        if not pixels.size or (keeps_slices and not 0 <= (one.z or 0) < stack.size("Z"))
    ]:
        remarks += (f"Left out, as they hold no pixel of the image: {', '.join(outside)}.",)
    slices = {one.z for one in drawings if keeps_slices}

    @lru_cache(_SLICES_KEPT)
    def at(z: int | None) -> Footprints | None:
        here = [
            np.vstack([np.full(pixels.shape[1], one.label), pixels])
            for one, pixels in placed
            if pixels.size and (not keeps_slices or one.z in (z, None))
        ]
        labels, rows, columns = np.hstack(here) if here else np.zeros((3, 0))
        return Footprints.of(labels, rows, columns, shape) if here else None

    names = {one.label: one.name for one in drawings if one.name}
    return Regions(
        lambda position: at(position["Z"] if position.get("Z", -1) in slices else None),
        names=names,
        remarks=remarks,
    )
