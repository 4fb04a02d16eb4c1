import numpy as np
import pytest
from scipy import ndimage

import napari_noise2vst as n2v
from napari_noise2vst.specimen import expose
from scenes import gain_db, light, noisy_cells, rms

NOISY, TRUTH = noisy_cells()
SIGMA = rms(NOISY - TRUTH)


@pytest.fixture(scope="module")
def plain(vst):
    return n2v.denoise(NOISY, vst)


def loss_db(result, plain, where):
    return gain_db(plain, NOISY, TRUTH, where) - gain_db(result, NOISY, TRUTH, where)


def scattered(share):
    return np.random.default_rng(1).random(NOISY.shape) < share


def test_hot_pixels_and_cosmic_rays_stay_and_do_not_spread(plain):
    hot = scattered(5e-4)
    hot[100, 20:30] = hot[range(150, 158), range(60, 68)] = True
    result = n2v.denoise(np.where(hot, 65535, NOISY))
    assert (result[hot] == 65535).all()
    assert loss_db(result, plain, ~hot) < 0.15
    beside = ndimage.binary_dilation(hot, np.ones((3, 3))) & ~hot
    assert abs((result - TRUTH)[beside].mean()) < 0.3 * SIGMA


def test_very_bright_beads_keep_their_light_and_spoil_nothing(plain):
    beads = np.zeros_like(TRUTH)
    beads[[30, 128, 220], [200, 20, 130]] = 4e5
    beads = ndimage.gaussian_filter(beads, 1.3)
    result = n2v.denoise(NOISY + 8 * np.random.default_rng(0).poisson(beads / 8))
    near = ndimage.binary_dilation(beads > 1, iterations=3)
    assert (result - TRUTH)[near].sum() == pytest.approx(beads.sum(), rel=0.01)
    assert loss_db(result, plain, ~near) < 0.15


def test_saturated_regions_stay_saturated_and_grow_no_dark_rim():
    disc = ndimage.gaussian_filter(1.0 * (np.hypot(*(np.indices((256, 256)) - 128)) < 40), 3)
    noisy, truth = expose(light() + 6 * disc)
    noisy = noisy.clip(0, 800)
    result = n2v.denoise(noisy)
    core = ndimage.binary_erosion(noisy == 800, iterations=1)
    assert (result[ndimage.binary_erosion(core)] == 800).all()
    assert result.max() == 800
    rim = ndimage.binary_dilation(core, iterations=4) & ~core
    assert (result - np.minimum(truth, 800))[rim].mean() == pytest.approx(0, abs=0.25 * SIGMA)


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [
        (1, 32768, "uint16"),
        (64, 0, "uint16"),
        (1 / 66.028, -2.34, "float32"),
        (1e-20, -3e-18, "float32"),
        (1, -300, "int16"),
        (1e9, 1e12, "float64"),
    ],
)
def test_gain_and_offset_change_the_result_in_just_that_way(plain, gain, offset, dtype):
    result = n2v.denoise((NOISY * float(gain) + offset).astype(dtype)).astype(float)
    # In bfloat16 the last bit of the input changes how the network rounds.
    change = (result - offset) / gain - plain
    assert change.std() < 0.005 * SIGMA and np.abs(change).max() < 0.1 * SIGMA


