"""From regions to numbers with honest errors."""

import zipfile

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import roifile
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import errors
import imagej
import napari_noise2vst as n2v
from napari_noise2vst.cli import main
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.photometry.trial import HEIGHTS, run_trial
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.specimen import expose
from napari_noise2vst.support.progress import finish
from scenes import Counting, noisy_cells, noisy_stack

LABELS = np.zeros((64, 64), int)
LABELS[10:20, 10:22], LABELS[10:20, 23:27], LABELS[58:, 30:36] = 1, 2, 7


CORRELATED = ("Afterglow along rows", "Smoothed")


@pytest.mark.parametrize("detector", errors.DETECTORS)
def test_the_truth_is_within_twice_the_error_nineteen_times_in_twenty(detector):
    areas = (300, 1000) if detector in CORRELATED else (10, 300)
    assert np.mean([errors.covered(detector, area) for area in areas]) == pytest.approx(95, abs=2)


@pytest.mark.xfail(strict=True, reason="one image of small regions tells too little of the gain")
def test_the_same_for_small_regions_under_correlated_noise():
    assert np.mean([errors.covered(one, area) for one in CORRELATED for area in (10, 100)]) > 93


@pytest.mark.parametrize("name", errors.MOVIES)
def test_the_errors_predict_the_scatter_of_real_movies(data, name):
    assert errors.scatter(tifffile.imread(data / f"{name}.tif"), 100) == pytest.approx(
        (1, 1), abs=0.15
    )


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from(["YX", "TYX", "ZYXC", "TZCYX", "XZY"]), st.booleans())
def test_means_are_those_of_the_labelled_pixels(vst, seed, axes, is_planar):
    random, sizes = np.random.default_rng(seed), {"T": 2, "Z": 3, "C": 1, "Y": 9, "X": 11}
    image = noisy_stack(6)[:, :9, :11].ravel()[: np.prod([sizes[a] for a in axes])]
    image = image.reshape([sizes[a] for a in axes])
    own = [a for a in axes if a in ("YX" if is_planar else "TZYX")]
    labels = random.integers(0, 4, [sizes[a] for a in own])
    spread = np.broadcast_to(
        labels.reshape([sizes[a] if a in own else 1 for a in axes]), image.shape
    )
    where = dict(zip(axes.lower(), np.indices(image.shape).reshape(len(axes), -1), strict=True))
    pixels = pd.DataFrame(
        {"t": 0, "z": 0, **where, "label": spread.ravel(), "value": image.ravel()}
    )
    keys = ["label", "t", "z"][: 2 + ("Z" not in own)]
    expected = pixels[pixels.label > 0].groupby(keys).value.agg(["mean", "size"])
    table = n2v.measure(image, labels, vst, axes=axes).set_index(keys).sort_index()
    np.testing.assert_allclose(table[["mean", "pixels"]], expected)


@pytest.mark.every_version
def test_the_background_leaves_out_other_regions_and_the_units_are_told(vst):
    light = 1 + 2.0 * (LABELS == 1) + 30 * (LABELS == 2)
    noisy, truth = expose(np.broadcast_to(light, (20, 64, 64)), photons=10, gain=8)
    table = n2v.measure(noisy, LABELS, vst, axes="TYX", denoised=truth, pixel_size=0.5, interval=2)
    one = table[table.label == 1].mean()
    assert (one.background, one.net) == pytest.approx((truth[0, 0, 0], 160), rel=0.01)
    assert (one.area_um2, one.time_s, one.denoised_net) == pytest.approx((30, 19, 160))
    assert one.photons == pytest.approx(20 * 120, rel=0.1)
    flags = table.groupby("label")[["too_faint", "at_edge", "saturated", "masked"]].mean().round()
    assert flags.to_numpy().tolist() == [[0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0]]


def test_saturated_and_masked_pixels_are_flagged():
    image = noisy_cells()[0][:64, :64].astype(np.float32)
    image[12:16, 12:16], image[10, 23:27], image[60:] = 3000, np.nan, 0
    table = n2v.measure(image, LABELS)
    assert (table.saturated.tolist(), table.masked.tolist()) == ([1, 0, 0], [0, 1, 1])
    assert table["mean"][1:].tolist() == pytest.approx(
        [image[11:20, 23:27].mean(), image[58:60, 30:36].mean()]
    )


def test_an_object_runs_through_z_at_every_time_point(vst):
    image, labels = noisy_stack(2, 3), np.array([LABELS, LABELS == 1, 0 * LABELS])
    table = n2v.measure(image, labels, vst, axes="TZYX", pixel_size=0.5, z_step=2)
    assert table.volume_um3.tolist() == [120, 20, 18] * 2 and "z" not in table
    assert table["mean"][3] == pytest.approx(ndimage.mean(image[1], labels, 1))


