"""The kinds of progress that carry something to show or to keep."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from napari_noise2vst.progress import Progress
from napari_noise2vst.stacks.stack import Piece
from napari_noise2vst.vst.transform import FitStep


@dataclass(frozen=True)
class Learning(Progress):
    """A step of a channel's fit."""

    channel: int
    step: FitStep


@dataclass(frozen=True)
class Produced(Progress):
    """A finished piece and the pixels that it was made from. `done` counts pixels."""

    piece: Piece
    raw: NDArray[Any]
    ends_plane: bool
