"""The dock shows one result and one set of settings, and every button acts on exactly those."""

import shlex

import imagecodecs
import numpy as np
import pytest
import tifffile
from napari.layers._layer_actions import _project
from qtpy.QtCore import Qt
from qtpy.QtGui import QGuiApplication
from qtpy.QtWidgets import QFileDialog

import napari_noise2vst as n2v
from examples import contents
from napari_noise2vst.cli import main
from napari_noise2vst.gui.plots import VIEWS
from napari_noise2vst.run import storage
from napari_noise2vst.specimen import cells, expose
from scenes import gain_db, light, noisy_cells, noisy_stack

STACK = noisy_stack(10)


def calibrated(path, pixels=STACK, axes="ZYX"):
    header = {"axes": axes, "unit": "um", "spacing": 2}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(4, 4), metadata=header)
    return path


def exported(user, folder):
    user.export(folder / "out.tif")
    return tifffile.imread(folder / "out.tif")


def methods(user):
    user.click(user.panel.copy_methods)
    return QGuiApplication.clipboard().text()


def test_a_folder_run_has_all_that_was_set_and_can_be_reviewed(user, tmp_path):
    (folder := tmp_path / "in").mkdir()
    np.save(folder / "a & 'b'.npy", STACK)
    np.save(folder / "flat.npy", STACK[0])
    (folder / "broken.tif").write_text("<b>no image")
    user.viewer.add_image(STACK)
    user.set_axis(0, "T")
    user.type_step("X", "0.1")
    result = user.denoise()
    user.panel.strength.setValue(60)
    user.viewer.layers.selection.clear()
    user.choose(user.form.run_folder, folder, tmp_path / "out")
    user.settle()
    table = user.review.table

    def cells(row):
        return [table.item(row, column).text() for column in range(4)]

    assert cells(0)[:3] == ["a & 'b'.npy", "time (10), Y (64), X (64)", "Pixel size 0.1 µm"]
    assert "It will fail" in cells(1)[3] and "axes TYX were not used" in cells(2)[3]
    assert "strength 60%" in user.review.heading.text() and not (tmp_path / "out").exists()
    user.click(user.review.start)
    user.settle()
    ((sizes, steps, planes),) = contents(tmp_path / "out" / "a & 'b'.tif")
    assert (sizes["T"], steps) == (10, pytest.approx({"X": 0.1, "Y": 0.1}))
    np.testing.assert_allclose(planes, result.data, atol=0.01)
    assert cells(1)[3].startswith("Failed") and cells(0)[3] == "No concerns."
    assert table.item(0, 2).data(Qt.ItemDataRole.DecorationRole).width() == 64
    user.choose(user.review.save_page, tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8").count("data:image/png") == 4
    table.setCurrentCell(0, 0)
    table.cellClicked.emit(0, 0)
    raw, denoised = user.viewer.layers[-2:]
    np.testing.assert_array_equal(raw.data, STACK)
    np.testing.assert_array_equal(denoised.data, planes)
    assert denoised.visible and denoised.contrast_limits == raw.contrast_limits


def test_the_command_that_is_shown_gives_the_docks_pixels_after_another_network(
    user, tmp_path, published_ffdnet
):
    np.save(tmp_path / "a.npy", image := noisy_cells()[0][:96, :96])
    user.viewer.add_image(image)
    user.denoise()
    user.choices.denoiser.value = "ffdnet"
    result = user.denoise()
    options = shlex.split(user.form.command.text())[5:]
    assert main(["denoise", str(tmp_path / "a.npy"), "-o", str(tmp_path / "b.tif"), *options]) == 0
    np.testing.assert_allclose(tifffile.imread(tmp_path / "b.tif"), result.data, atol=0.01)


def test_export_writes_the_result_that_is_on_screen_and_named(user, tmp_path):
    user.viewer.add_image(STACK, name="cell")
    first = user.denoise()
    user.choices.neighbours.value = False
    second = user.denoise()
    assert user.panel.chooser.currentText() == second.name == "cell denoised (planes apart)"
    second.visible, first.visible = False, True
    assert user.panel.chooser.currentText() == "cell denoised"
    np.testing.assert_array_equal(exported(user, tmp_path), first.data)
    user.panel.chooser.setCurrentIndex(1)
    user.panel.chooser.activated.emit(1)
    assert second.visible and not first.visible
    np.testing.assert_array_equal(exported(user, tmp_path), second.data)
    user.viewer.layers.selection = [first, second]
    assert user.panel.export.text() == "Export 2 selected…"
    np.testing.assert_array_equal(exported(user, tmp_path), np.stack([first.data, second.data], 1))
    user.viewer.layers.selection.active = second
    _project(user.viewer.layers)
    np.testing.assert_array_equal(exported(user, tmp_path), second.data.max(0))


def test_a_part_counts_only_while_it_is_shown_and_has_a_name_of_its_own(
    user, tmp_path, monkeypatch
):
    user.viewer.open(calibrated(tmp_path / "cell.tif"))
    user.settle()
    user.form.sections[1].expand(False)
    user.form.part.ends["Z"][1].setValue(3)
    assert user.form.denoise.text() == "Denoise the part" and len(user.denoise().data) == 4
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda _, title, start, kinds: (start, ""))
    user.click(user.panel.export)
    user.settle()
    assert (tmp_path / "cell_part_denoised.tif").exists()
    user.form.sections[1].collapse(False)
    assert user.form.denoise.text() == "Denoise" and len(user.denoise().data) == 10


