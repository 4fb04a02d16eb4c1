"""The one thing that the dock is doing: its thread, its progress bar and its status line."""

import logging
from collections.abc import Callable, Generator
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.form import Form
from napari_noise2vst.gui.worker import Worker
from napari_noise2vst.support.countdown import Countdown, in_words
from napari_noise2vst.support.progress import Progress


class Activity(QObject):
    changed = Signal()
    ended = Signal()
    succeeded = Signal()
    failed = Signal(object)

    def __init__(self, form: Form) -> None:
        super().__init__(form)
        self._form, self._worker = form, Worker(self)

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
            self._form.status.setText(text + on_steps(steps))
            self._form.progress.setValue(100 * step.done // step.total)

        self._form.status.setText("Starting")
        self._form.progress.show()
        self._worker.start(work, on_result or self.end, self.fail, show)
        self.changed.emit()

    def end(self, message: object) -> None:
        self._worker.cancel()
        self.ended.emit()
        self._form.status.setText(str(message))
        self._form.progress.reset()
        self._form.progress.hide()
        self.changed.emit()

    def cancel(self) -> None:
        if self.is_busy:
            self.end("Cancelled.")

    def fail(self, error: Exception) -> None:
        is_expected = isinstance(error, InputError | OSError)
        if not is_expected:
            logging.getLogger(__name__).error("Noise2VST failed", exc_info=error)
        self.end(error if is_expected else f"Failed with {type(error).__name__}: {error}")
        self.failed.emit(error)

    def reporting(self, action: Callable[[], None]) -> Callable[..., None]:
        """`action` as a slot whose refusals go to the status line."""

        def slot(*_: object) -> None:
            try:
                action()
            except (InputError, OSError) as error:
                self.fail(error)

        return slot
