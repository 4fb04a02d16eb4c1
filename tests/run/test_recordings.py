"""A long recording is used whole, wherever that explains it."""

import dask.array as da
import numpy as np
import pytest
import tifffile

import changes
import napari_noise2vst as n2v
from napari_noise2vst.cli import main
from napari_noise2vst.image.pieces import Produced
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.run import plan, sweep
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.specimen import cells, expose
from napari_noise2vst.support.progress import finish
from recordings import firing, shaken, still
from scenes import gain_db, light, rms

FRAMES, SIDE = 64, 96
Y, X = np.indices((SIDE, SIDE))
TIME = np.arange(FRAMES)[:, None, None]
STILL = still(FRAMES, SIDE)


def spot(y, x, width):
    return np.exp(-((Y - y) ** 2 + (X - x) ** 2) / (2 * width**2))


def by_neighbours_alone(noisy, axes="TYX"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "FEWEST_FRAMES", np.inf)
        return n2v.denoise(noisy, axes=axes)


CASES = {  # The light, and the least that the whole must add to the neighbours, in dB.
    "still": (lambda: STILL, 1.5),
    "firing": (lambda: firing(FRAMES, SIDE)[0], 0.7),
    "shaking": (lambda: shaken(STILL, 1.5), 1),
    "bleaching": (lambda: STILL * 0.98**TIME, 1),
    "travelling": (lambda: 0.3 * STILL + spot(10 + 1.2 * TIME, 80 - TIME, 3), -0.1),
    "dividing": (lambda: sum(spot(48, 48 + s * (TIME - 30).clip(0), 6) for s in (-1, 1)), -0.1),
    "flowing": (lambda: np.array([light()[2 * n :][:SIDE, :SIDE] for n in range(FRAMES)]), -0.1),
    "through focus": (lambda: cells(SIDE, slices=FRAMES).sum(1), -0.1),
}


@pytest.mark.parametrize("case", CASES)
def test_the_whole_adds_to_the_neighbours_or_leaves_the_work_to_them(case):
    make, least = CASES[case]
    noisy, truth = expose(make(), photons=8)
    assert gain_db(n2v.denoise(noisy, axes="ZYX"), by_neighbours_alone(noisy), truth) > least


def test_traces_keep_their_size():
    scene, masks = firing(120, SIDE)
    noisy, truth = expose(scene, photons=4)
    result = n2v.denoise(noisy, axes="TYX")
    slopes = [np.polyfit(truth[:, one].mean(1), result[:, one].mean(1), 1)[0] for one in masks]
    assert np.mean(slopes) == pytest.approx(1, abs=0.08)


def test_what_happens_once_stays_in_its_frame():
    flash = 6 * 20**0.5 * sum(spot(y, x, 1.3) for y in (20, 48, 76) for x in (20, 48, 76))
    noisy = np.random.default_rng(0).poisson(20 + (TIME == 30) * flash)
    shown = ((n2v.denoise(noisy, axes="TYX") - 20) * flash).sum((1, 2)) / (flash**2).sum()
    assert shown[30] > 0.85 and np.delete(shown, 30).max() < 0.08


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(plan, "_BLOCK", 48)
    monkeypatch.setattr(plan, "_ONE_BLOCK", 48)
    monkeypatch.setattr(plan, "_TILE", 64)


def test_blocks_and_tiles_leave_no_seam(small_blocks):
    noisy, truth = expose(still(144, 128), photons=8)
    result = n2v.denoise(noisy, axes="TYX")
    steps = np.sqrt(np.mean(np.diff(result, axis=0) ** 2, (1, 2)))
    at_ends = steps[[31, 63, 79, 111]]
    assert at_ends.max() < 2 * np.median(steps) and steps.max() < 0.1 * rms(noisy - truth)
    errors = np.sqrt(np.mean((result - truth) ** 2 / (truth - 97), (0, 1)))
    assert errors[62:66].mean() < 1.2 * np.r_[errors[52:60], errors[68:76]].mean()


