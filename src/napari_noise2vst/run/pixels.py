"""What a window reads of each plane."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from napari_noise2vst.image.stack import Plane, Rectangle
from napari_noise2vst.steps.blending import sufficiency
from napari_noise2vst.survey.marks import Correction


@dataclass(frozen=True)
class Pixels:
    source: NDArray[Any] | Callable[[], NDArray[Any]]  # A rectangle, or how to read it again.
    correction: Correction | None  # Of the camera's marks in it.
    probe: NDArray[Any]
    expected: NDArray[np.float32] | None = None  # By the whole recording.

    @property
    def raw(self) -> NDArray[Any]:
        return self.source() if callable(self.source) else self.source

    @property
    def repaired(self) -> NDArray[Any]:
        """It is not kept, since many planes wait as neighbours."""
        return self.correction.applied(self.raw) if self.correction else self.raw

    def at_hand(self) -> "Pixels":
        return replace(self, source=self.raw)

    def is_explained(self, place: Rectangle) -> bool:
        """Whether the whole recording needs no help there."""
        if self.expected is None:
            return False
        return bool(sufficiency(torch.from_numpy(self.expected[:, *place])).amin() == 1)

    def __getitem__(self, place: Rectangle) -> "Pixels":
        expected = None if self.expected is None else self.expected[:, *place]
        correction = self.correction and self.correction.within(place)
        return Pixels(lambda: self.raw[place], correction, self.probe, expected)


Parcel = Mapping[Plane, Pixels]
