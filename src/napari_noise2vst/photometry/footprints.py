"""The pixels of each region in one plane, and of the background around it."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_noise2vst.image.stack import Rectangle
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise.model import Floats

GAP, REACH = 2, 8  # In pixels from a region: where its blur has faded, and its background ends.
_LAGS, _NEGLIGIBLE = 5, 0.003


def _at_every_lag(first: float, second: float) -> Floats:
    """From 0 to `_LAGS`, continued so that a blur and an afterglow both come out exact."""
    lags = np.arange(_LAGS + 1)
    known = np.pad([1, first, second], (0, _LAGS - 2))
    if min(first, second) <= 0:
        return known
    bend = min(0, np.log(second / first**2))
    return np.where(lags > 2, np.exp(lags * np.log(first) + bend * lags * (lags - 1) / 2), known)


@dataclass(frozen=True, eq=False)
class Footprints:
    """Groups of pixels within `box`: one for each of the `labels`, then one for its background."""

    labels: NDArray[Any]
    box: Rectangle
    groups: NDArray[np.intp]  # For each pixel that is listed, in rising order.
    places: NDArray[np.intp]  # Of those pixels in the flattened box.
    at_edge: NDArray[np.bool_]

    @classmethod
    def of(cls, labels: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> "Footprints":
        """From each pixel's label and place. Regions may overlap.

        A background pixel serves the nearest region, so no two errors share one.
        """
        labels, owners = np.unique(labels, return_inverse=True)
        top, left = (max(0, int(along.min()) - REACH) for along in (rows, columns))
        bottom, right = np.minimum([rows.max() + REACH + 1, columns.max() + REACH + 1], shape)
        painted = np.full((bottom - top, right - left), -1, np.int32)
        painted[rows - top, columns - left] = owners
        distance, nearest = ndimage.distance_transform_edt(painted < 0, return_indices=True)
        around = np.flatnonzero((distance > GAP) & (distance <= REACH))
        groups = np.r_[owners, len(labels) + painted[*nearest.reshape(2, -1)[:, around]]]
        places = np.r_[(rows - top) * painted.shape[1] + columns - left, around]
        order = np.argsort(groups * painted.size + places)
        is_outermost = (rows % (shape[0] - 1 or 1) == 0) | (columns % (shape[1] - 1 or 1) == 0)
        at_edge = np.bincount(owners, is_outermost) > 0
        box = slice(top, int(bottom)), slice(left, int(right))
        return cls(labels, box, groups[order], places[order], at_edge)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.groups, minlength=2 * len(self.labels))

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return (np.cumsum(self.counts) - self.counts)[self.counts > 0]

    def sums(self, values: NDArray[Any]) -> Floats:
        """Of each group, given the `values` of the pixels that are listed."""
        sums = np.zeros(len(self.counts))
        sums[self.counts > 0] = np.add.reduceat(values, self._starts, dtype=np.float64)
        return sums

    @cached_property
    def _coordinates(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        rows, columns = np.divmod(self.places, self.box[1].stop - self.box[1].start)
        return rows + self.box[0].start, columns + self.box[1].start

    @cached_property
    def moments(self) -> Floats:
        """(2, groups): the sums of their rows and of their columns."""
        return np.array([self.sums(along) for along in self._coordinates])

    @cached_property
    def _excesses(self) -> dict[Correlation, Floats]:
        return {}

    def excess(self, correlation: Correlation) -> Floats:
        """The variance of each group's sum, over what independent pixels would give."""
        if correlation not in self._excesses:
            self._excesses[correlation] = 1 + 2 * self._shared(correlation) / self.counts.clip(1)
        return self._excesses[correlation]

    def _shared(self, correlation: Correlation) -> Floats:
        """The sum of the correlations of all pairs of pixels within each group."""
        along_y, along_x = _at_every_lag(*correlation.y), _at_every_lag(*correlation.x)
        (rows, columns), (height, width) = self._coordinates, (p.stop + _LAGS for p in self.box)
        keys, total = (self.groups * height + rows) * width + columns, np.zeros(len(self.counts))
        for down, right in itertools.product(range(_LAGS + 1), range(-_LAGS, _LAGS + 1)):
            shared = along_y[down] * along_x[abs(right)]
            if (down, right) > (0, 0) and abs(shared) > _NEGLIGIBLE:
                others = keys + down * width + right
                found = keys[np.searchsorted(keys, others).clip(max=len(keys) - 1)]
                total += shared * self.sums(found == others)
        return total
