"""The camera's marks go, and the specimen's lines and spots stay."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.cli import main
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.specimen import expose
from napari_noise2vst.support.progress import finish
from napari_noise2vst.survey.marks import marks_of
from recordings import cost, marks, still

SIDE = 160
ROWS = np.arange(SIDE)[:, None]


def repairs(image):
    job = Job(Stack.of(image, "TYX"[-image.ndim :]), Settings())
    finish(job.fit())
    return job.repairs(0)


@pytest.mark.parametrize(
    ("kind", "frames"),
    [
        ("row offsets", 1),
        *((f"{lines} offsets", 12) for lines in ("row", "fixed column")),
        *((f"{fault} pixels", 24) for fault in ("hot", "noisy", "blinking")),
    ],
)
def test_repair_wins_back_most_of_what_a_mark_costs(kind, frames):
    left, removed = cost(kind, frames, 256 if frames == 1 else SIDE)
    assert removed < 0.5 * left


def beads():
    points = np.zeros((SIDE, SIDE))
    points[8::16, 8::16] = 6
    return 0.3 + ndimage.gaussian_filter(points, 0.55)


SPECIMENS = {
    "cells": lambda: still(1, SIDE)[0],
    "a line scan": lambda: (
        (0.2 + still(1, SIDE)[0, 70]) * np.random.default_rng(1).uniform(1, 1.6, (SIDE, 1))
    ),
    "the walls of a channel": lambda: still(1, SIDE)[0] + np.isin(ROWS, (40, 41, 110)),
    "stripes": lambda: still(1, SIDE)[0] + 0.1 * (1 + np.sin(1.9 * ROWS)),
    "sharp spots": beads,
}


@pytest.mark.parametrize("frames", [1, 16])
@pytest.mark.parametrize("name", SPECIMENS)
def test_nothing_of_a_specimen_is_taken_for_a_mark(name, frames):
    noisy, _ = expose(np.broadcast_to(SPECIMENS[name](), (frames, SIDE, SIDE)), seed=frames)
    assert repairs(noisy) == {}


@pytest.mark.parametrize("name", ["Confocal_FISH_1", "Confocal_BPAE_R_1", "TwoPhoton_MICE_1"])
def test_a_clean_real_image_is_not_repaired(data, name):
    assert repairs(scoring.load(data, name).noisy) == {}


def test_a_real_fibre_stays_among_the_cameras_rows():
    noisy, truth = expose(0.3 * still(1, 256)[0] + 0.5 * (np.arange(256) == 100)[:, None])
    marked = noisy + marks("row offsets", noisy.shape)
    assert "row_offsets" in repairs(marked)
    assert (n2v.denoise(marked) - truth)[100].mean() == pytest.approx(0, abs=0.1 * 120)


def test_check_and_the_record_say_what_was_repaired_unless_it_is_turned_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noisy, truth = expose(still(12, SIDE), photons=10)
    noisy[:, [20, 90, 130], [30, 100, 60]] += 500
    np.save("a.npy", noisy)
    assert main(["denoise", "a.npy", "-o", "on.tif"]) == 0
    assert main(["denoise", "a.npy", "-o", "off.tif", "--no-repair"]) == 0
    on, off = (tifffile.imread(name) for name in ("on.tif", "off.tif"))
    assert abs((on - truth)[:, 20, 30].mean()) < 20 and (off - truth)[:, 20, 30].mean() > 300
    assert n2v.read_record("on.tif")["repaired"] == [{"channel": 0, "hot_or_dead_pixels": 3}]
    assert "repaired" not in n2v.read_record("off.tif")
    (report,) = n2v.report(noisy, on, n2v.fit(noisy))
    assert "3 hot or dead pixels" in str(report) and not report.concerns
    np.testing.assert_allclose(n2v.denoise(noisy, strength=0), noisy, atol=1e-3)


def test_rows_that_a_registration_left_blank_are_filled_and_raise_no_concern():
    noisy, truth = expose(still(12, SIDE), photons=10)
    for frame, rows in enumerate(np.random.default_rng(0).integers(0, 3, (12, 9))):
        noisy[frame, 8 + 17 * np.arange(9) + 3 * rows + frame % 3] = 0
    result = n2v.denoise(noisy, vst := n2v.fit(noisy))
    assert (result - truth)[noisy == 0].mean() == pytest.approx(0, abs=2)
    assert n2v.report(noisy, result, vst)[0].concerns == ()


@pytest.mark.parametrize("where", [np.s_[5], np.s_[:, :3], np.s_[2:4, :, 40:]])
@pytest.mark.parametrize("value", [0, np.nan])
def test_blank_frames_and_borders_hide_no_hot_pixel(where, value):
    noisy = expose(still(12, 96), photons=10)[0].astype(np.float32)
    noisy[:, 15, 30] += 400
    noisy[where] = value
    assert repairs(noisy) == {"hot_or_dead_pixels": 1}


def marks_in(noisy):
    return marks_of(Stack(noisy, "TYX"), 0, n2v.fit(noisy, axes="TYX").transforms[0])


@pytest.mark.parametrize("photons", [100, 500, 3000])
def test_the_sharp_detail_of_a_bright_series_is_not_taken_for_hot_pixels(photons):
    assert marks_in(expose(still(24, 256)[:, :250, :203], photons=photons)[0]) is None


@pytest.mark.parametrize("seed", range(2))
def test_wide_fixed_offsets_are_told_from_light_by_their_noise(seed):
    offsets = np.random.default_rng(seed).normal(0, 4, 256)
    noisy = expose(still(40, 256), photons=8, seed=seed)[0] + offsets
    left = offsets - marks_in(noisy).fixed[1]
    assert left.reshape(8, 32).mean(1).std() < 0.6 * offsets.reshape(8, 32).mean(1).std()
