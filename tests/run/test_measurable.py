"""Light stays where it was, signal is not taken for noise, and no result is worse than raw."""

import numpy as np
import pytest
from scipy import ndimage

import faults
import fidelity
import napari_noise2vst as n2v
import photometry
from exposures import SIDE, X, Y, cases, exposure, judged
from napari_noise2vst.specimen import cells, expose
from napari_noise2vst.steps.shapes import lines
from scenes import light, noisy_cells
from verdicts import Verdicts


@pytest.mark.parametrize("case", cases(1000)[:100], ids=str)
def test_never_worse_than_raw_and_the_mean_is_kept(case):
    error, keeps_its_light = judged(case)
    assert error <= 1.02 and keeps_its_light


def test_single_photons_are_not_taken_for_a_bent_response():
    assert judged(("cells", "offset lines", "analogue", 0.18338987882440927, 753))[1]


@pytest.mark.parametrize("photons", [300, 2000, 20_000])
def test_bright_undersampled_cells_are_not_taken_for_correlated_noise(photons):
    noisy, truth = expose(light(512)[::2, ::2], photons=photons, gain=1)
    assert faults.error(n2v.denoise(noisy), noisy, truth) < 1.02


@pytest.mark.parametrize("pattern", ["stripes", "mosaic", "offset lines"])
def test_a_pattern_is_kept_and_its_noise_removed(pattern):
    noisy, truth, _ = exposure("blobs", pattern, "camera", 500)
    assert faults.error(n2v.denoise(noisy), noisy, truth) < 0.95


@pytest.mark.parametrize("photons", [0.03, 0.1])
def test_single_photons_over_an_offset_are_the_picture(photons):
    random, truth = np.random.default_rng(0), photons * light() / light().mean()
    noisy = np.rint(
        100 + 40 * random.gamma(3.0 * random.poisson(truth)) + random.normal(0, 2, truth.shape)
    )
    result = n2v.denoise(noisy)
    assert faults.error(result, noisy, 100 + 120 * truth) < 0.5
    assert result.mean() - 100 == pytest.approx(noisy.mean() - 100, rel=0.03)


def test_the_background_beside_bright_beads_stays_dark():
    truth = 1 + 2e4 * np.exp(-((Y % 32 - 16) ** 2 + (X % 32 - 16) ** 2) / 4.5)
    noisy = np.random.default_rng(0).poisson(truth)
    result = n2v.denoise(noisy)
    assert faults.error(result, noisy, truth) < 1.02
    assert result[truth < 1.01].mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("width", "height", "least"), [(0.5, 8, 78), (0.8, 5, 85), (1.3, 2, 80)])
def test_sharp_and_faint_spots_keep_their_light(width, height, least):
    assert least < photometry.spots(width, height, count=12)[0] < 115


def test_small_dim_cells_keep_their_contrast():
    assert photometry.cell_contrast(area=150, height=0.7) > 70


def test_each_frame_of_a_series_that_bleaches_to_almost_nothing_keeps_its_mean():
    counts = np.random.default_rng(0).poisson(
        light()[:128, :128] * np.geomspace(90, 0.3, 10)[:, None, None]
    )
    assert n2v.denoise(counts, axes="TYX").mean((1, 2)) == pytest.approx(
        counts.mean((1, 2)), rel=0.02
    )


def test_masks_outlines_points_and_labels_come_back_as_they_are():
    random = np.random.default_rng(0)
    seeds = random.random((SIDE, SIDE)) < 0.006
    nearest = ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
    labels = ndimage.label(seeds)[0][*nearest]
    outlines = labels != ndimage.minimum_filter(labels, 2)
    drawn = np.stack(
        [labels, 255 * outlines, outlines, 255 * seeds, labels % 2, labels * (labels % 3 == 0)]
    ).astype(np.uint16)
    np.testing.assert_array_equal(n2v.denoise(drawn, n2v.fit(drawn)), drawn)


