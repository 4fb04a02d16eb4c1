import errno
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tifffile
import xmlschema
from hypothesis import given, settings
from hypothesis import strategies as st

import imagej
from examples import contents
from napari_noise2vst import InputError
from napari_noise2vst.image.calibration import Spacing
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.pieces import stored_pieces
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.export import Source, export
from napari_noise2vst.io.reading import open_stacks, read_record
from napari_noise2vst.io.writers import tiff as tiff_writing
from napari_noise2vst.settings import ExportOptions
from napari_noise2vst.support.progress import finish

pytestmark = pytest.mark.every_version

NAMES = ("µ 细胞 <b>&amp;", '=SUM(1)\nslices=9 "x"')
STEPS = {
    "X": Spacing(0.25, "µm"),
    "Y": Spacing(200, "nm"),
    "Z": Spacing(1.5, "µm"),
    "T": Spacing(40, "ms"),
}
PIXELS = np.random.default_rng(0).normal(size=(2, 4, 3, 9, 11)).astype(np.float32)
STACK = Stack(
    PIXELS, "CTZYX", Metadata("cells <i>\x01", STEPS, NAMES, ((0, 255, 0), (255, 0, 255)))
)
RECORD = {"software": "napari-noise2vst", "source": NAMES[0]}


def exporting(stack, path, input_dtype="uint16", **options):
    source = Source(stack, np.dtype(input_dtype), lambda: stored_pieces(stack), RECORD)
    return export([source], path, ExportOptions(**options))


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.ome.zarr"])
def test_axes_calibration_names_colours_and_record_survive(name, tmp_path):
    finish(exporting(STACK, tmp_path / name))
    ((sizes, steps, planes),) = contents(tmp_path / name)
    assert sizes == dict(zip("CTZYX", PIXELS.shape, strict=True))
    assert steps == pytest.approx({"X": 0.25, "Y": 0.2, "Z": 1.5, "T": 0.04})
    np.testing.assert_array_equal(planes, PIXELS.reshape(-1, 9, 11))
    with open_stacks(tmp_path / name) as (stack,):
        assert (stack.metadata.channel_names, stack.metadata.colours) == (
            NAMES,
            STACK.metadata.colours,
        )
    assert read_record(tmp_path / name) == RECORD | {"export": vars(ExportOptions())}


@settings(max_examples=40)
@given(
    st.permutations("TZCYX"), st.sets(st.sampled_from("TZC")), st.sampled_from(["imagej", "ome"])
)
def test_any_order_of_axes_is_read_back_by_tifffile(tmp_path_factory, order, dropped, format):
    axes, path = (
        "".join(a for a in order if a not in dropped),
        tmp_path_factory.mktemp("out") / "a.tif",
    )
    kept = PIXELS[tuple(0 if axis in dropped else slice(None) for axis in STACK.axes)]
    pixels = np.einsum(f"{''.join(a for a in STACK.axes if a in axes)}->{axes}", kept)
    finish(exporting(Stack(pixels, axes), path, format=format))
    with tifffile.TiffFile(path) as tiff:
        np.testing.assert_array_equal(
            np.einsum(f"{tiff.series[0].axes}->{axes}", tiff.asarray()), pixels
        )


@imagej.needs_imagej
def test_real_imagej_opens_the_export_calibrated(tmp_path):
    finish(exporting(STACK, tmp_path / "a.tif"))
    sizes, steps, text, *values = imagej.run("Describe", tmp_path / "a.tif")
    assert sizes.split() == ["2", "3", "4"]
    assert list(map(float, steps.split())) == pytest.approx([0.25, 0.2, 1.5, 40])
    assert text == f"µm|ms|{NAMES[0]}"
    np.testing.assert_array_equal(np.float32(values), np.moveaxis(PIXELS[..., 3, 5], 0, -1).ravel())


