"""Regions that were drawn, and the pixels whose centres they hold, as ImageJ counts them.

A pixel's centre has whole coordinates, as in napari; rows come first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.measure import points_in_poly

from napari_noise2vst.noise.model import Floats

Pixels = NDArray[np.intp]  # (2, N): rows and columns.
_TIE = (1e-11, 1e-8)  # A centre on the outline belongs to the shape on its left, or above it.


def _centres(corners: Floats, shape: tuple[int, int]) -> Pixels:
    low = np.floor(corners.min(0)).clip(0, shape).astype(int)
    high = (np.ceil(corners.max(0)) + 1).clip(0, shape).astype(int)
    return np.asarray(np.indices(high - low).reshape(2, -1) + low[:, None])


@dataclass(frozen=True)
class Polygon:
    paths: Sequence[Floats]  # Each (N, 2). A path inside another is a hole.

    @property
    def corners(self) -> Floats:
        """As one path, which goes to each hole and back along the same line."""
        first, *holes = self.paths
        detours = (part for hole in holes for part in (first[:1], hole, hole[:1]))
        return np.concatenate([first, *detours, *[first[:1]] * bool(holes)])

    def pixels(self, shape: tuple[int, int]) -> Pixels:
        centres = _centres(np.concatenate(self.paths), shape)
        crossed = sum(points_in_poly(centres.T - _TIE, path) * 1 for path in self.paths)
        return centres[:, np.asarray(crossed) % 2 == 1]


@dataclass(frozen=True)
class Ellipse:
    centre: Floats
    radii: Floats  # (2, 2): from the centre to the outline, along its two axes.

    @classmethod
    def upright(cls, centre: Any, radii: Any) -> "Ellipse":
        return cls(np.asarray(centre, float), np.diag(np.broadcast_to(radii, 2)).astype(float))

    @property
    def corners(self) -> Floats:
        """Of the rectangle around it."""
        return np.asarray(self.centre + np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) @ self.radii)

    def pixels(self, shape: tuple[int, int]) -> Pixels:
        reach = np.hypot(*self.radii)
        centres = _centres(np.array([self.centre - reach, self.centre + reach]), shape)
        unit = (centres.T - self.centre) @ np.linalg.pinv(self.radii)
        return centres[:, (unit**2).sum(1) <= 1 + 1e-12]


@dataclass(frozen=True)
class Drawn:
    label: int
    outline: Polygon | Ellipse
    name: str = ""
    z: int | None = None  # The slice that it was drawn in, if that is known.