def test_no_cutting_changes_the_result(small_blocks, monkeypatch):
    scene = shaken(firing(100, 128)[0][:, :40], 1)
    noisy = expose(scene, photons=8)[0] + np.random.default_rng(0).normal(0, 4, (100, 40, 1))
    noisy[:, 20, 62] += 400
    vst = n2v.fit(noisy, axes="TYX")
    whole, close = n2v.denoise(noisy, vst, axes="TYX"), {"atol": 0.03, "rtol": 0}
    lazy = n2v.denoise(da.from_array(noisy, (30, 40, 70)), vst, axes="TYX")
    np.testing.assert_allclose(lazy[40:70].compute(), whole[40:70], **close)

    part = {"T": range(45, 52), "X": range(50, 90)}
    job, tried = Job(stack := Stack(noisy, "TYX"), Settings(), part=part), np.zeros_like(whole)
    finish(job.prepare(vst))
    for produced in job.produce():
        produced.piece.place(stack, tried)
    np.testing.assert_allclose(tried[45:52, :, 50:90], whole[45:52, :, 50:90], **close)
    monkeypatch.setattr(sweep, "_CPU_BATCH", 30_000)
    np.testing.assert_allclose(n2v.denoise(noisy, vst, axes="TYX"), whole, **close)


def test_the_plane_on_screen_comes_at_once_and_again_when_the_whole_is_known():
    noisy, truth = expose(STILL, photons=8)
    job = Job(Stack(noisy, "TYX"), Settings())
    steps = job.produce_on_demand(lambda: [(40,)], [0])
    made = [step for step in steps if isinstance(step, Produced)]
    first, again = (one for one in made if one.piece.plane == (40,))
    assert first is made[0] and not first.is_final and again is made[1]
    assert sorted(one.piece.plane for one in made if one.is_final) == list(np.ndindex(FRAMES))
    assert gain_db(again.piece.pixels, first.piece.pixels, truth[40]) > 1


def test_the_command_gives_one_best_image_of_a_still_series_only(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    noisy, truth = expose(STILL[:30], photons=8)
    np.save("still.npy", noisy)
    np.save("moving.npy", expose(CASES["flowing"][0]()[:30], photons=8)[0])
    assert main(["denoise", "still.npy", "-o", "best.tif", "--best-image"]) == 0
    assert gain_db(tifffile.imread("best.tif"), noisy.mean(0), truth[0]) > 2
    assert main(["denoise", "moving.npy", "-o", "no.tif", "--best-image", "--axes", "TYX"]) == 1
    assert "moves or changes" in capsys.readouterr().err and not (tmp_path / "no.tif").exists()


@pytest.mark.parametrize("kind", ["position", "height"])
def test_motion_and_flicker_that_the_raw_frames_show_are_kept(kind, monkeypatch):
    monkeypatch.setattr(changes, "FRAMES", 100)
    share, error = changes.kept(kind, 3, 0)
    assert share > 88 and error < 1.1


@pytest.fixture
def denoised_frames(monkeypatch):
    """How many frames each pass of the network with neighbours had."""
    counts, weigh = [], Denoiser.weigh
    monkeypatch.setattr(
        Denoiser,
        "weigh",
        lambda self, images, *rest: counts.append(len(images)) or weigh(self, images, *rest),
    )
    return counts


@pytest.mark.parametrize(("photons", "least"), [(0.3, 2), (8, 0.5), (500, -1)])
def test_a_long_still_recording_needs_no_neighbours(photons, least, denoised_frames, monkeypatch):
    monkeypatch.setattr(sweep, "_CPU_BATCH", 1)
    noisy, truth = expose(still(160, SIDE)[:, :90, :75], photons=photons)
    result = n2v.denoise(noisy, axes="TYX")
    assert sum(denoised_frames) < 40 and gain_db(result, noisy.mean(0), truth) > least


def test_only_the_frames_of_an_event_get_neighbours_however_they_are_cut(
    denoised_frames, monkeypatch
):
    flash = 6 * 20**0.5 * spot(48, 48, 1.3)
    noisy = np.random.default_rng(0).poisson(20 + (np.arange(160)[:, None, None] == 90) * flash)
    vst = n2v.fit(noisy, axes="TYX")
    together = [function(noisy, vst, axes="TYX") for function in (n2v.denoise, n2v.uncertainty)]
    assert ((together[0][90] - 20) * flash).sum() > 0.75 * (flash**2).sum()
    monkeypatch.setattr(sweep, "_CPU_BATCH", 1)
    denoised_frames.clear()
    np.testing.assert_allclose(n2v.denoise(noisy, vst, axes="TYX"), together[0], atol=0.01)
    assert 1 <= sum(denoised_frames) < 40
    np.testing.assert_allclose(n2v.uncertainty(noisy, vst, axes="TYX"), together[1], atol=0.01)


def test_the_ground_of_a_real_scmos_camera_does_not_flicker(data):
    noisy = tifffile.imread(data / "recordings/scmos_t.tif")
    result = n2v.denoise(noisy, axes="TYX")
    ground = result.mean(0) < np.percentile(result.mean(0), 45)
    assert result[:, ground].var(0).mean() < 0.005 * noisy[:, ground].var(0).mean()
