"""Check can fail: each concern is raised by its fault, and by no good result."""

import re

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.check import judging
from napari_noise2vst.cli import main
from napari_noise2vst.specimen import expose
from scenes import light

SERIES = expose(np.broadcast_to(light()[:128, :128], (8, 128, 128)))[0]


def report(noisy, spoil=lambda result: result, **options):
    axes = "TYX"[-noisy.ndim :]
    vst = n2v.fit(noisy, axes=axes)
    result = spoil(n2v.denoise(noisy, vst, axes=axes, **options))
    return n2v.report(noisy, result, vst, axes=axes, **options)[0]


def test_a_good_result_opens_with_its_verdict_and_says_what_the_neighbours_did():
    helped, alone = report(SERIES), report(SERIES, neighbours=False)
    assert helped.concerns == alone.concerns == ()
    assert helped.sentences()[0].startswith("No concerns")
    assert 2 < helped.neighbours_gain < 8 and "cut the expected error" in str(helped)
    assert alone.neighbours_gain is None and "Neighbouring" not in str(alone)
    half = report(SERIES, strength=0.5)
    assert (half.concerns, half.neighbours_gain) == ((), helped.neighbours_gain)
    assert report(SERIES[0]).neighbours_gain is None


def test_a_blur_is_found_out():
    found = report(SERIES[0], lambda result: ndimage.gaussian_filter(result, 3))
    assert found.sentences()[:2] == ["Take care with this result.", found.concerns[0]]
    assert "Shapes were removed" in found.concerns[0]


def test_the_erased_events_of_a_line_scan_are_found_out():
    random = np.random.default_rng(0)
    scan = random.poisson(40 + 6 * (random.random((256, 1)) < 0.05), (256, 256))
    found = report(scan, lambda result: ndimage.gaussian_filter(result, 3))
    assert "Shapes were removed" in found.concerns[0]
    assert not any("Shapes" in concern for concern in report(scan).concerns)


def test_erased_stripes_are_found_out():
    striped = expose(light() * (1 + 0.3 * np.cos(2 * np.pi * np.arange(256) / 3)))[0]
    assert report(striped).concerns == ()
    (concern,) = report(striped, lambda result: ndimage.uniform_filter1d(result, 3)).concerns
    assert "regular pattern" in concern


def test_one_frames_lost_light_is_found_under_any_offset():
    def dim_the_first(result):
        result[0] = 5100 + 0.94 * (result[0] - 5100)
        return result

    *_, concern = report(SERIES + 5000, dim_the_first).concerns
    assert (
        "in 1 of 8 planes, by up to -6%" in concern or "in 1 of 8 planes, by up to -7%" in concern
    )


def test_detail_below_its_uncertainty_is_called_guesswork():
    grain = np.exp(
        4 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 160)), 2.5)
    )
    frames = np.random.default_rng(1).poisson(np.broadcast_to(0.5 * grain, (20, 160, 160)))
    assert (
        "Denoising the whole series together would help"
        in report(frames, neighbours=False).concerns[0]
    )
    assert report(frames).concerns == ()


def test_one_frame_of_the_two_photon_series_is_told_so(data):
    (concern,) = report(tifffile.imread(data / "stacks" / "sima_twophoton_t20.tif")[10]).concerns
    assert "guesswork" in concern and "several frames" in concern


@pytest.mark.parametrize("kind", ["Confocal_BPAE_G", "TwoPhoton_MICE", "WideField_BPAE_G"])
def test_an_ordinary_real_image_raises_no_concern(kind, data):
    assert report(scoring.load(data, f"{kind}_1").noisy).concerns == ()


def test_planes_that_differ_only_in_brightness_share_their_noise_at_any_offset():
    fading = light()[:128, :128] * np.linspace(1, 0.2, 8)[:, None, None]
    for offset in (0, 2000):
        assert report(expose(fading)[0] + offset).frames_apart == ()


def with_another_gain(frames):
    series = expose(np.broadcast_to(light()[:96, :96], (30, 96, 96)))[0]
    series[frames] = expose(np.broadcast_to(light()[:96, :96], series[frames].shape), gain=30)[0]
    return series