def test_a_verdict_stands_under_its_own_image_and_channel(user):
    planes = [
        [noisy_cells(gain=gain, seed=n)[0][:96, :96] for gain in (8, 8 if n < 6 else 40)]
        for n in range(9)
    ]
    other, source = (
        user.viewer.add_image(STACK[0]),
        user.viewer.add_image(np.array(planes), name="a"),
    )
    user.click(user.form.denoise)
    user.viewer.layers.selection.active = other
    user.until(lambda: len(user.viewer.layers) == 3)
    user.viewer.layers.selection.active = other
    user.settle()
    assert user.picker.layer is other and user.status.startswith("Done with a. Take care")
    assert user.form.verdict.text() == "" and user.panel.isHidden()
    user.viewer.layers.selection.active = source
    user.viewer.dims.set_current_step(1, 0)
    user.denoise()
    assert user.form.channel.currentIndex() == 1 and user.form.verdict.text().startswith(
        "Take care"
    )


@pytest.mark.every_version
def test_settings_last_and_an_earlier_result_gives_its_own(user, tmp_path):
    user.viewer.add_image(STACK)
    user.set_axis(0, "T")
    user.type_step("X", "0.2")
    user.choices.keep_type.value = True
    user.denoise()
    user.panel.strength.setValue(70)
    yesterday = exported(user, tmp_path)
    assert "was learned from each channel" in methods(user)
    user.viewer.layers.clear()
    user.reopen_dock()
    assert user.form.sections[0].text().startswith("Settings: strength 70%, own export")
    user.click(user.choices.reset)
    assert user.form.sections[0].text().startswith("Settings: standard")
    user.choose(user.choices.like, (tmp_path / "out.tif").rename(tmp_path / "yesterday.tif"))
    user.viewer.add_image(STACK.copy())
    user.denoise()
    np.testing.assert_array_equal(exported(user, tmp_path), yesterday)
    assert contents(tmp_path / "out.tif")[0][:2] == contents(tmp_path / "yesterday.tif")[0][:2]
    assert "taken from a saved fit" in methods(user) and not user.choices.recipe.enabled


def test_the_curtain_follows_the_view(user):
    user.viewer.add_image(STACK)
    result = user.denoise()
    user.click(user.panel.compare)
    user.panel.curtain.setValue(500)
    halves, white = user.viewer.layers[-1], result.contrast_limits[1]
    user.viewer.scene.camera.zoom = 0.2
    assert (halves.data[3][0] == white).sum() == 8
    user.viewer.dims.order, user.viewer.scene.camera.zoom = (2, 1, 0), 4
    np.testing.assert_array_equal(halves.data[:5, :, 9], STACK[:5, :, 9])
    np.testing.assert_array_equal(halves.data[6:, :, 9], result.data[6:, :, 9])
    user.viewer.dims.order, user.viewer.dims.ndisplay = (0, 1, 2), 3
    assert not (halves.data[...] == white).all((0, 1)).any() and user.panel.compare.isChecked()


