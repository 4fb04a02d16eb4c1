"""The Measure dock, in the real viewer."""

import numpy as np
import pandas as pd
import pytest
import roifile
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import mouse_press_callbacks, mouse_release_callbacks
from qtpy.QtCore import Qt
from qtpy.QtGui import QGuiApplication

import napari_noise2vst as n2v
from napari_noise2vst.image.calibration import typed_steps
from scenes import noisy_cells, noisy_stack

MOVIE = noisy_stack(12)
LABELS = np.zeros((64, 64), int)
LABELS[10:20, 10:22], LABELS[40:50, 30:36] = 1, 7
LOOK = {"scale": (2, 0.5, 0.5), "translate": (0, 10, 20), "units": ("s", "um", "um")}


@pytest.fixture
def dock(user):
    return user.viewer.window.add_plugin_dock_widget("napari-noise2vst", "Measure")[1]


def measured(user, dock):
    user.click(dock.measure)
    user.settle()
    user.until(lambda: not dock.activity.is_busy)
    return dock.table.table


@pytest.mark.every_version
def test_labels_give_the_functions_table_with_the_result_beside_it(user, dock, tmp_path):
    user.viewer.add_image(MOVIE, **LOOK)
    result = user.denoise()
    # At half the resolution, and shifted by two of its pixels.
    user.viewer.add_labels(LABELS[4::2, ::2], translate=(12.25, 20.25), units=("um", "um"))
    expected = n2v.measure(
        MOVIE, LABELS, axes="TYX", denoised=result.data, pixel_size=0.5, interval=2
    )
    pd.testing.assert_frame_equal(measured(user, dock), expected, rtol=1e-4)
    assert "not the variation between cells" in dock.note.text()
    dock.table.sortByColumn(list(expected).index("net"), Qt.SortOrder.DescendingOrder)
    user.choose(dock.save, tmp_path / "table.csv")
    user.settle()
    saved = pd.read_csv(tmp_path / "table.csv")
    assert saved["net"].tolist() == pytest.approx(sorted(expected["net"], reverse=True))
    user.until(dock.copy.isEnabled)
    user.click(dock.copy)
    assert QGuiApplication.clipboard().text().splitlines()[0].split("\t") == list(expected)


def test_a_row_shows_its_region_and_a_region_its_row(user, dock):
    user.viewer.add_image(MOVIE, axis_labels=tuple("tyx"))
    painted = np.zeros(MOVIE.shape, int)
    painted[5] = LABELS  # In one frame only, as a user would.
    layer = user.viewer.add_labels(painted)
    table = measured(user, dock)
    assert len(table) == 24
    dock.table.choose([7])
    dock.table.clicked.emit(dock.table.currentIndex())
    assert (layer.selected_label, user.viewer.dims.current_step[0]) == (7, 3)
    assert user.viewer.scene.camera.center[1:] == (44.5, 32.5)
    user.viewer.dims.set_current_step(0, 5)
    for send, kind in ((mouse_press_callbacks, "press"), (mouse_release_callbacks, "release")):
        send(user.viewer, read_only_mouse_event(type=f"mouse_{kind}", position=(5, 12, 12)))
    assert dock.table.chosen[["label", "t"]].to_numpy().tolist() == [[1, 5]]


def test_a_trace_has_its_band_and_cursor_and_follows_a_shape(user, dock):
    user.viewer.add_image(MOVIE, **LOOK)
    result = user.denoise()
    user.click(dock.draw)
    shapes = user.viewer.layers["regions"]
    shapes.add_rectangles([[9.5, 9.5], [19.5, 21.5]])
    table = measured(user, dock)
    raw, denoised, low, _ = dock.plot.lines[0]
    assert raw.xData.tolist() == list(range(0, 24, 2))
    assert raw.yData == pytest.approx(MOVIE[:, 10:20, 10:22].mean((1, 2)))
    assert denoised.yData == pytest.approx(result.data[:, 10:20, 10:22].mean((1, 2)))
    assert raw.yData - low.yData == pytest.approx(2 * table["mean_error"])
    user.viewer.dims.set_current_step(0, 4)
    assert dock.plot.cursor.value() == 8
    dock.plot.cursor.setValue(14.2)
    dock.plot.cursor.sigDragged.emit(dock.plot.cursor)
    assert user.viewer.dims.current_step[0] == 7
    shapes.selected_data = {0}
    shapes._data_view.shift(0, np.array([20, 0]))  # What a drag does, before the button is up.
    shapes.refresh()
    moved = MOVIE[:, 30:40, 10:22].mean((1, 2))
    user.until(lambda: raw.yData == pytest.approx(moved))
    user.until(lambda: dock.table.table["mean"].tolist() == pytest.approx(moved))
    dock.quantity.setCurrentText("ΔF/F of the mean, with any offset")
    assert raw.yData == pytest.approx(moved / np.median(moved) - 1)


