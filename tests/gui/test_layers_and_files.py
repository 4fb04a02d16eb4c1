import csv
import shlex

import dask.array as da
import imagecodecs
import numpy as np
import pytest
import tifffile
from napari.layers._layer_actions import _split_stack
from qtpy.QtCore import Qt

import napari_noise2vst as n2v
from examples import KINDS, assert_survived, contents, real_files
from napari_noise2vst.cli import main
from napari_noise2vst.io.reading import open_stacks, read_record
from scenes import Counting, noisy_cells, noisy_stack


def through_the_dock(user, path, output):
    user.viewer.layers.clear()
    user.viewer.open(path)
    user.denoise()
    user.choose(user.panel.export, output)
    user.settle()
    assert user.status.startswith("Wrote"), path
    if len(contents(path)) == 1:
        assert_survived(path, output)
    else:  # napari opens only the first series, and the dock must say so.
        assert f"{len(contents(path))} series" in user.picker.calibration.text()
        sizes, steps, _ = contents(path)[0]
        assert contents(output)[0][:2] == (sizes, pytest.approx(steps))


@pytest.mark.every_version
def test_each_kind_of_file_survives_the_dock(user, tmp_path):
    for kind, write in KINDS.items():
        (tmp_path / kind).mkdir()
        through_the_dock(user, write(tmp_path / kind).path, tmp_path / f"{kind}.tif")


def test_every_real_file_survives_the_dock(user, data, tmp_path):
    for number, path in enumerate(real_files(data)):
        through_the_dock(user, path, tmp_path / f"{number}.tif")


def test_the_header_counts_only_while_it_matches_and_the_layers_scale_wins(user, tmp_path):
    (layer,) = user.viewer.open(KINDS["imagej hyperstack"](tmp_path).path)
    user.settle()
    assert user.picker.axes.letters == "TZCYX"
    assert (
        user.picker.calibration.text()
        == "Pixel size 0.25 µm by 0.2 µm, Z step 2.5 µm, interval 40 ms"
    )
    layer.scale = (1, 7, 1, 1, 1)
    user.settle()
    assert "Z step 2.5 µm" in user.picker.calibration.text()
    layer.scale, layer.units = (1, 7, 1, 2, 2), ("pixel", "nm", "pixel", "nm", "nm")
    user.settle()
    assert "2 nm, Z step 7 nm, interval 40 ms" in user.picker.calibration.text()
    layer.data = layer.data.swapaxes(-1, -2)
    user.settle()
    assert "40 ms" not in user.picker.calibration.text()


def test_the_user_can_change_an_axis_and_choose_channels(user):
    image = noisy_stack(3, 2)
    user.viewer.add_image(image)
    user.settle()
    assert user.picker.axes.letters == "ZCYX"
    menu = user.picker.axes.menus[0]
    menu.setCurrentIndex(menu.findData("C"))
    user.settle()
    user.picker.channels.item(1).setCheckState(Qt.CheckState.Unchecked)
    np.testing.assert_allclose(
        user.denoise().data, n2v.denoise(image, axes="CZYX", channels=[0, 2]), atol=0.01
    )
    assert "--channels 0,2 --default-axes CZYX" in user.form.command.text()


def test_split_channels_are_denoised_in_one_go_and_keep_the_files_calibration(user, tmp_path):
    path = KINDS["ome int8"](tmp_path).path
    user.viewer.open(path)
    _split_stack(user.viewer.layers)
    user.denoise()
    assert len(user.viewer.layers) == 4
    user.choose(user.panel.export, tmp_path / "out.tif")
    user.settle()
    assert_survived(path, tmp_path / "out.tif")


def test_unrelated_layers_of_one_shape_are_not_taken_for_channels(user):
    for image in noisy_stack(2):
        user.viewer.add_image(image)
    user.denoise()
    assert len(user.viewer.layers) == 3