def test_a_result_outlives_the_dock(user, tmp_path):
    user.viewer.add_image(STACK)
    result, verdict = user.denoise(), user.form.verdict.text()
    user.reopen_dock()
    assert user.form.verdict.text() == verdict != "" and "Herbreteau" in methods(user)
    np.testing.assert_array_equal(exported(user, tmp_path), result.data)


def test_a_blended_result_is_an_array_like_any_other(user):
    user.viewer.add_image(STACK)
    result, expected = user.denoise(), n2v.denoise(STACK, strength=0.5)
    user.panel.strength.setValue(50)
    np.testing.assert_allclose(result.data.mean(0), expected.mean(0), atol=0.01)
    np.testing.assert_allclose(2 * result.data - 1, 2 * expected - 1, atol=0.02)
    assert result.data[result.data > 200].min() > 200 and len(result.data) == 10


def test_a_result_and_its_source_are_calibrated_together_and_drawings_stay(user, tmp_path):
    (source,) = user.viewer.open(calibrated(tmp_path / "a.tif"))
    labels = user.viewer.add_labels(np.zeros((64, 64), int))
    user.viewer.dims.set_current_step(0, 7)
    result = user.denoise()
    assert list(source.scale) == list(result.scale) == [2, *labels.scale] == [2, 0.25, 0.25]
    assert str(result.units[0]) == "micrometer" and user.viewer.dims.current_step[0] == 7


def test_an_uncertainty_on_disk_is_mentioned_and_goes_with_its_result(user, monkeypatch):
    user.viewer.add_image(STACK)
    user.denoise()
    monkeypatch.setattr(storage, "_SHARE_OF_FREE_MEMORY", 0)
    user.click(user.panel.add_uncertainty)
    user.settle()
    (folder,) = storage.results_folder().iterdir()
    assert str(folder) in user.status and user.panel.add_uncertainty.isChecked()
    del user.viewer.layers[1:]
    user.until(lambda: not folder.exists())


@pytest.mark.parametrize("typed", [False, True])
def test_an_axis_with_a_z_step_is_not_channels(user, tmp_path, typed):
    place = {} if typed else {"scale": (2, 1, 1), "units": ("um",) * 3}
    user.viewer.add_image(noisy_stack(5, size=10), **place)
    if typed:
        user.type_step("Z", "2")
    user.denoise()
    user.export(tmp_path / "out.tif")
    assert contents(tmp_path / "out.tif")[0][0] == {"Z": 5, "Y": 10, "X": 10}


def test_the_plot_has_a_histogram_and_its_other_views(user):
    user.viewer.add_image(image := noisy_cells()[0])
    user.denoise()
    plot, (_, inverse, error) = user.form.transform_plot, VIEWS
    commonest = plot.histogram.xData[plot.histogram.yData.argmax()]
    assert commonest == pytest.approx(np.bincount(image.ravel()).argmax(), abs=10)
    levels = plot.curve.xData
    user.form.view.setCurrentText(inverse)
    assert plot.curve.yData == pytest.approx(levels, rel=0.1)
    user.form.view.setCurrentText(error)
    assert plot.curve.xData.tolist() == list(range(len(plot.curve.xData))) != []


def test_a_figure_shows_three_panels_at_one_contrast_with_a_scale_bar(user, tmp_path):
    user.viewer.open(calibrated(tmp_path / "a.tif"))
    user.denoise()
    user.choose(user.panel.save_figure, tmp_path / "a.png")
    figure = imagecodecs.png_decode((tmp_path / "a.png").read_bytes())[..., 0].astype(float)
    raw, denoised, removed = (figure[36:548, left : left + 512] for left in (0, 517, 1034))
    assert np.abs(raw - denoised - (removed - 127.5)).mean() < 1.5 < removed.std()
    assert np.argmax(figure[566] > 0) == 2 / 0.25 * 8  # 2 µm, with each pixel 8 wide.


