import struct
import sys
import tracemalloc

import imagecodecs
import mrc
import numpy as np
import pytest
import tifffile
from pylibCZIrw import czi

import makers
from examples import contents, steps_of
from napari_noise2vst import InputError
from napari_noise2vst.cli import main
from napari_noise2vst.image.pieces import stored_pieces
from napari_noise2vst.io.reading import open_stacks
from scenes import noisy_stack

pytestmark = pytest.mark.every_version
PIXELS = noisy_stack(3, 2, 4, size=32)


def test_every_real_file_is_read_as_the_table_says(data):
    for path, series in makers.expected(data):
        with open_stacks(path) as stacks:
            for stack, wanted in zip(stacks, series, strict=True):
                makers.assert_as_expected(stack, wanted)


def test_every_real_file_comes_through_the_command(data, tmp_path, capsys):
    assert main(["denoise", str(data / "makers"), "-o", str(tmp_path), "--no-neighbours"]) == 0
    said = capsys.readouterr().err
    assert "0 failed, 1 passed over" in said and "it is a thumbnail" in said
    for path, series in makers.expected(data):
        if "thumb" not in path.name:
            (result,) = (tmp_path / path.parent.name).glob(f"{path.stem}.*")
            with open_stacks(result) as stacks:
                for stack, wanted in zip(stacks, series, strict=True):
                    makers.assert_as_expected(stack, wanted)
            for (*_, raw), (*_, denoised) in zip(contents(path), contents(result), strict=True):
                np.testing.assert_allclose(
                    denoised.mean((1, 2)), raw.mean((1, 2)), rtol=0.01, atol=0.05 * raw.std()
                )


def write_czi(path, scenes):
    with czi.create_czi(str(path)) as file:
        for scene, pixels in enumerate(scenes):
            for t, c, z in np.ndindex(pixels.shape[:3]):
                file.write(pixels[t, c, z], (500 * scene, 0), {"T": t, "C": c, "Z": z}, scene=scene)
        file.write_metadata(
            channel_names={0: "DAPI", 1: "µ <b>"}, scale_x=2e-7, scale_y=2e-7, scale_z=1e-6
        )
    return path


def test_a_generated_czi_gives_every_scene(tmp_path):
    with open_stacks(write_czi(tmp_path / "a.czi", [PIXELS, PIXELS[..., :20] + 1])) as stacks:
        np.testing.assert_array_equal(stacks[0].data[...], PIXELS)
        np.testing.assert_array_equal(stacks[1].data[...], PIXELS[..., :20] + 1)
        assert (stacks[1].axes, stacks[1].metadata.channel_names) == ("TCZYX", ("DAPI", "µ <b>"))
        assert steps_of(stacks[1]) == pytest.approx({"X": 0.2, "Y": 0.2, "Z": 1})


def test_without_its_extra_a_czi_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "napari_noise2vst.io.readers.zeiss", raising=False)
    monkeypatch.setitem(sys.modules, "pylibCZIrw", None)
    (tmp_path / "a.czi").write_text("unread")
    with pytest.raises(InputError, match="pip install pylibCZIrw"), open_stacks(tmp_path / "a.czi"):
        pass


def test_a_generated_dv_is_read_a_plane_at_a_time(tmp_path):
    pixels = np.tile(noisy_stack(2, 40), (1, 1, 8, 8))
    mrc.imwrite(
        str(tmp_path / "a.dv"),
        pixels[..., ::-1, :].copy(),
        zAxisOrder="wz",
        metadata={"dx": 0.1, "dy": 0.1, "dz": 0.3, "wave": [525, 632, 0, 0, 0]},
    )
    with open_stacks(tmp_path / "a.dv") as (stack,):
        assert (stack.axes, stack.metadata.channel_names) == ("CZYX", ("525", "632"))
        assert steps_of(stack) == pytest.approx({"X": 0.1, "Y": 0.1, "Z": 0.3})
        tracemalloc.start()
        assert all((one.raw == pixels[one.piece.plane]).all() for one in stored_pieces(stack))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < pixels.nbytes / 2


OIF = """[ProfileSaveInfo]
Name="a"
Version="1"
[Reference Image Parameter]
WidthConvertValue=0.207
WidthUnit="um"
HeightConvertValue=0.207
HeightUnit="um"
[Axis 3 Parameters Common]
AxisCode="Z"
StartPosition=1000.0
EndPosition=2500.0
MaxSize=4
PixUnit="nm"
[Channel 1 Parameters]
CH Name="CH1"
DyeName="DAPI"
[Channel 2 Parameters]
CH Name="CH2"
DyeName="(null)"
"""


