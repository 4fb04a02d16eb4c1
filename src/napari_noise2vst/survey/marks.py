"""The camera's marks: finding them in a channel, and taking them off a plane."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from napari_noise2vst.image.patches import evenly
from napari_noise2vst.image.stack import Plane, Rectangle, Stack
from napari_noise2vst.noise.model import Floats, NoiseModel
from napari_noise2vst.support.progress import stop_if_signalled
from napari_noise2vst.survey.faulty_pixels import faulty_pixels, known_mean, sides_of
from napari_noise2vst.survey.line_offsets import (
    BANDS,
    BANDS_IN_A_SERIES,
    FEWEST_LINES,
    Rows,
    cells_of,
    power_of,
    told_by_the_noise,
)
from napari_noise2vst.vst.transform import Transform

LARGEST_PLANE = 3200 * 3200  # That of the largest cameras; any larger is stitched.
HALO = 1
_FEWEST_PLANES, _MOST_PLANES, _PIXELS = 8, 64, 2**24
_FOR_LINES = 2**20  # Of those pixels, the ones that tell of offsets which are new in each plane.
_LINES = ("row", "column")


def planes_for_marks(stack: Stack, channel: int) -> list[Plane]:
    """The planes in which a channel's marks are sought."""
    most = min(_MOST_PLANES, max(_FEWEST_PLANES, _PIXELS // math.prod(stack.plane_shape)))
    return [stack.plane(channel, number) for number in evenly(stack.planes_per_channel, most)]


@dataclass(frozen=True)
class Correction:
    """Of one plane, or of a rectangle in it."""

    offsets: tuple[Floats, Floats]  # Of its rows, and of its columns.
    faulty: NDArray[np.intp]  # (N, 2)
    blank_rows: NDArray[np.intp]
    untouched: tuple[float, ...]  # Values that were clipped, or hold no measurement.

    def within(self, place: Rectangle) -> "Correction":
        (rows, columns), (down, across) = place, self.offsets
        faulty, blank = self.faulty - (rows.start, columns.start), self.blank_rows - rows.start
        return Correction((down[rows], across[columns]), faulty, blank, self.untouched)

    def applied(self, raw: NDArray[Any]) -> NDArray[Any]:
        (down, across), blank, own = self.offsets, self.blank_rows, self.faulty
        pixels = raw.astype(np.promote_types(raw.dtype, np.float32))
        if down.any() or across.any():
            offsets = np.add.outer(down, across, dtype=pixels.dtype)
            np.subtract(pixels, offsets, out=pixels, where=~np.isin(raw, self.untouched))
        blank = blank[(blank > 0) & (blank < len(raw) - 1)]
        pixels[blank] = (pixels[blank - 1] + pixels[blank + 1]) / 2
        y, x = own[((own >= 0) & (own < raw.shape)).all(1)].T
        pixels[y, x] = np.median(sides_of(pixels, y, x), 0)
        return pixels


@dataclass(frozen=True)
class Marks:
    """Of one channel. Each pair is of rows and of columns."""

    noise: NoiseModel
    origin: float
    padding: float | None
    untouched: tuple[float, ...]
    fixed: tuple[Floats, Floats]
    usual: tuple[Floats | float, Floats | float] = (0, 0)  # The cells of a series' mean.
    powers: tuple[float, float] = (0, 0)  # Of the offsets that are new in each plane.
    faulty: dict[str, NDArray[np.intp]] = field(default_factory=dict)
    has_blank_rows: bool = False

    @property
    def summary(self) -> dict[str, float | bool]:
        """What there is to repair: counts of pixels, and offsets' deviations."""
        found: dict[str, Any] = {kind: len(places) for kind, places in self.faulty.items()}
        for line, fixed, power in zip(_LINES, self.fixed, self.powers, strict=True):
            found |= {f"fixed_{line}_offsets": fixed.std(), f"{line}_offsets": power**0.5}
        found = {kind: float(f"{size:.6g}") for kind, size in found.items() if size}
        return found | ({"blank_rows": True} if self.has_blank_rows else {})

    @property
    def differ_by_plane(self) -> bool:
        return any(self.powers) or self.has_blank_rows

    def measured(self, raw: NDArray[Any], out: NDArray[Any] | None = None) -> Floats:
        """Less the origin, and NaN where nothing was measured."""
        pixels: NDArray[Any] = np.empty(raw.shape, np.float32) if out is None else out
        np.subtract(raw, self.origin, out=pixels, dtype=np.promote_types(raw.dtype, np.float32))
        if raw.dtype.kind == "f":
            pixels[np.isinf(pixels)] = np.nan
        if self.padding is not None:
            pixels[raw == self.padding] = np.nan
        return pixels

    def evidence(self, pixels: Floats, line: int, count: int = 1) -> Rows:
        """In a plane, or in the mean of `count` of them."""
        cells = cells_of(pixels.T if line else pixels)
        levels = uniform_filter1d(np.nan_to_num(cells), 9, 0)
        variances = self.noise.stabilised_variance(self.origin + levels) / count
        octaves = BANDS_IN_A_SERIES if np.ndim(self.usual[line]) else BANDS
        return Rows(cells - self.usual[line], levels, variances, octaves)

    def blank_rows(self, raw: NDArray[Any]) -> NDArray[np.intp]:
        """Single ones, as are left where lines were moved to undo motion."""
        blank = np.zeros(len(raw), bool)
        chosen = np.flatnonzero(raw[:, 0] == self.padding)
        blank[chosen] = (raw[chosen] == self.padding).all(1)
        return 1 + np.flatnonzero(blank[1:-1] & ~blank[:-2] & ~blank[2:])

    def correction(self, raw: NDArray[Any] | None) -> Correction:
        """The whole `raw` plane is needed only if they differ by plane."""
        offsets, blank = list(self.fixed), np.zeros(0, np.intp)
        if raw is not None:
            blank = self.blank_rows(raw) if self.has_blank_rows else blank
            for line in np.flatnonzero(self.powers).tolist():
                own = self.evidence(self.measured(raw), line).offsets(self.powers[line])
                offsets[line] = offsets[line] + own
        faulty = np.concatenate([np.zeros((0, 2), np.intp), *self.faulty.values()])
        return Correction((offsets[0], offsets[1]), faulty, blank, self.untouched)


def _fixed(marks: Marks, planes: Floats, mean: Floats, line: int) -> Floats:
    """The offsets that the rows, or the columns, have in all `planes`."""
    rows, noise = marks.evidence(mean, line, len(planes)), marks.noise
    if not (power := power_of([rows])):
        return marks.fixed[line]
    offsets = rows.offsets(power)
    if noise.gain is None:
        return offsets
    planes, mean = (planes.transpose(0, 2, 1), mean.T) if line else (planes, mean)
    levels = marks.origin + rows.cells - offsets[:, None]
    return offsets + told_by_the_noise(planes, mean, levels, noise, power)


def _of_a_series(marks: Marks, planes: Floats) -> Marks:
    mean = known_mean(planes)
    down, across = (_fixed(marks, planes, mean, line) for line in (0, 1))
    return replace(marks, fixed=(down, across), usual=(cells_of(mean), cells_of(mean.T)))


def marks_of(stack: Stack, channel: int, transform: Transform) -> Marks | None:
    """None for a clean channel, and for one whose pixels are not a camera's own."""
    noise, (height, width) = transform.noise, stack.plane_shape
    if transform.noiseless or noise.bayer or noise.is_doubtful or not transform.is_guarded:
        return None
    raw = []
    for plane in planes_for_marks(stack, channel):
        stop_if_signalled()
        raw.append(stack.read(plane))
    ends = [float(end.reduce([end.reduce(one, None) for one in raw])) for end in (np.fmin, np.fmax)]
    padding, none = transform.masks.padding, (np.zeros(height), np.zeros(width))
    untouched = (*ends, *([] if padding is None else [padding]))
    marks = Marks(noise, transform.span[0], padding, untouched, none)
    planes: Floats = np.empty((len(raw), height, width), np.float32)
    for own, pixels in zip(raw, planes, strict=True):
        marks.measured(own, pixels)
    is_series = len(raw) >= _FEWEST_PLANES
    if min(height, width) >= FEWEST_LINES:
        marks = _of_a_series(marks, planes) if is_series else marks
        some = [
            planes[n]
            for n in evenly(len(planes), np.clip(_FOR_LINES // (height * width), 3, _FEWEST_PLANES))
        ]
        down, across = (power_of([marks.evidence(one, line) for one in some]) for line in (0, 1))
        marks = replace(marks, powers=(down, across))
    if is_series and min(height, width) > 2 * HALO:
        for pixels, own in zip(planes, raw, strict=True):
            if any(marks.powers) or np.any(marks.fixed[0]) or np.any(marks.fixed[1]):
                down_by, across_by = marks.correction(own).offsets
                pixels -= down_by[:, None] + across_by
        blank = np.concatenate(list(map(marks.blank_rows, raw)))
        has_blank_rows = bool(len(blank) and np.bincount(blank).max() < len(raw) / 2)
        faulty = faulty_pixels(planes, marks.origin, noise)
        marks = replace(marks, faulty=faulty, has_blank_rows=has_blank_rows)
    return marks if marks.summary else None
