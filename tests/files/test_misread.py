"""Order, orientation, intervals and names are those of the maker's software."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
import zarr

import makers
from examples import contents, steps_of
from misread import RIGHT, assert_right
from napari_noise2vst import InputError
from napari_noise2vst.cli import main
from napari_noise2vst.io.reading import open_stacks
from scenes import noisy_stack

pytestmark = pytest.mark.every_version
PLANES = noisy_stack(12, size=32)


@pytest.mark.parametrize("name", RIGHT)
def test_each_file_that_was_misread(data, name):
    with open_stacks(data / "faults" / "readers" / name) as stacks:
        for stack, right in zip(stacks, RIGHT[name], strict=True):
            assert_right(stack, right)
            assert right.get("says", "") in " ".join(stack.remarks)
            assert bool(stack.remarks) == ("says" in right)


def test_they_all_come_through_the_command(data, tmp_path, capsys):
    folder = data / "faults" / "readers"
    assert main(["denoise", str(folder), "-o", str(tmp_path), "--no-neighbours"]) == 0
    said = capsys.readouterr().err
    for name, series in RIGHT.items():
        assert all(right.get("says", "") in said for right in series)
        (result,) = tmp_path.glob(
            name.split(".ome.")[0].removesuffix((folder / name).suffix) + ".*"
        )
        raw, denoised = (
            np.concatenate([planes.mean((1, 2)) for *_, planes in contents(path)])
            for path in (folder / name, result)
        )
        np.testing.assert_allclose(np.sort(denoised), np.sort(raw), rtol=0.02, atol=0.5)
        if "P" not in series[0] and "S" not in series[0]:
            with open_stacks(result) as stacks:
                for stack, right in zip(stacks, series, strict=True):
                    assert_right(stack, right)


def test_a_real_dv_is_the_right_way_up(data):
    with open_stacks(data / "makers" / "dv" / "toxo.dv") as (stack,):
        assert stack.data[0, 0, 0, :4].tolist() == [227, 216, 192, 177]


@pytest.mark.parametrize("lengths", [[None] * 12, [5, 5, 2], [11, None]])
def test_a_movie_that_was_written_bit_by_bit_is_one_stack(lengths, tmp_path):
    planes = iter(PLANES)
    for length in lengths:
        part = np.stack([next(planes) for _ in range(length)]) if length else next(planes)
        tifffile.imwrite(tmp_path / "a.tif", part, append=True, photometric="minisblack")
    with open_stacks(tmp_path / "a.tif") as (stack,):
        np.testing.assert_array_equal(stack.data[...], PLANES)


def test_volumes_that_were_appended_are_not_run_together(tmp_path):
    for volume in PLANES.reshape(2, 6, 32, 32):
        tifffile.imwrite(tmp_path / "a.tif", volume, append=True, metadata={"axes": "ZYX"})
    with open_stacks(tmp_path / "a.tif") as (stack,):
        assert (stack.data.shape, stack.axes[1]) == ((2, 6, 32, 32), "Z")


@pytest.mark.parametrize(
    ("lines", "axes", "order"),
    [
        (["framesPerSlice = 2"], "TZ", [[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11]]),
        (["framesPerSlice = 4", "logAverageFactor = 4"], "TZ", np.arange(12).reshape(4, 3)),
        (["framesPerSlice = 8"], "ZT", [range(8), [8, 9, 10, 11, -1, -1, -1, -1]]),
        (
            ["hFastZ.enable = true", "frameNumbers = 32"],
            "TZ",
            np.r_[-1:12, -1, -1].reshape(5, 3),
        ),
    ],
)
def test_scanimages_frames_are_put_at_their_depths(lines, axes, order, tmp_path):
    header = [f"SI.{line}" for line in ("actualNumSlices = 3", *lines)]
    makers.write_as_scanimage(tmp_path / "a.tif", PLANES, header)
    with open_stacks(tmp_path / "a.tif") as (stack,):
        assert (stack.axes, bool(stack.remarks)) == (axes + "YX", np.min(order) < 0)
        np.testing.assert_array_equal(stack.data[...], np.r_[PLANES, 0 * PLANES][np.array(order)])


def test_a_scanimage_stack_that_cannot_be_divided_is_refused(tmp_path):
    makers.write_as_scanimage(tmp_path / "a.tif", PLANES, ["SI.numSlices = 5"])
    with pytest.raises(InputError, match="among 5 slices"):
        contents(tmp_path / "a.tif")


@pytest.mark.parametrize(("times", "order", "panels"), [(6, 2, 0), (3, 4, 2)])
def test_a_dv_keeps_its_positions_apart(times, order, panels, tmp_path):
    t, p, _ = np.indices((3, 2, 2)).reshape(3, -1)
    places = np.c_[60 * t + 2 * p, 100 + 100 * p]
    with open_stacks(
        makers.write_dv(tmp_path / "a.dv", PLANES, times, order, places, panels=panels)
    ) as (stack,):
        assert (stack.axes, steps_of(stack)["T"]) == ("TPZYX", 60)
        np.testing.assert_array_equal(stack.data[...], PLANES.reshape(3, 2, 2, 32, 32))
    with pytest.raises(InputError, match="header is not understood"):
        contents(makers.write_dv(tmp_path / "b.dv", PLANES, times, 40, places))


def test_a_lif_gives_namesakes_and_padded_rgb_and_names_its_maps(tmp_path):
    rgb = np.moveaxis(PLANES[:3, :, :31] // 4, 0, -1).astype(np.uint8)
    images = [("a", PLANES[:6]), ("a", PLANES[6:]), ("Fast Flim", PLANES[0]), ("b", rgb)]
    with open_stacks(makers.write_lif(tmp_path / "a.lif", images)) as stacks:
        for stack, pixels in zip(stacks, (PLANES[:6], PLANES[6:], rgb), strict=True):
            np.testing.assert_array_equal(stack.data[...], pixels)
        assert "Fast Flim" in stacks[0].remarks[0]


def write_sparse_czi(path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path)) as file:
        for number, plane in enumerate(PLANES[:7]):
            place = {"T": 2 + number % 4, "C": 1, "Z": 0}
            file.write(plane, (100 * (number // 4), 0), place, scene=2 * (number // 4))
        file.write_metadata()
    return path


def test_a_czi_may_start_anywhere_and_stop_early(tmp_path):
    with open_stacks(write_sparse_czi(tmp_path / "a.czi")) as (first, second):
        np.testing.assert_array_equal(first.data[...], PLANES[:4])
        np.testing.assert_array_equal(second.data[...], [*PLANES[4:7], 0 * PLANES[0]])
        assert not first.remarks and "stay blank: T 3" in second.remarks[0]


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["green/movie"], file["traces"] = PLANES, np.ones((40, 40))
        file.create_dataset("red/movie", data=PLANES[::-1], chunks=(2, 16, 16), compression="gzip")
    return path


def test_the_movie_of_an_hdf5_file_is_named_if_there_are_several(tmp_path, capsys):
    command = ["denoise", str(write_hdf5(tmp_path / "a.h5")), "-o", str(tmp_path / "a.tif")]
    assert main(command) == 1
    assert "/green/movie (12, 32, 32), /red/movie (12, 32, 32)" in capsys.readouterr().err
    assert main([*command, "--dataset", "red/movie"]) == 0
    np.testing.assert_allclose(
        tifffile.imread(tmp_path / "a.tif").mean((1, 2)), PLANES[::-1].mean((1, 2)), rtol=0.005
    )


def test_an_nwb_file_gives_its_movie_calibrated_and_not_its_masks(tmp_path):
    with h5py.File(tmp_path / "a.nwb", "w") as file:
        file.attrs["nwb_version"] = "2.8.0"
        file["processing/ophys/image_mask"] = np.ones((20, 32, 32))
        file["general/plane/grid_spacing"] = [2e-6, 2e-6]
        series = file.create_group("acquisition/calcium")
        series.attrs["neurodata_type"], series["starting_time"] = "TwoPhotonSeries", 0.0
        series["starting_time"].attrs["rate"] = 8.0
        series["imaging_plane"] = h5py.SoftLink("/general/plane")
        series.create_dataset("data", PLANES.shape, "u2", chunks=(1, 32, 32))[:10] = PLANES[:10]
    with open_stacks(tmp_path / "a.nwb") as (stack,):
        assert (stack.axes, steps_of(stack)) == ("TYX", {"T": 0.125, "Y": 2, "X": 2})
        assert "2 of its 12 chunks were never written" in stack.remarks[0]
        np.testing.assert_array_equal(stack.data[:10], PLANES[:10])


def write_mrc(path):
    mrcfile.write(path, PLANES[:, ::-1], voxel_size=20)
    return path


def test_an_mrc_is_the_right_way_up_and_whole(tmp_path):
    ((sizes, steps, planes),) = contents(path := write_mrc(tmp_path / "a.mrc"))
    assert (sizes["Z"], steps) == (12, dict.fromkeys("ZYX", 0.002))
    np.testing.assert_array_equal(planes, PLANES)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        contents(path)


def test_48_bit_rgb_and_a_nis_export(tmp_path):
    tags = [(65325, "d", 1, 1.0), (65326, "d", 1, 0.25), (65330, "B", 2, (0, 0))]
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.moveaxis(PLANES[:3], 0, -1),
        photometric="rgb",
        description="ImageJ=1.52v\nimages=3\nchannels=3\n",
        metadata=None,
        extratags=tags,
    )
    ((_, steps, planes),) = contents(tmp_path / "a.tif")
    assert steps == {"X": 0.25, "Y": 0.25}
    np.testing.assert_array_equal(planes, PLANES[:3])


def test_an_inverted_table_stores_plain_values_in_ome_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], imagej=True, photometric="miniswhite")
    assert main(["denoise", str(tmp_path / "a.tif"), "-o", str(tmp_path / "b.ome.tif")]) == 0
    with tifffile.TiffFile(tmp_path / "b.ome.tif") as tiff:
        assert tiff.pages[0].photometric == tifffile.PHOTOMETRIC.MINISBLACK


def test_an_images_name_never_becomes_a_path(tmp_path):
    name, store = "../../raw/cell: 1", tmp_path / "out" / "deep" / "b.ome.zarr"
    tifffile.imwrite(tmp_path / "a.ome.tif", PLANES[0], metadata={"Name": name})
    assert main(["denoise", str(tmp_path / "a.ome.tif"), "-o", str(store)]) == 0
    outside = [path for path in tmp_path.rglob("*") if path.is_file() and store not in path.parents]
    assert outside == [tmp_path / "a.ome.tif"]
    assert zarr.open_group(store, mode="r").attrs["multiscales"][0]["name"] == name


WRITERS = {
    "a.lif": lambda path: makers.write_lif(path, [("a", PLANES), ("b", PLANES[::-1].copy())]),
    "a.czi": write_sparse_czi,
    "a.h5": write_hdf5,
    "a.mrc": write_mrc,
    "a.dv": lambda path: makers.write_dv(path, PLANES, 1, 0, 0),
    "a.tif": lambda path: tifffile.imwrite(path, PLANES, compression="lzw"),
    "a.npy": lambda path: np.save(path, PLANES),
    "a.zarr": lambda path: zarr.create_array(path, data=PLANES, chunks=(1, 32, 32)),
}


def assert_safe_from_threads(path):
    with open_stacks(path) as stacks, ThreadPoolExecutor(6) as pool:
        wanted = [
            (stack.data, stack.key(plane))
            for stack in stacks
            for plane in list(stack.planes(range(stack.channel_count)))[:12]
        ]
        alone = [np.array(data[key]) for data, key in wanted]
        order = np.random.default_rng(0).integers(len(wanted), size=400)
        found = pool.map(lambda n: np.array_equal(wanted[n][0][wanted[n][1]], alone[n]), order)
        assert all(list(found))


@pytest.mark.parametrize("name", WRITERS)
def test_every_reader_serves_several_threads(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert_safe_from_threads(tmp_path / name)


def test_nikons_reader_serves_several_threads(data):
    assert_safe_from_threads(data / "faults" / "readers" / "cluster.nd2")