def test_a_frame_at_another_gain_has_errors_of_its_own():
    frames = np.array(
        [noisy_cells(gain=8 if n < 6 else 40, seed=n)[0][:128, :128] for n in range(9)]
    )
    found = n2v.measure(frames, np.pad(LABELS == 1, 32), axes="TYX").mean_error
    assert found[8] / found[0] == pytest.approx(5, rel=0.2)


def test_a_stack_is_read_a_plane_at_a_time(vst):
    source = Counting(noisy_stack(30))
    table = n2v.measure(da.from_array(source, (1, 64, 64), name=False), LABELS, vst, axes="TYX")
    assert len(table) == 90 and max(source.reads) == 64 * 64


@pytest.mark.parametrize(
    ("labels", "says"),
    [
        (LABELS[:9], r"Give labels of shape \(64, 64\)"),
        (LABELS / 3, "no labels"),
        (0 * LABELS, "No region"),
    ],
)
def test_bad_regions_are_refused_with_the_remedy(vst, labels, says):
    with pytest.raises(n2v.InputError, match=says):
        n2v.measure(noisy_stack(), labels, vst)


@pytest.mark.every_version
def test_the_command_writes_a_table_whose_names_stay_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    image, header = noisy_stack(9, 2), {"axes": "TCYX", "finterval": 3, "Labels": ["=a,b", "µ"] * 9}
    tifffile.imwrite("a.tif", image, imagej=True, metadata=header)
    square, line = (
        roifile.ImagejRoi.frompoints(p, name="@1")
        for p in ([[4, 4], [9, 4], [9, 8], [4, 8]], [[1, 1], [5, 5]])
    )
    line.roitype, line.name = roifile.ROI_TYPE.POLYLINE, "axon"
    roifile.roiwrite("rois.zip", [square, line])
    assert main(["denoise", "a.tif", "-o", "b.ome.tif"]) == 0
    words = ["measure", "a.tif", "rois.zip", "-o", "t.csv", "--denoised", "b.ome.tif"]
    assert (main(words), main(words)) == (0, 2)
    said, table = capsys.readouterr().err, pd.read_csv("t.csv")
    assert "lines: axon" in said and "not the variation between cells" in said
    assert table.loc[2, ["name", "channel_name", "time_s"]].tolist() == ["'@1", "'=a,b", 3]
    for column, pixels in (("mean", image), ("denoised_mean", tifffile.imread("b.ome.tif"))):
        np.testing.assert_allclose(
            table[column], pixels[..., 4:8, 4:9].mean((2, 3)).ravel(), rtol=1e-6
        )
    np.save("labels.npy", LABELS)
    assert main(["measure", "a.tif", "labels.npy", "-o", "u.csv", "--channels", "1"]) == 0
    assert len(pd.read_csv("u.csv")) == 27


@imagej.needs_imagej
def test_means_and_areas_are_those_of_real_imagej(tmp_path):
    image = noisy_cells()[0][:128, :128]
    tifffile.imwrite(
        tmp_path / "a.tif", image, imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    theirs = np.loadtxt(imagej.run("Regions", tmp_path / "a.tif", tmp_path))
    with zipfile.ZipFile(tmp_path / "rois.zip", "w") as rois:
        for path in sorted(tmp_path.glob("*.roi")):
            rois.write(path, path.name)
    files = [str(tmp_path / name) for name in ("a.tif", "rois.zip", "t.csv")]
    assert main(["measure", *files[:2], "-o", files[2]]) == 0
    np.testing.assert_allclose(
        pd.read_csv(files[2])[["pixels", "area_um2", "mean"]], theirs, rtol=1e-7
    )


def test_the_trial_agrees_with_spots_in_a_fresh_exposure():
    random = np.random.default_rng(0)
    job = Job(Stack.of(random.poisson(20, (256, 256))), Settings())
    finish(job.fit())
    trial = finish(run_trial(job, 0, 3))
    y, x = np.indices((256, 256)) % 16 - 8
    spots = 2 * 20**0.5 * np.exp(-(y**2 + x**2) / (2 * (3 / 2.355) ** 2))
    kept = np.sum((n2v.denoise(random.poisson(20 + spots)) - 20) * spots) / np.sum(spots**2)
    assert trial.curves["spots"].kept[HEIGHTS.index(2)] == pytest.approx(kept, abs=0.2)
    assert 2 <= trial.curves["spots"].limit <= 4


def test_in_a_series_what_lasts_can_be_fainter_than_what_is_brief():
    job = Job(Stack.of(np.random.default_rng(0).poisson(20, (9, 160, 160)), "TYX"), Settings())
    finish(job.fit())
    trial = finish(run_trial(job, 0, 3))
    assert (
        trial.curves["spots"].limit < trial.curves["events"].limit
        and "single plane" in trial.sentence
    )