@pytest.mark.parametrize(
    "stack",
    [
        STACK,
        Stack(PIXELS, "CPZYX", Metadata(calibration={"X": Spacing(2)})),
        Stack(PIXELS[0, 0].T, "XYS"),
    ],
    ids=["hyperstack", "positions", "rgb"],
)
def test_the_ome_xml_is_valid(stack, tmp_path):
    finish(exporting(stack, tmp_path / "a.ome.tif"))
    schema = Path(find_spec("ome_types").origin).with_name("ome-2016-06.xsd")
    errors = xmlschema.XMLSchema(schema, allow="local").iter_errors(
        tifffile.tiffcomment(tmp_path / "a.ome.tif")
    )
    assert list(errors) == []


def test_one_file_per_channel_and_position(tmp_path):
    written = finish(
        exporting(
            Stack(PIXELS[:, :2], "CPZYX"), tmp_path / "a.tif", format="imagej", per_channel=True
        )
    )
    assert [path.name for path in written.paths] == [
        "a_s1_c0.tif",
        "a_s1_c1.tif",
        "a_s2_c0.tif",
        "a_s2_c1.tif",
    ]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a_s2_c0.tif"), PIXELS[0, 1])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16"])
def test_the_inputs_type_is_rounded_and_clipped_never_wrapped(dtype, tmp_path):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    stack = Stack(np.float32([[low - 3, low - 0.4, 7.6], [7.4, high + 0.4, high + 9]]), "YX")
    assert finish(exporting(stack, tmp_path / "a.tif", dtype, dtype="input")).clipped == 2
    saved = tifffile.imread(tmp_path / "a.tif")
    assert (saved.dtype, saved.tolist()) == (dtype, [[low, low, 8], [7, high, high]])


def test_8_bit_rgb_stays_rgb(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 11, 3)).astype(np.float32)
    finish(exporting(Stack(pixels, "YXS"), tmp_path / "a.tif", "uint8", dtype="input"))
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), pixels)


def test_past_the_limit_the_file_is_a_big_ome_tiff(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff_writing, "CLASSIC_LIMIT", 1000)
    with pytest.raises(InputError, match=r"limit of 4 GB.*OME-TIFF"):
        finish(exporting(STACK, tmp_path / "a.tif", format="imagej"))
    finish(exporting(STACK, tmp_path / "a.tif"))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.is_bigtiff and tiff.is_ome
        np.testing.assert_array_equal(tiff.asarray(), PIXELS)


@pytest.mark.parametrize(
    "mishap", [None, errno.ENOSPC, errno.EROFS], ids=["cancel", "full disk", "read-only"]
)
def test_a_mishap_leaves_the_earlier_file_and_no_other(mishap, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(mishap, "The system says no")

    (tmp_path / "a.tif").write_text("earlier")
    work = exporting(STACK, tmp_path / "a.tif")
    next(work)
    if mishap is None:
        work.close()
    else:
        monkeypatch.setattr(tiff_writing.TiffImage, "put", fail)
        with pytest.raises(OSError, match=r"a\.tif could not be written: The system says no"):
            finish(work)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.tif", "earlier")]


def test_a_result_that_will_not_fit_the_disk_is_refused_with_the_figures(tmp_path):
    vast = Stack(np.broadcast_to(np.float32(0), (9000, 30000, 30000)), "TYX")
    with pytest.raises(InputError, match=r"takes 32.4 TB and .* has .*B free"):
        next(exporting(vast, tmp_path / "a.ome.tif"))


def test_the_source_is_never_overwritten_under_any_name(tmp_path):
    (tmp_path / "raw.tif").write_text("raw")
    (tmp_path / "twin.tif").hardlink_to(tmp_path / "raw.tif")
    for name in ("raw.tif", "twin.tif"):
        with pytest.raises(InputError, match="overwrite the source"):
            finish(exporting(replace(STACK, files=(tmp_path / "raw.tif",)), tmp_path / name))
    assert (tmp_path / "raw.tif").read_text() == "raw"
