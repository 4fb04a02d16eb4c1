"""Surveying a stack: reading its probes, and filling the table of frames from them."""

from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_noise2vst.image.patches import planes_throughout
from napari_noise2vst.image.stack import Plane, Rectangle, Stack
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise.model import Masks, NoiseModel, NoiseProfile
from napari_noise2vst.noise.profile import fine_profile
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.survey.comparing import Ratios
from napari_noise2vst.survey.frames import Frames
from napari_noise2vst.survey.marks import Correction, Marks, marks_of
from napari_noise2vst.survey.probes import searched, specimen_place
from napari_noise2vst.vst.transform import Transform


class Survey:
    def __init__(
        self,
        stack: Stack,
        probes: Mapping[Plane, NDArray[Any]] | None = None,
        corrections: Mapping[Plane, Correction | None] | None = None,
    ) -> None:
        """It is given the `probes` and `corrections` if `stack` holds only a part of its pixels."""
        self._corrections: LRUCache[Plane, Correction | None] = LRUCache(
            2**10 + len(corrections or ())
        )
        self._corrections.update(corrections or {})
        self._marks: dict[int, Marks | None] = {}
        self.stack, self.frames, self._given = stack, Frames(), probes or {}
        self.searched = searched(*map(range, stack.plane_shape))
        self._places: dict[int, Rectangle] = {}

    def examined(self, channel: int) -> list[Plane]:
        """The planes that decide where a channel's probe is. RGB samples share one."""
        samples = self.stack.with_its_samples(channel)
        return [plane for one in samples for plane in planes_throughout(self.stack, one)]

    def place(self, channel: int) -> Rectangle:
        if channel not in self._places:
            place = specimen_place(self.stack, self.examined(channel), self.searched)
            self._places |= dict.fromkeys(self.stack.with_its_samples(channel), place)
        return self._places[channel]

    def probe(self, plane: Plane, whole: NDArray[Any] | None = None) -> NDArray[Any]:
        """(1, H, W), of a plane, which need not be read if it is at hand as a `whole`."""
        if plane in self._given:
            return self._given[plane]
        place = self.place(self.stack.channel_of(plane))
        return (self.stack.read(plane, *place) if whole is None else whole[place])[None]

    def marks(self, channel: int, transform: Transform) -> Marks | None:
        if channel not in self._marks:
            self._marks[channel] = marks_of(self.stack, channel, transform)
        return self._marks[channel]

    def read(
        self, plane: Plane, place: Rectangle, transform: Transform | None
    ) -> tuple[NDArray[Any], Correction | None]:
        """A rectangle as it is, and the camera's marks in it, if a `transform` is given."""
        raw = self.stack.read(plane, *place)
        if transform is None:
            return raw, None
        if plane not in self._corrections:
            marks, whole = self.marks(self.stack.channel_of(plane), transform), None
            if marks and marks.differ_by_plane:
                whole = raw if raw.shape == self.stack.plane_shape else self.stack.read(plane)
            self._corrections[plane] = marks.correction(whole) if marks else None
        correction = self._corrections[plane]
        return raw, correction and correction.within(place)

    def repaired(
        self, plane: Plane, place: Rectangle, transform: Transform | None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """That rectangle as it is, and without the marks."""
        raw, correction = self.read(plane, place, transform)
        return raw, correction.applied(raw) if correction else raw

    def throughout(self, channel: int) -> dict[Plane, NDArray[Any]]:
        return {plane: self.probe(plane) for plane in planes_throughout(self.stack, channel)}

    def usual(self, throughout: Mapping[Plane, NDArray[Any]]) -> Callable[[Plane], bool]:
        """Which frames have the noise of most of those `throughout`. One fit cannot serve two."""

        def agree(one: NoiseProfile | None, other: NoiseProfile) -> bool:
            levels, variances = other.levels, other.deviations**2
            slope = np.ptp(variances) / (np.ptp(levels) + other.deviations.mean())
            line = NoiseModel(levels, variances, slope)
            return one is None or not Ratios.of(one, other, line).stand_apart

        if len(throughout) < 2:
            return lambda plane: True
        known = {plane: fine_profile(probe, Masks()) for plane, probe in throughout.items()}
        if len(profiles := [one for one in known.values() if one]) < 2:
            return lambda plane: True
        middle = max(profiles, key=lambda other: sum(agree(one, other) for one in profiles))
        return lambda plane: agree(
            known[plane] if plane in known else fine_profile(self.probe(plane), Masks()), middle
        )

    def frames_apart(
        self, planes: Iterable[Plane], fitted: Transform
    ) -> Generator[Progress, None, list[Plane]]:
        """Those of one channel's `planes` whose noise is not the `fitted` one."""
        if fitted.noiseless or self.stack.planes_per_channel == 1:
            return []
        for done, plane in enumerate(planes := list(planes)):
            if plane not in self.frames.own:
                yield Progress("Surveying the frames", done, len(planes))
                with free_cores():
                    self.frames.own_transform(plane, self.probe(plane), fitted)
        return [plane for plane in planes if self.frames.own[plane]]
