"""Telling the user which planes an acquisition never took, and how far apart its frames are."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_noise2vst.image.calibration import Spacing, spacing

_MOST_NAMED = 6


def never_taken(axes: Sequence[str], taken: NDArray[np.bool_]) -> tuple[str, ...]:
    """A remark, unless every plane along `axes` was `taken`."""
    if not len(absent := np.argwhere(~taken)):
        return ()
    places = [
        " ".join(f"{axis} {at}" for axis, at in zip(axes, place, strict=False))
        for place in absent[:_MOST_NAMED]
    ]
    listed = ", ".join(places + ["…"] * (len(absent) > _MOST_NAMED))
    return (
        f"{len(absent)} of its planes were never taken, and stay blank: {listed} (counted from 0).",
    )


def usual_interval(seconds: ArrayLike) -> Spacing | None:
    steps = np.diff(np.asarray(seconds, float))
    steps = steps[np.isfinite(steps)]
    return spacing(f"{np.median(steps):.7g}", "s") if len(steps) else None
