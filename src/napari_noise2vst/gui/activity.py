"""The one thing that a dock is doing: its thread, its progress bar and its status line."""

import logging
from collections.abc import Callable, Generator
from typing import Any

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QProgressBar

from napari_noise2vst.errors import InputError, explained
from napari_noise2vst.gui.controls import button, plain_label
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.support.countdown import Countdown, in_words
from napari_noise2vst.support.progress import Progress


class Activity(QObject):
    changed = Signal()
    ended = Signal()
    succeeded = Signal(int)  # With the channel that has a concern, or -1.
    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker, self.progress = Worker(self), QProgressBar()
        self.progress.setToolTip("How far the current step has come.")
        self.status = plain_label("What is happening, or what went wrong.")
        self.cancel_button = button("Cancel", "Stop, and discard whatever is unfinished.")
        self.cancel_button.clicked.connect(self.cancel)
        self.changed.connect(self._update)
        for hidden in (self.progress, self.status, self.cancel_button):
            hidden.hide()

    def _update(self) -> None:
        self.status.setVisible(bool(self.status.text()))
        self.progress.setVisible(self.is_busy)
        self.cancel_button.setVisible(self.is_busy)
        self.cancel_button.setEnabled(self.is_busy)

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy

    def start(
        self,
        work: Generator[Progress, None, Any],
        on_result: Callable[[Any], None] | None = None,
        on_steps: Callable[[list[Progress]], str] = lambda steps: "",
    ) -> None:
        """By default the result is the closing message. `on_steps` may add to the status."""
        countdown = Countdown()

        def show(steps: list[Progress]) -> None:
            step, left = steps[-1], countdown.seconds_left(steps[-1])
            text = step.activity + ("" if left is None else f", {in_words(left)}")
            self.status.setText(text + on_steps(steps))
            self.progress.setValue(100 * step.done // step.total)

        self.status.setText("Starting")
        self._worker.start(work, on_result or self.end, self.fail, show)
        self.changed.emit()

    def end(self, message: object) -> None:
        self._worker.cancel()
        self.ended.emit()
        self.status.setText(str(message))
        self.progress.reset()
        self.changed.emit()

    def cancel(self) -> None:
        if self.is_busy:
            self.end("Cancelled.")

    def fail(self, error: Exception) -> None:
        if not isinstance(error, InputError | OSError):
            logging.getLogger(__name__).error("Noise2VST failed", exc_info=error)
        self.end(explained(error))
        self.failed.emit(error)

    def reporting(self, action: Callable[[], None]) -> Callable[..., None]:
        """`action` as a slot whose refusals go to the status line."""

        def slot(*_: object) -> None:
            try:
                action()
            except (InputError, OSError) as error:
                self.fail(error)

        return slot