def test_8_bits_stored_in_16_are_the_same_8_bits():
    narrow = (NOISY // 4).astype(np.uint8)
    assert (n2v.denoise(narrow) == n2v.denoise(narrow.astype(np.uint16))).all()


@pytest.mark.parametrize("photons", [0.5, 2])
def test_sparse_counts_keep_their_mean_and_their_empty_background(photons):
    truth = photons * light() * (light() > 0.1)
    truth[:, :70] = 0
    counts = np.random.default_rng(0).poisson(truth).astype(np.uint8)
    result = n2v.denoise(counts)
    assert result.mean() == pytest.approx(counts.mean(), rel=0.005)
    assert result.min() == 0
    assert not result[:, :48].any()
    assert gain_db(result, counts, truth) > 8


@pytest.mark.parametrize("width", [1, 3, 40])
def test_zero_borders_stay_zero_and_darken_nothing(plain, width):
    border = np.zeros(NOISY.shape, bool)
    border[:width] = border[:, -width:] = True
    result = n2v.denoise(np.where(border, 0, NOISY))
    assert not result[border].any()
    assert loss_db(result, plain, ~border) < 0.15
    edge = ndimage.binary_dilation(border) & ~border
    assert (result - plain)[edge].mean() == pytest.approx(0, abs=0.1 * SIGMA)


def test_nan_and_infinite_pixels_stay_and_do_not_spread(plain):
    image = NOISY.astype(np.float32)
    image[scattered(0.005)] = image[90:140, 30:100] = np.nan
    image[5, 5], image[200, 200] = np.inf, -np.inf
    result, finite = n2v.denoise(image), np.isfinite(image)
    np.testing.assert_array_equal(result[~finite], image[~finite])
    assert np.isfinite(result[finite]).all()
    assert loss_db(result, plain, finite) < 0.15


def test_blank_planes_and_channels_come_back_as_they_are():
    stack = np.zeros((3, 12, 256, 256), np.float32)
    stack[0, 4], stack[0, 7], stack[1], stack[2] = NOISY, 150, 42, np.nan
    result = n2v.denoise(stack, axes="CTYX")
    assert gain_db(result[0, 4], NOISY, TRUTH) > 8
    result[0, 4] = NOISY
    np.testing.assert_array_equal(result, stack)


@pytest.mark.parametrize(
    "clean",
    [
        TRUTH,
        TRUTH.round(),
        ndimage.gaussian_filter(np.random.default_rng(0).random((200, 200)), 2),
        100.0 * (light() > 0.4),
        np.add.outer(np.arange(100.0), np.arange(120.0)),
    ],
    ids=["cells", "rounded cells", "smooth field", "hard edges", "ramp"],
)
def test_a_clean_image_is_essentially_unchanged(clean):
    assert rms(n2v.denoise(clean) - clean) < 0.02 * clean.std()


def test_a_bleaching_series_keeps_every_frames_mean():
    noisy, truth = expose(light() * np.geomspace(3, 0.05, 12)[:, None, None])
    result = n2v.denoise(noisy, axes="TYX")
    assert result.mean((1, 2)) == pytest.approx(noisy.mean((1, 2)), rel=0.003)
    assert min(map(gain_db, result, noisy, truth)) > 7


@pytest.mark.parametrize("denoiser", ["builtin", "ffdnet"])
def test_planes_brighter_than_any_the_fit_saw_are_denoised_as_well(vst, denoiser, request):
    if denoiser == "ffdnet":
        request.getfixturevalue("published_ffdnet")
    noisy, truth = noisy_cells(photons=600)
    result = n2v.denoise(noisy, vst, denoiser=denoiser)
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.002)
    by_own_fit = n2v.denoise(noisy, n2v.fit(noisy), denoiser=denoiser)
    assert gain_db(result, noisy, truth) > gain_db(by_own_fit, noisy, truth) - (
        0.3 if denoiser == "builtin" else 0.5
    )


def test_a_flat_field_grows_no_grid_and_hardly_a_spot():
    noisy = np.random.default_rng(0).poisson(20, (8, 256, 256))
    left = (n2v.denoise(noisy, axes="PYX") - 20) / noisy.std()
    assert left.std() < 0.08
    # Chance gives about two bumps in such a field that are plain enough to be kept.
    assert np.mean([ndimage.label(np.abs(one) > 0.8)[1] for one in left]) < 3
    assert left.reshape(-1, 8, 32, 8).mean((0, 2)).std() < 0.01


def test_each_band_of_brightness_keeps_its_mean(plain):
    for low, high in ((100, 120), (120, 160), (160, 240), (240, 1000)):
        band = (low <= TRUTH) & (high > TRUTH)
        assert (plain - 100)[band].mean() == pytest.approx((TRUTH - 100)[band].mean(), rel=0.03)


def test_dead_pixels_under_a_large_offset_stay_and_do_not_spread(plain):
    dead = scattered(1e-3)
    result = n2v.denoise(np.where(dead, 0, NOISY + 32768))
    assert not result[dead].any()
    assert loss_db(result - 32768, plain, ~dead) < 0.15


def test_bright_spots_among_stray_photons_are_not_taken_for_correlated_noise():
    truth = 0.05 + ndimage.gaussian_filter(2000.0 * scattered(3e-4), 1.3)
    counts = np.random.default_rng(0).poisson(truth)
    vst = n2v.fit(counts)
    assert vst.transforms[0].correlation.extent == (0, 0)
    assert gain_db(n2v.denoise(counts, vst), counts, truth) > 3


def test_bright_pixels_between_masked_ones_are_not_taken_for_hot():
    noisy, _ = noisy_cells(photons=300)
    image = np.where(scattered(0.2), np.nan, noisy)
    assert np.mean(n2v.denoise(image) == image) < 0.002


@pytest.mark.parametrize("seed", range(8))
def test_a_few_hundredths_of_a_photon_a_pixel_are_denoised(seed):
    truth = light() * (0.03 + 0.01 * seed) / light().mean()
    counts = np.random.default_rng(seed).poisson(truth).astype(np.uint16)
    result = n2v.denoise(counts)
    assert gain_db(result, counts, truth) > 6
    assert result.mean() == pytest.approx(counts.mean(), rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_ragged_mask_over_an_offset_stays_empty_and_darkens_nothing(seed):
    noisy, truth = noisy_cells(seed=seed)
    mask = ndimage.gaussian_filter(noisy, 0.7) > np.median(noisy)
    result = n2v.denoise(noisy * mask)
    assert not result[~mask].any()
    assert gain_db(result, noisy, truth, mask) > 5