def test_channels_are_shown_in_colour_and_the_dock_goes_on(user, tmp_path):
    pixels = np.stack([STACK, 4 * noisy_stack(10, seed=1)], 1)
    user.viewer.open(calibrated(tmp_path / "a.tif", pixels, "ZCYX"))
    expected = user.denoise().data
    user.click(user.picker.in_colour)
    user.settle()
    first, second = (layer for layer in user.viewer.layers if layer.visible)
    assert len(user.viewer.layers) == 4 and first.colormap.name != second.colormap.name
    assert second.contrast_limits[1] > 3 * first.contrast_limits[1]
    assert "concerns" in user.form.verdict.text()
    np.testing.assert_array_equal(exported(user, tmp_path), expected)
    assert contents(tmp_path / "out.tif")[0][1] == pytest.approx({"X": 0.25, "Y": 0.25, "Z": 2})
    np.testing.assert_allclose(user.denoise().data, expected[:, 1], atol=0.01)


def test_the_test_on_my_image_says_how_faint_and_enters_the_methods(user):
    user.viewer.add_image(noisy_cells()[0])
    user.denoise()
    user.click(user.form.test.run)
    user.settle()
    found = user.form.test.curves["spots", "found"].yData
    assert found[0] < 90 < found[-1] and "times the noise" in user.form.test.sentence.text()
    assert methods(user).endswith(user.form.test.sentence.text())
    user.panel.strength.setValue(50)
    assert "planted" not in methods(user)


def test_files_that_were_opened_as_channels_stay_together_in_colour(user, tmp_path):
    paths = [tmp_path / f"wf_channel{n}.npy" for n in range(3)]
    for number, path in enumerate(paths):
        np.save(path, noisy_stack(9, seed=number) * (1 + number))
    user.viewer.open(paths, stack=True)
    user.settle()
    user.click(user.picker.in_colour)
    for layer in list(user.viewer.layers):
        user.viewer.layers.selection.active = layer
        assert user.picker.choice().layers == list(user.viewer.layers)


def test_one_best_image_of_a_still_series_is_added_and_exported(user, tmp_path):
    noisy, truth = expose(np.broadcast_to(light()[:96, :96], (9, 96, 96)))
    user.viewer.add_image(noisy)
    user.denoise()
    user.click(user.panel.best_image)
    user.settle()
    best = user.viewer.layers[-1].data
    assert gain_db(best, noisy.mean(0), truth[0]) > 2
    user.type_step("X", "0.3")
    np.testing.assert_array_equal(exported(user, tmp_path), best)
    assert contents(tmp_path / "out.tif")[0][1] == pytest.approx({"X": 0.3, "Y": 0.3})
    assert "The 9 frames of a still series were averaged" in methods(user)
    np.save(tmp_path / "a.npy", noisy)
    paths = [str(tmp_path / name) for name in ("a.npy", "b.tif", "out.tif")]
    assert main(["denoise", paths[0], "-o", paths[1], "--like", paths[2]]) == 0
    np.testing.assert_allclose(tifffile.imread(paths[1]), best, atol=0.05)


def test_the_best_image_of_several_channels_is_one_image_in_colour(user, tmp_path):
    noisy, truth = expose(np.broadcast_to(cells(96)[0], (9, 3, 96, 96)))
    user.viewer.add_image(noisy, axis_labels=list("tcyx"))
    user.denoise()
    user.click(user.panel.best_image)
    user.settle()
    assert gain_db(exported(user, tmp_path), noisy.mean(0), truth[0]) > 2


def test_after_colour_an_export_still_gives_its_sources_axes(user, tmp_path):
    user.viewer.add_image(noisy_stack(9, 2))
    user.set_axis(0, "T")
    user.click(user.picker.in_colour)
    user.denoise()
    exported(user, tmp_path)
    assert n2v.read_record(tmp_path / "out.tif")["axes"] == "TCYX"