@pytest.mark.parametrize("is_saved", [False, True])
def test_every_frame_at_another_gain_is_named_also_under_a_saved_fit(is_saved, vst):
    series = with_another_gain([1, 2, 27])
    vst = vst if is_saved else n2v.fit(series, axes="TYX")
    (found,) = n2v.report(series, n2v.denoise(series, vst, axes="TYX"), vst, axes="TYX")
    assert found.frames_apart == ({"T": 1}, {"T": 2}, {"T": 27})
    (concern,) = found.concerns
    assert "3 of 30 stand apart: T 1, T 2, T 27" in concern


def denoised_by_the_command(image, folder):
    np.save(folder / "in.npy", image)
    paths = [str(folder / "in.npy"), "-o", str(folder / "out.tif")]
    assert main(["denoise", *paths, "--axes", "TYX"]) == 0
    return folder / "out.tif"


def test_the_record_lists_the_frames_at_another_gain(tmp_path):
    record = n2v.read_record(denoised_by_the_command(with_another_gain([5]), tmp_path))
    assert record["frames_apart"] == [{"channel": 0, "T": 5}]


def test_a_failure_inside_check_costs_no_result(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(judging, "_detail", lambda *_: 1 / 0)
    written = tifffile.imread(denoised_by_the_command(SERIES, tmp_path))
    np.testing.assert_array_equal(written, n2v.denoise(SERIES, axes="TYX"))
    assert "Check could not be completed (ZeroDivisionError" in "".join(capsys.readouterr())


@pytest.mark.parametrize("seed", range(3))
def test_an_image_that_was_denoised_before_is_told_so_and_a_mask_is_not(seed):
    (concern,) = report(n2v.denoise(expose(light(), seed=seed)[0])).concerns
    assert "already processed" in concern
    assert report(255 * (light() > 0.4)).concerns == ()


@pytest.mark.parametrize("seed", range(4))
def test_uneven_noise_is_a_concern_unless_it_was_followed(vst, seed):
    noisy, truth = expose(light(), seed=seed)
    uneven = truth + (noisy - truth) * np.where(np.arange(256) < 90, 2.5, 1)
    assert report(uneven).concerns == ()
    (found,) = n2v.report(uneven, n2v.denoise(uneven, vst), vst)
    assert any("came out uneven" in concern for concern in found.concerns)


def test_noise_that_detail_hides_is_a_concern():
    random = np.random.default_rng(0)
    carpet = ndimage.gaussian_filter(random.poisson(0.3, (256, 256)) * 500.0, 0.6)
    (concern,) = report(random.poisson(100 + carpet)).concerns
    assert "as fine as the noise" in concern or "Almost nothing was removed" in concern


def test_a_cell_erased_from_the_middle_of_a_large_field_is_found_out():
    field = np.zeros((1024, 1024))
    field[462:562, 462:562] = light()[:100, :100]
    found = report(expose(field)[0], lambda result: ndimage.gaussian_filter(result, 12))
    assert "Shapes were removed" in found.concerns[0]


def test_the_detector_is_told_in_photons():
    found = report(expose(light(), photons=100, read_noise=0)[0])
    true = 100 * (0.03 + np.quantile(light(), [0.5, 0.99]))
    assert found.photons == pytest.approx(true, rel=0.15)
    assert "a typical pixel holds about" in str(found)


def test_a_few_frames_at_another_gain_between_those_examined_stay_out_of_the_fit():
    (model,) = n2v.fit(with_another_gain([1, 2, 3]), axes="TYX").noise
    assert model.gain == pytest.approx(8, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_change_that_is_plain_only_over_many_frames_is_found_and_placed(seed):
    bleached = np.hypot(*(np.indices((96, 96)) - [[[60]], [[28]]])) < 6
    truth = 100 - 3.5 * bleached * (abs(np.arange(24) - 12) < 5)[:, None, None]
    noisy = np.random.default_rng(seed).poisson(truth)
    assert "Shapes" not in str(report(noisy, lambda result: truth))
    concern = report(noisy, lambda result: 0 * result + 100).concerns[0]
    frame, y, x = map(int, re.search(r"near T (\d+) Y (\d+) X (\d+)", concern).groups())
    assert abs(frame - 12) < 5 and abs(y - 60) <= 8 and abs(x - 28) <= 8
