import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QAbstractButton, QComboBox, QLineEdit, QListWidget, QToolButton

import napari_noise2vst as n2v
from napari_noise2vst.gui.layers.exporting import export_layers
from napari_noise2vst.gui.layers.snapshot import Snapshot
from napari_noise2vst.run import learning, storage
from napari_noise2vst.settings import ExportOptions
from napari_noise2vst.steps.pipeline import Pipeline
from napari_noise2vst.support.progress import relay
from scenes import noisy_cells, noisy_stack

LONG = np.broadcast_to(noisy_cells()[0], (600, 256, 256))


@pytest.mark.every_version
def test_one_press_gives_a_layer_like_the_source(user, monkeypatch):
    monkeypatch.setenv("NOISE2VST_FLOAT32", "1")  # torch 2.6 rounds bfloat16 by the batch's size.
    image = noisy_stack(10)
    look = {
        "scale": (2, 0.3, 0.3),
        "translate": (1, 5, 7),
        "rotate": 20,
        "units": ("µm",) * 3,
        "axis_labels": tuple("zyx"),
        "colormap": "green",
        "contrast_limits": (90, 400),
    }
    source = user.viewer.add_image(image.copy(), name="<b>µ", **look)
    result = user.denoise()
    assert (result.name, user.status) == ("<b>µ denoised", "Done. No concerns.")
    np.testing.assert_allclose(result.data, n2v.denoise(image), atol=0.01)
    for name in ("scale", "translate", "rotate", "units", "axis_labels", "contrast_limits"):
        np.testing.assert_array_equal(getattr(result, name), getattr(source, name))
    assert result.colormap.name == "green"
    recorded = n2v.VST.from_dict(result.metadata["noise2vst"]["record"]["fit"])
    assert recorded.transforms[0].values == pytest.approx(
        n2v.fit(image).transforms[0].values, rel=0.01
    )
    assert (source.data == image).all() and source.metadata == {} and source.visible
    assert user.picker.layer is source


def test_the_sample_is_denoised_in_one_go_and_fits_a_small_screen_in_both_themes(user):
    user.viewer.open_sample("napari-noise2vst", "cells")
    window = user.viewer.window._qt_window
    window.show()
    window.resize(1366, 720)
    assert user.panel.isHidden()
    user.denoise()
    assert [layer.name for layer in user.viewer.layers if layer.visible] == [
        "nuclei denoised",
        "fibres denoised",
        "vesicles denoised",
    ]
    for theme, is_light in (("light", True), ("dark", False)):
        user.viewer.theme = theme
        user.qtbot.wait(100)
        assert (user.form.transform_plot.backgroundBrush().color().lightness() > 128) == is_light
        user.form.tabs.setCurrentIndex(0)
        assert user.form.transform_plot.height() >= 170
        assert window.width() <= 1366 and window.height() <= 720
        assert (
            user.dock.horizontalScrollBar().maximum()
            == user.dock.verticalScrollBar().maximum()
            == 0
        )
    assert not any(section.isExpanded() for section in user.form.sections)
    user.until(lambda: ", on " in user.form.sections[0].text())
    controls = [
        w
        for kind in (QAbstractButton, QComboBox, QLineEdit, QListWidget)
        for w in user.form.findChildren(kind)
    ]
    own = [w for w in controls if w.isEnabled() and not isinstance(w, QToolButton)]
    assert [w for w in own if not w.toolTip()] == []
    assert (
        user.form.status.textFormat()
        == user.picker.calibration.textFormat()
        == Qt.TextFormat.PlainText
    )