def test_points_are_apertures_and_rois_become_shapes(user, dock, tmp_path):
    user.viewer.add_image(image := noisy_cells()[0])
    user.viewer.add_points([[100, 120]], size=4)
    y, x = np.indices(image.shape)
    assert measured(user, dock)["mean"][0] == image[np.hypot(y - 100, x - 120) <= 2].mean()
    roi = roifile.ImagejRoi.frompoints([[10, 10], [60, 20], [30, 70]], name="=<b>1")
    roi.tofile(tmp_path / "a.roi")
    user.choose(dock.open_rois, tmp_path / "a.roi")
    assert not len(dock.table.table)
    pd.testing.assert_frame_equal(measured(user, dock), n2v.measure(image, tmp_path / "a.roi"))


def test_a_long_measurement_is_cancelled_and_the_dock_fits(user, dock):
    user.viewer.window.remove_dock_widget(user.frame)
    user.viewer.add_image(np.broadcast_to(MOVIE[0], (10**6, 64, 64)), axis_labels=tuple("tyx"))
    user.viewer.add_labels(LABELS)
    user.click(dock.measure)
    user.until(lambda: "Measuring" in dock.activity.status.text())
    user.click(dock.activity.cancel_button)
    user.stops()
    assert not len(dock.table.table) and dock.measure.isEnabled() and not dock.save.isEnabled()
    assert dock.widget().minimumSizeHint().height() < 600


@pytest.mark.parametrize("axes", ["TCYX", "ZCYX"])
def test_labels_without_channels_are_not_laid_across_them(user, dock, axes):
    image, labels = noisy_stack(4, 2), np.array([np.roll(LABELS, 3 * n, 1) for n in range(4)])
    user.viewer.add_image(image, axis_labels=list(axes.lower()))
    user.viewer.add_labels(labels)
    pd.testing.assert_frame_equal(measured(user, dock), n2v.measure(image, labels, axes=axes))


def test_the_table_follows_the_pixel_size_and_an_undo(user, dock):
    def settled():
        user.until(lambda: not dock.save.isEnabled())
        user.until(dock.save.isEnabled)
        return dock.table.table

    user.viewer.add_image(MOVIE)
    layer = user.viewer.add_labels(LABELS.copy())
    measured(user, dock)
    assert dock.plot.bands[0].path().elementCount() >= 2 * len(MOVIE)
    dock.picker.steps.edited.emit(typed_steps(0.1, None, None))
    assert settled()["area_um2"][0] == pytest.approx(1.2)
    layer.paint((30, 50), 9)
    assert set(settled()["label"]) == {1, 7, 9}
    layer.undo()
    assert set(settled()["label"]) == {1, 7}
    chosen = dock.table.chosen
    dock.table.sortByColumn(list(chosen).index("mean"), Qt.SortOrder.DescendingOrder)
    pd.testing.assert_frame_equal(dock.table.chosen, chosen)
    layer.name = "cells"
    assert dock.regions.native.currentText() == "cells"


def test_no_table_outlives_its_regions(user, dock):
    user.viewer.add_image(MOVIE)
    layer = user.viewer.add_shapes([[(10, 10), (20, 20)]])
    assert len(measured(user, dock)) == len(MOVIE)
    layer.data = []
    user.until(lambda: "No region" in dock.activity.status.text())
    assert dock.table.table.empty and not dock.save.isEnabled()
