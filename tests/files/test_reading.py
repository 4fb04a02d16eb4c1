import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile

import napari_noise2vst as n2v
from examples import KINDS, assert_survived, contents, real_files, steps_of
from napari_noise2vst import InputError
from napari_noise2vst.cli import main
from napari_noise2vst.image.calibration import Spacing, spacing
from napari_noise2vst.io.readers.tiff_pixels import Page
from napari_noise2vst.io.reading import open_stacks
from scenes import Counting, gain_db, noisy_cells, noisy_stack

pytestmark = pytest.mark.every_version


def refusal(path):
    with pytest.raises(InputError, match=path.name) as raised, open_stacks(path) as stacks:
        stacks[0].data[...]
    return str(raised.value)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_read_right_and_survives_the_command(kind, tmp_path):
    example = KINDS[kind](tmp_path)
    with open_stacks(example.path) as stacks:
        for stack, pixels in zip(stacks, example.series, strict=True):
            assert stack.axes == example.axes
            assert steps_of(stack) == pytest.approx(example.steps)
            np.testing.assert_array_equal(stack.data[...], pixels)
    assert main(["denoise", str(example.path), "-o", str(tmp_path / "out.tif")]) == 0
    assert_survived(example.path, tmp_path / "out.tif")


def test_every_real_file_survives_the_command(data, tmp_path):
    assert main(["denoise", str(data / "tiffs"), str(data / "stacks"), "-o", str(tmp_path)]) == 0
    assert len(list(tmp_path.rglob("*.tif"))) == len(real_files(data))
    for path in real_files(data):
        (result,) = (tmp_path / path.parent.relative_to(data)).glob(f"{path.stem}.tif")
        assert_survived(path, result)


@pytest.mark.parametrize(
    ("name", "axes", "steps"),
    [
        ("stacks/neuron_4ch.tif", "CYX", {"X": 0.16, "Y": 0.16}),
        ("stacks/sima_twophoton_t20.tif", "ZYX", {}),
        ("tiffs/imagej_hyperstack_lut.tif", "TCYX", {}),
        ("tiffs/revvity_lzw_u16.tiff", "YX", {}),
    ],
)
def test_real_headers_give_their_axes_and_true_steps(data, name, axes, steps):
    with open_stacks(data / name) as (stack,):
        assert (stack.axes, steps_of(stack)) == (axes, pytest.approx(steps))


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    "kind",
    [
        "imagej hyperstack",
        "imagej with one directory",
        "ome int8",
        "bare pages",
        "lzw in centimetres",
        "scanimage",
    ],
)
def test_a_truncated_file_is_refused_by_name(kind, share, tmp_path):
    path = KINDS[kind](tmp_path).path
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert "truncated" in refusal(path)


def test_a_series_with_a_file_missing_is_refused(tmp_path):
    path = KINDS["one file a channel"](tmp_path).path
    (tmp_path / "c1.ome.tif").unlink()
    assert "1 of its 2 planes are missing" in refusal(path)


@pytest.mark.parametrize("name", ["notes.tif", "notes.png", "notes.npy", "notes.txt"])
def test_a_file_that_is_no_image_is_refused_by_name(name, tmp_path):
    (tmp_path / name).write_text("These are lab notes, not pixels.")
    assert "cannot be read as an image" in refusal(tmp_path / name)


def test_a_header_that_claims_an_absurd_size_is_refused_with_the_figures(tmp_path):
    tifffile.imwrite(tmp_path / "huge.tif", noisy_stack(), metadata=None)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(900_000)
    assert "(900000, 900000), 1.62 TB" in refusal(tmp_path / "huge.tif")


def test_png_and_npy_keep_their_16_bits(tmp_path):
    pixels = np.stack([noisy_stack()] * 3, -1)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    np.save(tmp_path / "a.npy", np.asfortranarray(pixels))
    for name, axes in (("a.png", "YXS"), ("a.npy", "YXC")):
        with open_stacks(tmp_path / name) as (stack,):
            assert stack.axes == axes
            np.testing.assert_array_equal(stack.data[...], pixels)