@pytest.mark.parametrize("seed", range(5))
def test_registered_frames_are_denoised(seed):
    shifts = np.random.default_rng(seed).uniform(-0.5, 0.5, (4, 2))
    noisy, truth = (
        np.stack(
            [
                ndimage.shift(frame, by, order=1, mode="reflect")
                for frame, by in zip(part, shifts, strict=True)
            ]
        )
        for part in np.float32(expose(np.stack([light()[:SIDE, :SIDE]] * 4), seed=seed))
    )
    assert faults.error(n2v.denoise(noisy, axes="TYX", neighbours=False), noisy, truth) < 0.7


def test_strength_blends_towards_the_raw_image(vst):
    noisy = noisy_cells()[0]
    full, half, none = (n2v.denoise(noisy, vst, strength=strength) for strength in (1, 0.5, 0))
    np.testing.assert_array_equal(none, noisy)
    np.testing.assert_allclose(half, (full + noisy) / 2, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"neighbours": False}, {"strength": 0.5}])
def test_the_uncertainty_holds_the_true_error_and_says_where_it_is(options):
    noisy, truth = expose(np.broadcast_to(light()[:128, :128], (6, 128, 128)))
    result, sigma = (
        function(noisy, axes="TYX", **options) for function in (n2v.denoise, n2v.uncertainty)
    )
    assert (sigma.dtype, sigma.shape) == (np.float32, noisy.shape)
    covered, advantage = photometry.calibration(
        result - truth, sigma, np.sqrt(8 * (truth - 100) + 25)
    )
    assert 88 < covered < 99.9 and advantage > 0


def test_the_uncertainty_of_what_was_not_denoised():
    image = np.stack([noisy_cells()[0], np.ones((256, 256)), noisy_cells()[0]])
    image[0, 5, 5] = np.nan
    sigma = n2v.uncertainty(image, channels=[0, 1])
    assert np.isnan(sigma[0]).sum() == 1 and np.isnan(sigma[1:]).all()


def test_every_input_that_once_failed_reaches_its_right_value(data):
    faults.main(data, verdicts := Verdicts())
    assert verdicts.missed == []


@pytest.mark.parametrize("number", [436, 451, 706, 849])
def test_bright_grain_as_fine_as_a_pixel_is_not_taken_for_photons(number):
    assert judged(cases(1000)[number])[0] <= 1.02


def test_the_events_of_a_line_scan_are_kept():
    events = 0.3 * (np.random.default_rng(0).random((256, 1)) < 0.05)
    noisy, truth = expose((0.1 + light()[70]) * (1 + events))
    assert np.polyfit(truth.mean(1), n2v.denoise(noisy).mean(1), 1)[0] > 0.85


def test_fibres_are_not_drawn_out_into_lines(monkeypatch):
    noisy, _ = expose(cells(256)[0, 1], photons=8)
    result = n2v.denoise(noisy, vst := n2v.fit(noisy))
    monkeypatch.setattr(lines, "lines", lambda _: ())
    added = np.abs(result - n2v.denoise(noisy, vst))
    assert sum(np.sum(added.mean(axis) > 0.15) for axis in (0, 1)) <= 1


@pytest.mark.parametrize(
    ("effect", "least"),
    [
        ("FRAP of 100 pixels, decay of 6 in 24 frames", 85),
        ("FRAP of 500 pixels, decay of 3 in 24 frames", 85),
        ("FRAP of 100 pixels, decay of 5 in 64 frames", 85),
        ("Calcium event of 100 pixels, decay of 4 in 24 frames", 90),
        ("Position, for 6 of 24 frames", 85),
    ],
)
def test_how_much_of_a_change_with_a_z_of_six_is_kept(effect, least):
    assert least < fidelity.kept(effect, photons=20)[0] < 110


def test_with_few_photons_what_goes_dark_is_kept_as_what_lights_up():
    assert fidelity.kept("FRAP of 100 pixels, decay of 6 in 24 frames", photons=2)[0] > 85


def test_foci_are_kept_where_bright_nuclei_fill_most_of_the_field():
    assert fidelity.kept("The same in a nucleus, width 1.3", photons=200)[0] > 85
