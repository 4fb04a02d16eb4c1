"""Time left, from the pace of the current activity."""

import time

from napari_noise2vst.support.progress import Progress

_SETTLING_SECONDS = 0.3


class Countdown:
    """Each activity is timed over its own steps only, since a fit may interrupt the planes."""

    def __init__(self) -> None:
        self._paces: dict[str, tuple[float, int]] = {}
        self._last: tuple[Progress, float] | None = None

    def seconds_left(self, progress: Progress) -> float | None:
        now = time.monotonic()
        seconds, steps = self._paces.get(progress.activity, (0.0, 0))
        if self._last is not None:
            before, then = self._last
            if before.activity == progress.activity and before.done <= progress.done:
                seconds, steps = seconds + now - then, steps + progress.done - before.done
        self._paces[progress.activity], self._last = (seconds, steps), (progress, now)
        if seconds < _SETTLING_SECONDS or not steps:
            return None
        return (progress.total - progress.done) * seconds / steps


def in_words(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit} left"
    return f"{max(seconds, 1):.0f} s left"
