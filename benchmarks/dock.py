"""How soon the dock shows a plane, and whether the window stalls. Needs a display."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
import platformdirs
from qtpy.QtCore import QEventLoop, QTimer

from napari_noise2vst.specimen import cells, expose
from verdicts import Verdicts


class Heartbeat:
    """The longest time for which the window's event loop did not turn."""

    def __init__(self) -> None:
        self.longest = self.longest_adding = 0.0  # The second is of turns that add a layer.

    def wait_until(self, is_over: Callable[[], object]) -> None:
        loop, timer, last = QEventLoop(), QTimer(), time.perf_counter()

        layers = napari.current_viewer().layers
        count = len(layers)

        def beat() -> None:
            nonlocal last, count
            stall = time.perf_counter() - last
            if len(layers) > count:
                self.longest_adding = max(self.longest_adding, stall)
            else:
                self.longest = max(self.longest, stall)
            last, count = last + stall, len(layers)
            if is_over():
                loop.quit()

        timer.timeout.connect(beat)
        timer.start(5)
        loop.exec()

    def wait(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        self.wait_until(lambda: time.perf_counter() > end)


def main() -> None:
    verdicts, viewer, light = Verdicts(), napari.Viewer(), cells(512)[0]
    viewer.add_image(light[0])
    Heartbeat().wait(2)
    started = time.perf_counter()
    _, dock = viewer.window.add_plugin_dock_widget("napari-noise2vst", "Denoise")
    opening = time.perf_counter() - started
    had_torch = hasattr(sys.modules.get("torch"), "optim")
    verdicts.check(f"torch had loaded when the dock opened, in {opening:.2f} s", had_torch, most=0)
    loading = Heartbeat()
    loading.wait_until(lambda: "on " in dock.form.sections[0].text())
    verdicts.check("longest stall while torch loads, ms", 1000 * loading.longest, most=200)

    working, alone = Heartbeat(), Heartbeat()

    def add_a_layer_without_us(data: np.ndarray) -> None:
        QTimer.singleShot(50, lambda: viewer.add_image(data, contrast_limits=(0, 500)))
        alone.wait(1)

    def first_plane(image: np.ndarray, to_the_end: bool) -> float:
        viewer.layers.clear()
        viewer.add_image(image)
        Heartbeat().wait(1)
        started = time.perf_counter()
        dock.form.denoise.click()
        working.wait_until(lambda: len(viewer.layers) > 1 and viewer.layers[-1].visible)
        elapsed = time.perf_counter() - started
        if to_the_end:
            working.wait_until(dock.form.denoise.isEnabled)
            add_a_layer_without_us(viewer.layers[-1].data)
        dock.form.cancel.click()
        return elapsed

    ratios = []
    for seed in range(5):
        # New noise each time, or the dock would reuse its fit.
        single = first_plane(expose(light[0], seed=seed)[0], to_the_end=True)
        stack = expose(np.broadcast_to(light[:, None], (3, 50, 512, 512)), seed=seed)[0]
        ratios.append(first_plane(stack, to_the_end=seed == 0) / single)
    verdicts.check(
        "first plane of 3 x 50 x 512 x 512, times one image", statistics.median(ratios), most=1.5
    )
    ours, napari_alone = (1000 * one.longest_adding for one in (working, alone))
    verdicts.check(
        f"adding the result, ms beyond the {napari_alone:.0f} of napari alone",
        ours - napari_alone,
        most=200,
    )
    verdicts.check("longest other stall while denoising, ms", 1000 * working.longest, most=200)
    viewer.close()
    verdicts.exit()


if __name__ == "__main__":
    # The standard settings, and not those that the dock remembers.
    with tempfile.TemporaryDirectory() as folder:
        platformdirs.user_config_path = lambda *_, **__: Path(folder)
        main()
