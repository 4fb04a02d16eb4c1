"""What an afternoon at the dock once got wrong."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.layers import Image
from napari.layers._layer_actions import _duplicate_layer, _project, _split_stack
from napari.layers._source import layer_source
from npe2 import PluginManager
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

import makers
import misread
import napari_noise2vst as n2v
from examples import contents
from napari_noise2vst.io.reading import open_stacks
from scenes import noisy_cells, noisy_stack

NAMES = ["DAPI", "GFP", "RFP"]
THREE = np.stack([noisy_cells(gain=gain)[0][:96, :96] for gain in (8, 2, 40)])


def saved(path, pixels=THREE, axes="CYX", **header):
    tifffile.imwrite(
        path,
        pixels,
        imagej=True,
        resolution=(4, 4),
        metadata={"axes": axes, "unit": "um", **header},
    )
    return path


def steps(user):
    user.settle()
    return user.picker.calibration.text()


def test_a_scripts_save_is_what_it_is_without_the_plugin(user, tmp_path):
    assert not [
        one
        for one in PluginManager.instance().iter_compatible_writers(["image"])
        if "noise2vst" in one.command
    ]
    for pixels in (
        noisy_stack(2, 12, size=40),
        noisy_stack() > 200,
        noisy_stack().astype(np.int64),
    ):
        user.viewer.add_image(pixels).save(str(tmp_path / "x.tif"))
        np.testing.assert_array_equal(tifffile.imread(tmp_path / "x.tif"), pixels)


@pytest.mark.parametrize("header", [{}, {"Labels": NAMES}], ids=["unnamed", "named"])
def test_a_saved_fit_goes_to_its_own_channel_and_unticked_ones_are_exported(user, tmp_path, header):
    user.viewer.open(saved(tmp_path / "raw.tif", **header))
    user.denoise()
    user.choose(user.panel.save_fit, tmp_path / "fit.json")
    user.viewer.layers.pop()
    user.viewer.layers.selection.active = user.viewer.layers[0]
    _split_stack(user.viewer.layers)
    user.viewer.layers.pop(0)
    user.choose(user.choices.load_fit, tmp_path / "fit.json")
    user.settle()
    user.picker.channels.item(1).setCheckState(Qt.CheckState.Unchecked)
    expected = n2v.denoise(THREE[1], n2v.VST.load(tmp_path / "fit.json").subset([1]))
    np.testing.assert_allclose(user.denoise().data, expected, atol=0.05)
    user.export(tmp_path / "out.tif")
    np.testing.assert_allclose(
        tifffile.imread(tmp_path / "out.tif"), [expected, THREE[2]], atol=0.05
    )


def test_the_export_has_the_axes_and_steps_that_the_dock_shows(user, tmp_path):
    source = user.viewer.add_image(noisy_stack(10))
    result = user.denoise()
    user.picker.axes.menus[0].setCurrentIndex(user.picker.axes.menus[0].findData("T"))
    for layer, size in ((source, 0.2), (result, 0.3)):
        layer.scale, layer.units = (5, size, size), ("s", "um", "um")
        user.export(tmp_path / "out.tif")
        assert steps(user) == f"Pixel size {size} µm, interval 5 s"
        assert contents(tmp_path / "out.tif")[0][:2] == (
            {"T": 10, "Y": 64, "X": 64},
            pytest.approx({"T": 5, "Y": size, "X": size}),
        )


def test_raw_and_denoised_are_shown_at_one_contrast(user):
    source, result = user.viewer.add_image(noisy_stack()), user.denoise()
    result.contrast_limits, source.gamma = (120, 180), 0.5
    user.click(user.panel.flip)
    assert (source.visible, list(source.contrast_limits), result.gamma) == (True, [120, 180], 0.5)


def test_a_readers_made_up_scale_yields_to_the_header(user, tmp_path):
    series = saved(tmp_path / "a.tif", pixels := noisy_stack(10), "TYX", finterval=2, tunit="min")
    tifffile.imwrite(
        printed := tmp_path / "b.tif", pixels[0], resolution=(72, 72), resolutionunit="inch"
    )
    with layer_source(path=str(series), reader_plugin="napari-tiff"):
        user.viewer.add_image(pixels, scale=(2, 0.25, 0.25), units=("s", "um", "um"))
    assert steps(user) == "Pixel size 0.25 µm, interval 2 min"
    with layer_source(path=str(printed), reader_plugin="napari-tiff"):
        user.viewer.add_image(pixels[0], scale=(25400 / 72,) * 2, units=("um", "um"))
    assert steps(user) == "Pixel size unknown"


def test_unnamed_lazy_channels_are_grouped_and_a_second_opening_is_not(user, tmp_path):
    path = saved(tmp_path / "x.tif")
    with layer_source(path=str(path), reader_plugin="napari-ome-zarr"):
        for channel in [*THREE, *THREE]:
            user.viewer.add_image(da.from_array(channel.copy()), name="x")
    user.denoise()
    assert len(user.viewer.layers) == 9


def crop(layers):
    layers.append(Image(layers[0].data[2:7, 8:50, 10:60], name="a corner"))


def crop_in_place(layers):
    layers[0].data = layers[0].data[:, 8:50]


def crop_as_a_copy(layers):
    layers.append(Image(layers[0].data[:, 8:50].copy(), name="raw cropped [0]"))


@pytest.mark.parametrize(
    "derive", [_duplicate_layer, _project, crop, crop_in_place, crop_as_a_copy]
)
def test_a_derived_layer_keeps_its_calibration(user, tmp_path, derive):
    user.viewer.open(saved(tmp_path / "raw.tif", noisy_stack(10), "ZYX", spacing=2))
    derive(user.viewer.layers)
    user.viewer.layers.selection.active = user.viewer.layers[-1]
    assert steps(user).startswith("Pixel size 0.25 µm")
    assert user.picker.layer is user.viewer.layers[-1]


def test_a_stack_that_was_split_before_the_dock_opened_keeps_its_calibration(user, tmp_path):
    user.viewer.window.remove_dock_widget(user.frame)
    user.viewer.open(saved(tmp_path / "raw.tif"))
    _split_stack(user.viewer.layers)
    user.open_dock()
    assert steps(user).startswith("Pixel size 0.25 µm")


def test_a_split_result_is_still_the_result(user, tmp_path):
    (source,) = user.viewer.open(saved(tmp_path / "raw.tif"))
    user.denoise()
    _split_stack(user.viewer.layers)
    user.settle()
    assert "concerns" in user.form.verdict.text() and user.panel.save_fit.isEnabled()
    user.panel.strength.setValue(0)
    np.testing.assert_allclose(user.viewer.layers[2].data, THREE[1], atol=1e-3)
    user.click(user.panel.flip)
    assert [layer for layer in user.viewer.layers if layer.visible] == [source]


def test_names_messages_and_a_reopened_export(user, tmp_path, monkeypatch):
    user.viewer.open(saved(tmp_path / "day 1.tif"))
    _split_stack(user.viewer.layers)
    user.denoise()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda _, title, start, kinds: (start, ""))
    user.click(user.panel.export)
    user.settle()
    assert user.status.startswith(f"Wrote {tmp_path / 'day 1_denoised.tif'}")
    user.viewer.open(tmp_path / "day 1_denoised.tif")
    assert "denoised already" in steps(user) and user.status == ""


def test_a_folder_run_keeps_the_axes_that_a_file_names(user, tmp_path):
    (tmp_path / "in").mkdir()
    saved(tmp_path / "in" / "three.tif")
    np.save(tmp_path / "in" / "plain.npy", noisy_stack(3))
    user.viewer.add_image(noisy_stack(4))
    user.settle()
    user.picker.axes.menus[0].setCurrentIndex(user.picker.axes.menus[0].findData("T"))
    user.run_folder(tmp_path / "in", tmp_path / "out")
    assert [
        n2v.read_record(tmp_path / "out" / name)["axes"] for name in ("three.tif", "plain.tif")
    ] == ["CYX", "TYX"]


def test_every_real_file_of_a_maker_opens_calibrated_and_is_understood(user, data, tmp_path):
    for path, series in makers.expected(data):
        user.viewer.layers.clear()
        layers = user.viewer.open(path, plugin=None)
        if is_ours := layers[0].source.reader_plugin == "napari-noise2vst":
            assert layers[0].scale[-1] == pytest.approx(series[0][1]["X"], rel=1e-3)
        firsts = {layer.metadata.get("noise2vst_series"): layer for layer in reversed(layers)}
        assert is_ours == (path.suffix in (".nd2", ".czi", ".lif", ".dv"))
        for layer, wanted in zip(reversed(firsts.values()), series, strict=True):
            user.viewer.layers.selection.active = layer
            makers.assert_as_expected(user.picker.choice().described.stack, wanted)
    user.viewer.layers.clear()
    user.viewer.open(path := data / "makers" / "nd2" / "example-multichannel.nd2", plugin=None)
    user.denoise()
    user.export(tmp_path / "out.tif")
    with open_stacks(tmp_path / "out.tif") as (stack,):
        makers.assert_as_expected(stack, dict(makers.expected(data))[path][0])


def test_every_real_file_that_was_misread_is_understood(user, data):
    for name, series in misread.RIGHT.items():
        user.viewer.layers.clear()
        # napari's own reader claims this suffix too, so users are asked which they want.
        reader = "napari-noise2vst" if name.endswith(".h5") else None
        user.viewer.open(data / "faults" / "readers" / name, plugin=reader)
        user.viewer.layers.selection.active = user.viewer.layers[0]
        described = user.picker.choice().described
        misread.assert_right(described.stack, series[0] | {"name": ""})
        assert series[0].get("says", "") in described.remark


@pytest.mark.parametrize("kind", ["scanimage", "frame by frame"])
def test_a_file_that_napari_misread_is_left_alone_until_it_is_opened_again(user, tmp_path, kind):
    pixels, path = noisy_stack(10, 2), tmp_path / "a.tif"
    if kind == "scanimage":
        makers.write_as_scanimage(path, pixels, ["SI.hChannels.channelSave = [1 3]"])
    for plane in () if path.exists() else pixels[:, 1]:
        tifffile.imwrite(path, plane, append=True)
    (layer,) = user.viewer.open(path)
    before = layer.data
    assert "napari misread this file" in steps(user)
    expected = n2v.denoise(pixels[:, 1], axes="TYX")
    np.testing.assert_allclose(user.denoise().data, expected, atol=0.05)
    assert layer.data is before and not layer.visible