def test_a_generated_oif_is_read_whole_or_refused(tmp_path):
    (tmp_path / "a.oif").write_text(OIF, encoding="utf-16")
    (folder := tmp_path / "a.oif.files").mkdir()
    for c, z in np.ndindex(2, 4):
        tifffile.imwrite(folder / f"s_C{c + 1:03}Z{z + 1:03}.tif", PIXELS[0, c, z])
    assert main(["denoise", str(tmp_path), "-o", str(tmp_path / "out")]) == 0
    assert [path.name for path in (tmp_path / "out").rglob("*.tif")] == ["a.tif"]
    with open_stacks(tmp_path / "a.oif") as (stack,):
        np.testing.assert_array_equal(stack.data[...], PIXELS[0])
        assert (stack.axes, stack.metadata.channel_names) == ("CZYX", ("DAPI", "CH2"))
        assert steps_of(stack) == pytest.approx({"X": 0.207, "Y": 0.207, "Z": 0.5})
    (folder / "s_C002Z003.tif").unlink()
    with pytest.raises(InputError, match="7 of its 8 planes"), open_stacks(tmp_path / "a.oif"):
        pass


@pytest.mark.parametrize(
    ("lines", "axes", "shape"),
    [
        (["SI.hChannels.channelSave = [1;3]"], "TCYX", (12, 2)),
        (
            [
                "state.acq.savingChannel1=1",
                "state.acq.savingChannel3=1",
                "state.acq.numberOfZSlices=4",
            ],
            "ZTCYX",
            (4, 3, 2),
        ),
        (
            [
                "SI.hChannels.channelSave = [1 3]",
                "SI.hFastZ.enable = true",
                "SI.hStackManager.numSlices = 4",
            ],
            "TZCYX",
            (3, 4, 2),
        ),
    ],
)
def test_scanimages_channels_and_slices_are_not_taken_for_time(lines, axes, shape, tmp_path):
    makers.write_as_scanimage(tmp_path / "a.tif", PIXELS, lines)
    with open_stacks(tmp_path / "a.tif") as (stack,):
        assert (stack.axes, stack.metadata.channel_names) == (axes, ("Channel 1", "Channel 3"))
        np.testing.assert_array_equal(stack.data[...], PIXELS.reshape(*shape, 32, 32))


def test_an_operetta_file_is_calibrated_by_its_index_or_not_at_all(tmp_path):
    tags = [(65500, "s", 0, "<TiffImageDescription xmlns='HarmonyV5'/>", True)]
    tifffile.imwrite(
        tmp_path / "a.tiff",
        PIXELS[0, 0, 0],
        resolution=(1550, 1550),
        resolutionunit="centimeter",
        extratags=tags,
    )
    assert contents(tmp_path / "a.tiff")[0][1] == {}
    sizes = "".join(f"<ImageResolution{axis}>1.2E-06</ImageResolution{axis}>" for axis in "XY")
    (tmp_path / "Index.idx.xml").write_text(
        f"<D xmlns='h'><Images><Image><URL>a.tiff</URL>{sizes}</Image></Images></D>"
    )
    assert contents(tmp_path / "a.tiff")[0][1] == pytest.approx({"X": 1.2, "Y": 1.2})


def test_an_stk_gives_its_z_distance(tmp_path):
    planes, path = PIXELS[0, 0], tmp_path / "a.stk"
    per_plane = [(5, 2, 2455000, 0, 2455000, 0)] * len(planes)
    tags = [(33628, "I", 2, (3, 0), True), (33629, "2I", 12, np.ravel(per_plane).tolist(), True)]
    tifffile.imwrite(
        path, planes, photometric="minisblack", metadata={}, truncate=True, extratags=tags
    )
    content = bytearray(path.read_bytes().replace(b'{"shape"', b"MetaMorp"))
    for code, kind, count in ((33629, 5, len(planes)), (33628, 4, 1)):
        struct.pack_into("<I", content, content.index(struct.pack("<HH", code, kind)) + 4, count)
    path.write_bytes(content)
    ((sizes, steps, found),) = contents(path)
    assert (sizes["Z"], steps) == (4, {"Z": 2.5})
    np.testing.assert_array_equal(found, planes)


@pytest.mark.parametrize(
    ("name", "encode"), [("a.bmp", imagecodecs.bmp_encode), ("a.JPG", imagecodecs.jpeg_encode)]
)
def test_jpeg_and_bmp_are_read(name, encode, tmp_path):
    grey = (PIXELS[0, 0, 0] // 4).astype(np.uint8)
    pixels = np.stack([grey + 60, grey + 30, grey], -1)
    (tmp_path / name).write_bytes(encode(pixels))
    with open_stacks(tmp_path / name) as (stack,):
        assert stack.axes == "YXS"
        np.testing.assert_allclose(stack.data[...].mean((0, 1)), pixels.mean((0, 1)), atol=1)
