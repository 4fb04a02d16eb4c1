"""Progress that carries something to show. Needs no torch."""

from dataclasses import dataclass

from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.transform import FitStep


@dataclass(frozen=True)
class Learning(Progress):
    """A step of a channel's fit."""

    channel: int
    step: FitStep