def test_the_plot_moves_while_learning_and_follows_the_channel_on_screen(user, monkeypatch):
    drawn, learn = threading.Event(), learning._learn

    def in_step_with_the_window(*arguments):
        def wait(step):
            drawn.clear()
            drawn.wait(0.5)
            return step

        return (yield from relay(learn(*arguments), wait))

    monkeypatch.setattr(learning, "_learn", in_step_with_the_window)
    user.form.transform_plot.curve.sigPlotChanged.connect(lambda _: drawn.set())
    user.viewer.add_image(np.stack([noisy_cells()[0], noisy_cells(gain=60)[0]]))
    plot, seen = user.form.transform_plot, set()
    user.form.view.setCurrentIndex(2)
    plot.curve.sigPlotChanged.connect(
        lambda curve: seen.add(len(curve.yData if curve.yData is not None else ()))
    )
    user.denoise()
    assert seen >= {1, 2}  # The scores, one after the other.
    user.form.view.setCurrentIndex(0)
    for channel, (low, high) in enumerate([(300, 1000), (2000, 8000)]):
        user.viewer.dims.set_current_step(0, channel)
        assert low < plot.curve.xData.max() < high
        assert plot.start.xData.max() == plot.curve.xData.max()


def test_the_plane_on_screen_comes_first_and_unfinished_ones_are_no_result(user, tmp_path):
    user.viewer.add_image(LONG)
    user.viewer.dims.set_current_step(0, 500)
    user.click(user.form.denoise)
    user.until(lambda: len(user.viewer.layers) == 2 and user.viewer.layers[1].visible)
    filling = user.viewer.layers[1]
    assert np.isfinite(filling.data[500]).all() and np.isnan(filling.data[499]).all()
    user.viewer.dims.set_current_step(0, 590)
    user.until(lambda: np.isfinite(filling.data[590]).all() and "left" in user.status)
    assert np.isnan(filling.data[589]).all() and not user.viewer.layers[0].visible
    user.viewer.dims.set_current_step(0, 589)
    assert user.viewer.layers[0].visible  # The raw plane shows until its result is there.
    user.until(lambda: not user.viewer.layers[0].visible)
    assert "unfinished" in filling.name and not user.panel.export.isEnabled()
    with pytest.raises(n2v.InputError, match="not denoised to the end"):
        next(export_layers([Snapshot.of(filling)], tmp_path / "early.tif", ExportOptions()))
    assert list(tmp_path.iterdir()) == []


STOPS = {
    "cancel": lambda user: user.click(user.form.cancel),
    "delete the result": lambda user: user.viewer.layers.pop(),
    "delete the source": lambda user: user.viewer.layers.pop(0),
    "close the dock": lambda user: user.viewer.window.remove_dock_widget(user.frame),
}


@pytest.mark.parametrize("stop", STOPS)
def test_stopping_midway_leaves_no_thread_layer_or_stuck_button(user, stop, monkeypatch):
    calls, run = [], Pipeline.denoise
    monkeypatch.setattr(Pipeline, "denoise", lambda *given: (calls.append(1), run(*given))[1])
    source = user.viewer.add_image(LONG)
    user.click(user.form.denoise)
    user.until(lambda: len(user.viewer.layers) == 2 and user.viewer.layers[1].visible)
    STOPS[stop](user)
    before = len(calls)
    user.stops()
    assert len(calls) <= before + os.cpu_count()
    assert list(user.viewer.layers) == ([] if stop == "delete the source" else [source])
    assert source.visible and user.form.cancel.isHidden()
    assert user.form.denoise.isEnabled() == (stop != "delete the source")


def test_cancel_reaches_inside_a_slow_network(user, random_weights, monkeypatch):
    inside = []
    run = Pipeline.denoise
    monkeypatch.setattr(
        Pipeline,
        "denoise",
        lambda *given: (inside.append("in"), run(*given), inside.append("out"))[1],
    )
    user.viewer.add_image(noisy_cells(384)[0])
    user.choices.denoiser.value, user.choices.weights.value, user.choices.device.value = (
        "drunet",
        random_weights,
        "cpu",
    )
    user.click(user.form.denoise)
    user.until(lambda: inside)
    user.click(user.form.cancel)
    user.stops()
    assert inside == ["in"]


