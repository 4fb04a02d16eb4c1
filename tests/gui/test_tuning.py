"""Comparing, tuning, trying on a part, and citing."""

import numpy as np
import pytest
import tifffile
from qtpy.QtGui import QGuiApplication
from qtpy.QtWidgets import QTextBrowser

import napari_noise2vst as n2v
from examples import contents
from napari_noise2vst.gui.part import DRAWN, VISIBLE
from napari_noise2vst.steps.pipeline import Pipeline
from scenes import noisy_cells, noisy_stack


def test_the_curtain_shows_raw_and_denoised_for_every_channel_and_plane(user):
    raw = noisy_stack(2, 10)
    user.viewer.add_image(raw, channel_axis=0)
    user.denoise()
    results = user.viewer.layers[2:]
    user.click(user.panel.compare)
    user.panel.curtain.setValue(250)
    results[1].contrast_limits = (110, 150)
    shown = [layer for layer in user.viewer.layers if layer.visible]
    assert list(shown[1].contrast_limits) == [110, 150]
    for curtain, result, channel in zip(shown, results, raw, strict=True):
        np.testing.assert_array_equal(curtain.data[7][:, :16], channel[7, :, :16])
        np.testing.assert_array_equal(curtain.data[7][:, 17:], result.data[7, :, 17:])
    user.click(user.panel.compare)
    assert [layer.visible for layer in user.viewer.layers] == [False, False, True, True]


def test_the_curtain_is_dragged_with_the_mouse(user):
    from napari.utils._test_utils import read_only_mouse_event
    from napari.utils.interactions import (
        mouse_move_callbacks,
        mouse_press_callbacks,
        mouse_release_callbacks,
    )

    user.viewer.add_image(noisy_stack())
    user.denoise()
    user.click(user.panel.compare)
    for send, kind, x in (
        (mouse_press_callbacks, "press", 32),
        (mouse_move_callbacks, "move", 48),
        (mouse_release_callbacks, "release", 48),
    ):
        send(
            user.viewer,
            read_only_mouse_event(
                type=f"mouse_{kind}", position=(10, x), is_dragging=kind == "move"
            ),
        )
    assert user.panel.curtain.value() == 750 and user.viewer.scene.camera.mouse_pan


def test_strength_takes_effect_without_a_rerun_and_the_export_follows(user, tmp_path, monkeypatch):
    raw = noisy_stack(10)
    user.viewer.add_image(raw)
    result, expected = user.denoise(), n2v.denoise(raw, strength=0.4)
    monkeypatch.setattr(Pipeline, "denoise", None)
    user.panel.strength.setValue(40)
    np.testing.assert_allclose(result.data, expected, atol=0.01)
    user.export(tmp_path / "out.tif")
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out.tif"), expected, atol=0.01)
    assert n2v.read_record(tmp_path / "out.tif")["strength"] == 0.4
    assert "--strength 0.4" in user.form.command.text()


def test_the_uncertainty_is_one_click_and_can_be_exported(user, tmp_path):
    raw = noisy_stack(10)
    user.viewer.add_image(raw)
    user.choices.neighbours.value = False
    user.denoise()
    user.panel.strength.setValue(70)
    user.click(user.panel.add_uncertainty)
    user.settle()
    expected = n2v.uncertainty(raw, neighbours=False, strength=0.7)
    np.testing.assert_allclose(user.viewer.layers[2].data, expected, atol=0.01)
    user.choices.uncertainty.value = True
    for _ in range(2):
        user.export(tmp_path / "out.tif")
    np.testing.assert_allclose(
        tifffile.imread(tmp_path / "out_uncertainty.tif"), expected, atol=0.01
    )
    assert "--no-neighbours" in user.form.command.text()


def test_a_drawn_part_lands_in_its_place_equals_the_full_run_and_exports_calibrated(user, tmp_path):
    raw = noisy_stack(10, size=128)
    source = user.viewer.add_image(
        raw, scale=(2, 0.5, 0.5), translate=(0, 10, 20), units=("um",) * 3
    )
    user.settle()
    user.form.sections[1].expand(False)
    user.form.part.region.setCurrentText(DRAWN)
    user.denoise()
    assert "No rectangle is drawn" in user.status
    user.viewer.layers["part"].add_rectangles(
        np.array(
            [
                source.data_to_world(at)
                for at in ((4, 21, 35), (4, 21, 99), (4, 70, 99), (4, 70, 35))
            ]
        )
    )
    for box, value in zip(user.form.part.ends["Z"], (3, 6), strict=True):
        box.setValue(value)
    result = user.denoise()
    np.testing.assert_allclose(result.data, n2v.denoise(raw)[3:7, 21:71, 35:100], atol=0.05)
    assert result.data_to_world((0, 0, 0)) == source.data_to_world((3, 21, 35))
    user.export(tmp_path / "out.tif")
    assert contents(tmp_path / "out.tif")[0][:2] == (
        {"Z": 4, "Y": 50, "X": 65},
        pytest.approx({"Z": 2, "Y": 0.5, "X": 0.5}),
    )
    assert n2v.read_record(tmp_path / "out.tif")["part"] == "Z 3 to 6, Y 21 to 70, X 35 to 99"


def test_the_visible_region_is_a_part(user):
    user.viewer.window._qt_window.show()
    user.viewer.add_image(raw := noisy_cells()[0])
    user.settle()
    user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = (100, 150), 8
    user.qtbot.wait(200)
    user.form.sections[1].expand(False)
    user.form.part.region.setCurrentText(VISIBLE)
    result = user.denoise()
    (top, left), (height, width) = result.translate.astype(int), result.data.shape
    assert (top + height / 2, left + width / 2) == pytest.approx((100, 150), abs=2) and height < 128
    np.testing.assert_allclose(
        result.data, n2v.denoise(raw)[top : top + height, left : left + width], atol=0.05
    )


def test_typed_steps_reach_the_export(user, tmp_path):
    user.viewer.add_image(noisy_stack(10))
    user.denoise()
    fields = user.picker.steps.fields
    fields["X"].setText("fast")
    fields["X"].editingFinished.emit()
    assert "'fast' is not understood" in user.picker.calibration.text()
    for axis, text in (("X", "108 nm"), ("Z", "0,3")):
        fields[axis].setText(text)
    fields["Z"].editingFinished.emit()
    user.export(tmp_path / "out.tif")
    assert contents(tmp_path / "out.tif")[0][1] == pytest.approx({"X": 0.108, "Y": 0.108, "Z": 0.3})


def test_the_methods_text_and_the_page_on_trust(user):
    user.viewer.add_image(noisy_stack(10))
    user.denoise()
    user.panel.strength.setValue(80)
    user.click(user.panel.copy_methods)
    text = QGuiApplication.clipboard().text()
    assert all(
        part in text
        for part in (
            n2v.__version__,
            "Herbreteau",
            "Zhang",
            "neighbours along Z",
            "strength of 0.8",
        )
    )
    user.form.trust.linkActivated.emit("trust")
    (page,) = user.dock.findChildren(QTextBrowser)
    assert "What you can measure" in page.toPlainText()
    page.close()


def test_a_concern_is_the_first_thing_shown(user):
    user.viewer.add_image(
        np.stack([noisy_cells(gain=8 if n < 6 else 40, seed=n)[0][:128, :128] for n in range(9)])
    )
    user.denoise()
    assert user.status.startswith("Done. Take care: The noise is not the same")
    assert user.form.verdict.text().startswith("Take care") and user.form.tabs.currentIndex() == 1
