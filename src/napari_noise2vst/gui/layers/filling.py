"""A run's layers while they fill: what is on screen, and adding them in turns."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import QTimer

from napari_noise2vst.gui.layers.snapshot import full_resolution
from napari_noise2vst.image.stack import Plane, Stack

_MILLISECONDS_TO_DRAW = 30


class View:
    """Where the sliders are, for the worker's thread to read."""

    def __init__(self, viewer: Viewer, sources: Sequence[Image]) -> None:
        self._viewer, self._source, self._are_joined = viewer, sources[0], len(sources) > 1
        self.follow()

    def follow(self) -> None:
        point = np.nan_to_num(self._source.world_to_data(self._viewer.dims.point))
        sizes = full_resolution(self._source).shape
        self._index = tuple(
            int(np.clip(round(at), 0, n - 1)) for at, n in zip(point, sizes, strict=False)
        )

    def planes(self, stack: Stack) -> list[Plane]:
        sliders = dict(zip(stack.axes[self._are_joined :], self._index, strict=False))
        # Layers' channels and RGB samples have no slider: all are on screen at once.
        shown = ([sliders[a]] if a in sliders else range(stack.size(a)) for a in stack.plane_axes)
        return list(itertools.product(*shown))


def in_turns(steps: Iterator[bool], is_over: Callable[[], bool]) -> None:
    """Making, adding and first drawing a layer are slow, so the window gets a turn between."""

    def turn() -> None:
        if not is_over() and next(steps, False):
            QTimer.singleShot(_MILLISECONDS_TO_DRAW, turn)

    QTimer.singleShot(_MILLISECONDS_TO_DRAW, turn)