def test_a_runtime_error_is_shown_and_the_dock_works_again(user, monkeypatch):
    run, calls = Pipeline.denoise, []

    def fails_once(*given):
        calls.append(1)
        if len(calls) == 3:
            raise RuntimeError("the card fell out")
        return run(*given)

    monkeypatch.setattr(Pipeline, "denoise", fails_once)
    source = user.viewer.add_image(LONG[:12])
    assert user.denoise() is source
    assert "RuntimeError: the card fell out" in user.status
    assert np.isfinite(user.denoise().data).all()
    assert len(user.viewer.layers) == 2


def test_missing_weights_are_named_and_nothing_is_substituted(user):
    source = user.viewer.add_image(noisy_stack())
    user.choices.denoiser.value = "drunet"
    assert user.denoise() is source
    assert "drunet_gray.pth" in user.status


def test_a_fit_is_reused_for_other_settings_but_never_for_other_pixels(user, monkeypatch):
    fits, fit = [], learning.fit_fast
    monkeypatch.setattr(learning, "fit_fast", lambda *a, **k: (fits.append(1), fit(*a, **k))[1])
    source = user.viewer.add_image(noisy_stack())
    user.denoise()
    user.choices.neighbours.value = False
    assert user.denoise().name.endswith("denoised (planes apart)")
    assert len(fits) == 1
    source.data[:] = noisy_stack(seed=1)
    user.denoise()
    assert len(fits) == 2


def test_the_check_the_flip_and_the_removed_noise(user):
    image = noisy_cells()[0]
    source, result = user.viewer.add_image(image), user.denoise()
    (report,) = n2v.report(image, result.data, n2v.fit(image))
    assert user.form.verdict.text().splitlines() == report.sentences()
    assert user.form.tabs.currentIndex() == 1
    assert user.form.noise_plot.evened.yData == pytest.approx(1, abs=0.35)
    for shown in (source, result):
        user.click(user.panel.flip)
        assert [layer for layer in user.viewer.layers if layer.visible] == [shown]
    for _ in range(3):
        user.click(user.panel.add_noise)
    assert [layer.visible for layer in user.viewer.layers] == [False, False, True]
    np.testing.assert_allclose(user.viewer.layers[-1].data, image - result.data, atol=1e-4)


def test_a_result_too_big_for_memory_goes_to_disk_and_stays_unless_cancelled(user, monkeypatch):
    monkeypatch.setattr(storage, "_SHARE_OF_FREE_MEMORY", 0)
    user.viewer.add_image(LONG)
    user.click(user.form.denoise)
    user.until(lambda: len(user.viewer.layers) == 2 and user.viewer.layers[1].visible)
    user.click(user.form.cancel)
    user.settle()
    assert list(storage.results_folder().iterdir()) == []
    user.viewer.add_image(noisy_stack(10))
    result = user.denoise()
    (folder,) = storage.results_folder().iterdir()
    assert str(folder) in user.status
    user.viewer.layers.clear()
    np.testing.assert_allclose(result.data[:], n2v.denoise(noisy_stack(10)), atol=0.01)
    assert folder.exists()


QUITS_MIDWAY = """
import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication
from napari_noise2vst.gui.__main__ import open_demo

viewer = open_demo()
(dock,) = viewer.window.dock_widgets.values()
dock.form.choices.recipe.value = "paper"
dock.form.denoise.click()
timer = QTimer()
timer.timeout.connect(lambda: "Learning" in dock.form.status.text() and QApplication.exit())
timer.start(50)
napari.run()
"""


def test_quitting_midway_ends_the_process_cleanly():
    ended = subprocess.run(
        [sys.executable, "-c", QUITS_MIDWAY],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (ended.returncode, "Traceback" in ended.stderr) == (0, False), ended.stderr


def test_the_canvas_is_current_when_napari_frees_a_layer(user):
    user.viewer.window._qt_window.show()
    user.viewer.add_image(noisy_stack(2, 9))
    user.denoise()
    canvas, current = user.viewer.window._qt_viewer.canvas.native, []
    user.viewer.layers.events.removed.connect(
        lambda _: current.append(QOpenGLContext.currentContext()), position="first"
    )
    canvas.doneCurrent()
    user.viewer.layers.pop()
    assert current == [canvas.context()]
