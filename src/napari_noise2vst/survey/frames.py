"""The survey's table: each frame's noise, shift and brightness, decided once and on its probe."""

import threading
from collections.abc import Mapping
from typing import Any

from cachetools import LRUCache
from numpy.typing import NDArray

from napari_noise2vst.image.stack import Plane
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.table import DEFAULT
from napari_noise2vst.support.progress import finish
from napari_noise2vst.survey.comparing import at_a_glance, stands_apart
from napari_noise2vst.survey.registration import Landmarks, Registration, register
from napari_noise2vst.vst.fast import fit_fast
from napari_noise2vst.vst.transform import Transform


class Frames:
    """It fills as frames are asked for, and needs no stack, so a cluster's task can have one."""

    def __init__(self) -> None:
        self.own: dict[Plane, Transform | None] = {}  # Where the noise is not the channel's.
        self._pairs: LRUCache[tuple[Plane, Plane], Registration] = LRUCache(2**16)
        self._lock = threading.Lock()

    def own_transform(
        self, plane: Plane, probe: NDArray[Any], fitted: Transform
    ) -> Transform | None:
        if plane not in self.own:
            own = None
            # A glance also takes a change of focus for one of noise, so the estimator confirms it.
            if (glance := at_a_glance(fitted, probe)) and glance.stand_apart:
                denoiser = finish(load_denoiser(DEFAULT, "cpu"))
                found = finish(fit_fast(probe, denoiser, 0, takes_steps=False))
                is_known = not (found.noiseless or found.noise.is_doubtful)
                own = (
                    found if is_known and stands_apart(found.noise, fitted.noise, glance) else None
                )
            self.own[plane] = own
        return self.own[plane]

    def registrations(
        self, plane: Plane, others: list[Plane], landmarks: Mapping[Plane, Landmarks | None]
    ) -> list[Registration]:
        """How `others` match `plane`. A pair is registered from its earlier frame."""
        pairs = [(min(plane, other), max(plane, other)) for other in others]
        with self._lock:
            known = {pair: self._pairs[pair] for pair in pairs if pair in self._pairs}
        if new := [pair for pair in pairs if pair not in known]:
            found = register([(landmarks[first], landmarks[second]) for first, second in new])
            known |= zip(new, found, strict=True)
            with self._lock:
                self._pairs.update(known)
        return [known[pair] if pair[0] == plane else known[pair].reversed() for pair in pairs]