def test_an_inverted_table_and_plane_times_are_understood(tmp_path):
    inverted = np.tile(np.arange(256, dtype=np.uint8)[::-1], (3, 1))
    tifffile.imwrite(tmp_path / "a.tif", noisy_stack(), imagej=True, metadata={"LUTs": [inverted]})
    with open_stacks(tmp_path / "a.tif") as (stack,):
        assert stack.metadata.colours == ((255, 255, 255),)
    timed = {"axes": "TYX", "Plane": {"DeltaT": [0, 2, 4, 6, 9]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", noisy_stack(5), metadata=timed)
    with open_stacks(tmp_path / "a.ome.tif") as (stack,):
        assert steps_of(stack) == {"T": 2}


def test_any_part_of_a_prairie_series_opens_all_of_it_and_alone_claims_no_pixel_size(
    data, tmp_path
):
    first, *_, last = sorted((data / "tiffs" / "prairie_multifile_ome").iterdir())
    np.testing.assert_array_equal(contents(last)[0][2], contents(first)[0][2])
    with open_stacks(Path(shutil.copy(last, tmp_path))) as (stack,):
        assert stack.metadata.calibration == {}
        assert f"{first.name}, which is not in its folder" in stack.remarks[0]


LARGE = np.random.default_rng(0).integers(0, 4000, (2, 1100, 700, 3), dtype=np.uint16)
STORAGE = {
    "plain": {},
    "big-endian": {"byteorder": ">"},
    "strips": {"compression": "lzw", "rowsperstrip": 7, "predictor": True},
    "one strip": {"compression": "zlib", "rowsperstrip": 1100},
    "tiles": {"compression": "zstd", "tile": (96, 128)},
    "plain tiles": {"tile": (256, 256)},
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("samples", ["grey", "contig", "separate"])
def test_any_part_of_a_large_plane_is_read_however_it_is_stored(storage, samples, tmp_path):
    pixels = {"grey": LARGE[..., 0], "contig": LARGE, "separate": np.moveaxis(LARGE, 3, 1)}[samples]
    colour = {} if samples == "grey" else {"photometric": "rgb", "planarconfig": samples}
    tifffile.imwrite(tmp_path / "a.tif", pixels, **STORAGE[storage], **colour)
    with open_stacks(tmp_path / "a.tif") as (stack,):
        np.testing.assert_array_equal(stack.data[...], pixels)
        plane = stack.plane(stack.channel_count - 1, stack.planes_per_channel - 1)
        part = slice(333, 1001), slice(130, 699)
        np.testing.assert_array_equal(stack.read(plane, *part), pixels[stack.key(plane, *part)])


def test_the_command_denoises_a_large_compressed_plane_and_decodes_it_once(tmp_path, monkeypatch):
    noisy, truth = (np.tile(image, (4, 4)) for image in noisy_cells())
    tifffile.imwrite(tmp_path / "a.tif", noisy, compression="zlib", rowsperstrip=1024)
    decoded, read = [], Page.read
    monkeypatch.setattr(Page, "read", lambda *given: (decoded.append(1), read(*given))[1])
    assert main(["denoise", str(tmp_path / "a.tif"), "-o", str(tmp_path / "out.tif")]) == 0
    assert len(decoded) <= 2
    assert gain_db(tifffile.imread(tmp_path / "out.tif"), noisy, truth) > 8


def test_a_chunk_that_spans_many_planes_is_decoded_once_a_pass(vst):
    source = Counting(noisy_stack(48))
    source.chunks = (16, 32, 32)
    n2v.denoise(source, vst, axes="ZYX")
    assert len(source.reads) == 3
    assert sum(source.reads) == source.array.size


@pytest.mark.parametrize(
    ("word", "unit"),
    [
        ("um", "µm"),
        ("Microns", "µm"),
        ("\\u00B5m", "µm"),
        ("μm", "µm"),
        ("\\u00C5", "Å"),
        ("pm", "pm"),
        ("inches", "in"),
        ("msec", "ms"),
        ("usec", "µs"),
        ("hr", "h"),
        ("pixel", None),
        ("frame", None),
        ("9**9**9", None),
        ("", None),
        ("kg", None),
    ],
)
def test_units_are_understood_as_people_spell_them(word, unit):
    assert spacing(2, word) == Spacing(2, unit)