def test_rgba_multiscale_and_lazy_layers(user):
    rgba = np.moveaxis(noisy_stack(4) // 4, 0, -1).astype(np.uint8)
    user.viewer.add_image(rgba, rgb=True)
    result = user.denoise()
    assert result.rgb and (result.data[..., 3] == rgba[..., 3]).all()

    image = noisy_cells()[0]
    user.viewer.add_image([image, image[::2, ::2]], multiscale=True)
    full, half = user.denoise().data
    np.testing.assert_allclose(full, n2v.denoise(image), atol=0.01)
    np.testing.assert_array_equal(half, full[::2, ::2])

    source = Counting(noisy_stack(30))
    user.viewer.add_image(da.from_array(source, (1, 64, 64), name=False), contrast_limits=(0, 500))
    assert np.isfinite(user.denoise().data).all()
    assert max(source.reads) == 64 * 64


def test_an_fmd_folder_and_w2s_arrays_work_as_they_are(user, tmp_path):
    captures, channels = (noisy_stack(12) // 4).astype(np.uint8), noisy_stack(3, 9)
    (tmp_path / "1").mkdir()
    for number, capture in enumerate(captures):
        (tmp_path / "1" / f"HV110_{number:02}.png").write_bytes(imagecodecs.png_encode(capture))
    user.viewer.open(tmp_path / "1")
    np.testing.assert_allclose(user.denoise().data, n2v.denoise(captures), atol=0.01)
    for number, channel in enumerate(channels):
        np.save(tmp_path / f"wf_channel{number}.npy", channel)
    user.viewer.open(sorted(map(str, tmp_path.glob("*.npy"))), stack=True)
    np.testing.assert_allclose(user.denoise().data, n2v.denoise(channels, axes="CTYX"), atol=0.01)


def test_export_refuses_the_source_and_reports_clipping(user, tmp_path):
    path = KINDS["lzw in centimetres"](tmp_path).path
    original = path.read_bytes()
    user.viewer.open(path)
    user.denoise()
    user.choose(user.panel.export, path)
    user.settle()
    assert "overwrite the source" in user.status and path.read_bytes() == original
    user.choices.keep_type.value = True
    user.choose(user.panel.export, tmp_path / "out")
    user.settle()
    assert "0 pixels were clipped" in user.status
    assert tifffile.imread(tmp_path / "out.tif").dtype == np.uint16


def test_naparis_menu_writes_the_same_file_as_the_button(user, tmp_path):
    user.viewer.open(KINDS["imagej hyperstack"](tmp_path).path)
    user.denoise()
    user.choose(user.panel.export, tmp_path / "button.tif")
    user.settle()
    user.export_by_menu(tmp_path / "menu.tif")
    assert (tmp_path / "menu.tif").read_bytes() == (tmp_path / "button.tif").read_bytes()
    assert read_record(tmp_path / "menu.tif")["source"] == "image.TIF"


def test_layers_export_with_their_names_colours_and_scale(user, tmp_path):
    names = ["µ 细胞", "=a\n<b>"]
    user.viewer.add_image(
        noisy_stack(2),
        channel_axis=0,
        name=names,
        colormap=["red", "cyan"],
        scale=(0.1, 0.1),
        units="um",
    )
    user.denoise()
    user.choose(user.panel.export, tmp_path / "out.ome.tif")
    user.settle()
    with open_stacks(tmp_path / "out.ome.tif") as (stack,):
        assert (list(stack.metadata.channel_names), stack.metadata.colours) == (
            names,
            ((255, 0, 0), (0, 255, 255)),
        )
        assert str(stack.metadata.calibration["X"]) == "0.1 µm"
    user.choose(user.panel.save_curve, tmp_path / "curve.csv")
    with (tmp_path / "curve.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[-1]["name"]) == (256, "'=a\n<b>")
    user.choose(user.panel.save_curve, tmp_path / "curve.png")
    figure = imagecodecs.png_decode((tmp_path / "curve.png").read_bytes())
    assert figure.shape[1] == 2100 and 0.002 < np.mean(figure[..., 0] < 200) < 0.2


def test_a_loaded_fit_that_does_not_match_is_refused_with_an_offer_to_refit(user, tmp_path):
    user.viewer.add_image(noisy_cells()[0])
    user.denoise()
    user.choose(user.panel.save_fit, tmp_path / "scope.vst.json")
    user.choose(user.choices.load_fit, tmp_path / "scope.vst.json")
    alike = user.viewer.add_image(noisy_cells(seed=1)[0])
    expected = n2v.denoise(alike.data, n2v.VST.load(tmp_path / "scope.vst.json"))
    np.testing.assert_allclose(user.denoise().data, expected, atol=0.01)
    other = user.viewer.add_image(noisy_cells(gain=40)[0])
    assert user.denoise() is other
    assert "times what the fit expects" in user.status and not user.form.refit.isHidden()
    user.click(user.form.refit)
    user.settle()
    assert user.viewer.layers[-1].name == f"{other.name} denoised" and user.form.refit.isHidden()


def test_a_folder_run_equals_the_command_that_the_dock_shows(user, tmp_path):
    (tmp_path / "in").mkdir()
    KINDS["imagej hyperstack"](tmp_path / "in")
    user.choices.per_channel.value = True
    user.run_folder(tmp_path / "in", tmp_path / "out")
    assert user.status.startswith("1 done, 0 skipped, 0 failed")
    (tmp_path / "out").rename(tmp_path / "by dock")
    assert main(shlex.split(user.form.command.text())[1:]) == 0
    by_dock, by_command = (
        tifffile.imread(tmp_path / folder / "image_c1.tif") for folder in ("by dock", "out")
    )
    assert by_dock == pytest.approx(by_command, abs=0.01)


def three_channels(path, axes="CYX", leading=(3,)):
    tifffile.imwrite(
        path,
        noisy_stack(*leading),
        imagej=True,
        resolution=(4, 4),
        metadata={"axes": axes, "unit": "um"},
    )
    return path


def test_renamed_split_layers_still_know_their_file_and_its_channels(user, tmp_path):
    user.viewer.open(path := three_channels(tmp_path / "raw.tif"))
    _split_stack(user.viewer.layers)
    for layer, name in zip(user.viewer.layers, ("DAPI", "GFP", "RFP"), strict=True):
        layer.name = name
    user.viewer.layers.pop(0)
    user.settle()
    user.picker.channels.item(1).setCheckState(Qt.CheckState.Unchecked)
    assert "size 0.25 µm" in user.picker.calibration.text()
    assert "--channels 1" in user.form.command.text()
    assert user.denoise().name == "GFP denoised"
    user.choose(user.panel.export, path)
    user.settle()
    assert "overwrite the source" in user.status


def test_a_file_that_napari_forgot_is_not_overwritten_either(user, tmp_path):
    for number, plane in enumerate(noisy_stack(3)):
        tifffile.imwrite(tmp_path / f"{number}.tif", plane)
    user.viewer.open(sorted(map(str, tmp_path.iterdir())), stack=True)
    user.denoise()
    user.choose(user.panel.export, tmp_path / "1.tif")
    user.settle()
    assert "could overwrite the source" in user.status
    assert (tifffile.imread(tmp_path / "1.tif") == noisy_stack(3)[1]).all()
    user.choose(user.panel.export, tmp_path / "new.tif")
    user.settle()
    assert tifffile.imread(tmp_path / "new.tif").shape == (3, 64, 64)


def test_slices_split_from_a_stack_are_not_taken_for_channels(user, tmp_path):
    user.viewer.open(three_channels(tmp_path / "raw.tif", "ZCYX", (2, 3)))
    _split_stack(user.viewer.layers)
    assert user.denoise().metadata["noise2vst"]["record"]["axes"] == "CYX"
    assert len(user.viewer.layers) == 3


def test_a_split_result_exports_calibrated(user, tmp_path):
    user.viewer.open(path := three_channels(tmp_path / "raw.tif"))
    user.denoise()
    _split_stack(user.viewer.layers)
    user.choose(user.panel.export, tmp_path / "out.tif")
    user.settle()
    assert_survived(path, tmp_path / "out.tif")


def test_four_channels_stored_last_are_all_denoised(user, tmp_path):
    np.save(tmp_path / "four.npy", image := np.moveaxis(noisy_stack(4), 0, -1))
    user.viewer.open(tmp_path / "four.npy")
    np.testing.assert_allclose(user.denoise().data, n2v.denoise(image, axes="YXC"), atol=0.01)


def test_a_truncated_file_is_named_in_the_dock(user, tmp_path):
    path = tmp_path / "cut.tif"
    with tifffile.TiffWriter(path) as writer:
        for plane in noisy_stack(12):
            writer.write(plane, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[10].offset
    path.write_bytes(path.read_bytes()[:end])
    user.viewer.open(path)
    user.denoise()
    assert "cut.tif cannot be read whole: it is truncated" in user.status


def test_renaming_keeps_the_chosen_axes_and_show_raw_hides_every_result(user):
    source = user.viewer.add_image(noisy_stack(3))
    user.settle()
    user.picker.axes.menus[0].setCurrentIndex(user.picker.axes.menus[0].findData("T"))
    user.denoise()
    source.name = "renamed"
    assert user.denoise().metadata["noise2vst"]["record"]["axes"] == "TYX"
    user.click(user.panel.flip)
    assert [layer for layer in user.viewer.layers if layer.visible] == [source]


def test_a_loaded_fit_serves_some_of_its_channel_layers(user, tmp_path):
    image = np.stack([noisy_cells(gain=gain)[0] for gain in (2, 8, 40)])
    n2v.fit(image).save(tmp_path / "fit.json")
    user.viewer.add_image(image, channel_axis=0)
    user.choose(user.choices.load_fit, tmp_path / "fit.json")
    user.settle()
    user.picker.channels.item(0).setCheckState(Qt.CheckState.Unchecked)
    np.testing.assert_allclose(user.denoise().data, n2v.denoise(image[2]), atol=0.05)


@pytest.mark.every_version
def test_a_large_plane_keeps_its_files_calibration(user, tmp_path):
    pixels = np.tile(noisy_cells()[0], (4, 4))
    options = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "large.tif", pixels, **options)
    through_the_dock(user, tmp_path / "large.tif", tmp_path / "out.tif")
    assert "size 0.25 µm" in user.picker.calibration.text()


def test_a_header_that_cannot_be_read_is_not_passed_over(user, tmp_path):
    user.viewer.open(path := three_channels(tmp_path / "raw.tif"))
    user.settle()
    path.write_text("no longer an image")
    user.viewer.layers[0].scale = (1, 2, 2)  # Any change has the dock read the header again.
    user.denoise()
    assert "axes and pixel size are not used" in user.status and "raw.tif" in user.status
