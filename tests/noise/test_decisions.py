"""Each decision of the noise estimate, on either side of its threshold."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.noise import (
    bad_pixels,
    blocks,
    curve,
    detail,
    drawings,
    estimate,
    hump,
    mosaics,
    patches,
    patterns,
    separable,
    variance,
)
from napari_noise2vst.noise.flattest import flattest_of, like_the_rest, scatter, unevenness_of
from napari_noise2vst.noise.spectrum import COARSEST, COLUMN, EDGE, INNER, ROW
from napari_noise2vst.vst.start import can_show_a_bend

WHITE = np.random.default_rng(0).normal(size=(1, 256, 256))
FREQUENCY = (ROW + COLUMN) / 14


def blocks_of(images):
    return blocks.split(patches.prepare(images))


def level(*raised):
    spectrum = np.ones((8, 8))
    for place, energy in raised:
        spectrum[place] = energy
    return spectrum


@pytest.mark.parametrize(("energy", "left"), [(1.4, 1.4), (1.6, 1)])
def test_a_chequerboard_is_taken_out_of_the_finest_cosine(energy, left):
    assert separable.without_chequering(level(((EDGE, EDGE), energy)))[EDGE, EDGE] == left


@pytest.mark.parametrize(("inner", "trust"), [(0.23, 1), (0.28, 0.5), (0.33, 0)])
def test_correlation_that_grows_away_from_the_edge_is_texture(inner, trust):
    assert separable.trust_in_levelness(inner, 0.2) == pytest.approx(trust)


@pytest.mark.parametrize(("energy", "trust"), [(1.5, 1), (1.9, 0.5), (2.3, 0)])
def test_a_spectrum_that_is_no_product_of_two_axes_is_texture(energy, trust):
    assert separable.trust_in_separability(level(((INNER, INNER), energy))) == pytest.approx(trust)


@pytest.mark.parametrize(
    ("correlation", "count", "expected"),
    [(0.04, 10_000, False), (0.05, 10_000, True), (-0.05, 10_000, True), (0.25, 100, False)],
)
def test_faint_correlation_needs_many_blocks(correlation, count, expected):
    assert separable.is_significant(correlation, count) is expected


@pytest.mark.parametrize(("energy", "expected"), [(5.5, False), (6.5, True)])
def test_a_hump_must_stand_above_the_floor(energy, expected):
    assert hump.stands_out(level((np.s_[:4, :4], energy))) is expected


@pytest.mark.parametrize(
    ("height", "floor", "expected"),
    [
        (7, 1, True),
        (5, 1, False),
        (7, 0.25, False),
        (7, 0.35, True),
        (7, 1.9, True),
        (7, 2.1, False),
    ],
)
def test_a_floor_of_rounding_alone_leaves_the_hump_as_the_noise(height, floor, expected):
    assert hump.floor_is_rounding(height, floor, 12**0.5) is expected


@pytest.mark.parametrize(("at_five", "expected"), [(2.3, False), (2.6, True)])
def test_a_narrow_hump_is_the_specimen(at_five, expected):
    spectrum = level((np.s_[:3, :3], 11), (np.s_[:3, 5], at_five), (np.s_[5, :3], at_five))
    assert hump.is_broader_than_optics(spectrum) is expected


@pytest.mark.parametrize(("hump_variance", "expected"), [(0.6, True), (0.7, False)])
def test_a_hump_is_judged_only_where_brightness_varies_more(hump_variance, expected):
    assert hump.has_contrast(np.repeat([0.0, 1], 50), hump_variance) is expected


@pytest.mark.parametrize(("bright", "expected"), [(4, False), (6, True), (25, True), (27, False)])
def test_a_hump_that_follows_the_brightness_is_the_specimen(bright, expected):
    assert hump.ignores_brightness(10, bright) is expected


@pytest.mark.parametrize(
    ("y", "x", "unevenness", "expected"),
    [(0.75, 0.9, 2, True), (0.85, 0.9, 2, False), (0.3, 0.3, 2.7, True), (0.3, 0.3, 2.9, False)],
)
def test_what_is_very_smooth_or_very_uneven_is_no_noise(y, x, unevenness, expected):
    assert estimate.can_be_noise(Correlation((y, 0), (x, 0)), unevenness) is expected


@pytest.mark.parametrize(
    ("height", "flat", "expected"), [(2.1, 0.16, True), (1.9, 0.16, False), (2.1, 0.14, False)]
)
def test_a_drawing_has_flat_areas_and_nothing_but_edges(height, flat, expected):
    assert estimate.is_a_drawing(height, flat) is expected


@pytest.mark.parametrize(
    ("raised_below", "by", "lowest"), [(0.7, 1.05, 0.55), (0.7, 1.2, 0.7), (0.82, 1.2, 0.82)]
)
def test_noise_is_measured_only_where_the_spectrum_is_level(raised_below, by, lowest):
    band = estimate.widest_level_band(level((raised_below >= FREQUENCY, by)), FREQUENCY, 10_000)
    np.testing.assert_array_equal(band, lowest < FREQUENCY)


@pytest.mark.parametrize(("side", "expected"), [(32, 0), (64, 0.5)])
def test_correlation_is_sought_only_in_enough_blocks(side, expected):
    shared = (WHITE + np.roll(WHITE, 1, 2))[:, :side, :side]
    found = estimate.estimate_spectrum(blocks_of(shared), 0).correlation
    assert found.x[0] == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(("masked", "expected"), [(0.1, False), (0.2, True)])
def test_many_masked_pixels_spoil_the_spectrum(masked, expected):
    holes = np.random.default_rng(1).random(WHITE.shape) < masked
    assert blocks_of(np.where(holes, np.nan, WHITE)).are_holed is expected


def test_the_flattest_blocks_show_the_noise_beside_a_texture():
    texture = 30 * ndimage.gaussian_filter(WHITE[:, ::-1], (0, 1.5, 1.5)) * (np.arange(256) < 90)
    split = blocks_of(WHITE + texture)
    assert split.energy.mean(0)[1, 2] > 5 * split.energy.mean(0)[EDGE, EDGE]
    assert np.median(flattest_of(split, COARSEST).heights) < 2.5
    assert flattest_of(blocks_of(WHITE), COARSEST).unevenness == pytest.approx(1.7, abs=0.3)


def test_blocks_with_structure_are_left_out_unless_all_have_it():
    noise = np.ones(10)
    assert variance.flat_blocks(noise, np.repeat([1.5, 1.7], 5)).sum() == 5
    assert variance.flat_blocks(noise, np.arange(10.0, 20)).sum() == 2


@pytest.mark.parametrize(
    ("structure", "count", "weight"),
    [(2, 100, 10), (4, 100, 5), (999, 100, 0.5), (1, 9999, 200**0.5)],
)
def test_a_measurement_counts_by_its_purity_and_size(structure, count, weight):
    assert variance.weight_of(1, structure, count) == pytest.approx(weight)


@pytest.mark.parametrize(("noisy", "expected"), [(1, False), (3, True)])
def test_a_few_varying_levels_are_edges_and_not_noise(noisy, expected):
    measured = variance.Measured(
        np.arange(10.0), 1e-3 * (np.arange(10) < noisy), np.ones(10), np.ones(10, bool)
    )
    assert curve.has_noise(measured) is expected


def test_the_line_forgives_an_outlier_and_is_flat_in_doubt():
    above = np.linspace(0, 1, 12)
    spoiled = np.log(0.01 * (1 + 20 * above) * np.where(above == 1, 9, 1))
    assert curve.best_line(above, spoiled, np.ones(12))[1:] == pytest.approx((0.01, 20), rel=0.1)
    assert curve.best_line(np.zeros(1), np.zeros(1), np.ones(1))[2] == 0


@pytest.mark.parametrize(("residual", "bend"), [(0.3, 0.3), (2, 0.4), (-1, -1), (-3, -1.5)])
def test_too_much_variance_is_believed_less_than_too_little(residual, bend):
    found = curve.bend_towards(np.zeros(1), np.full(1, residual), np.full(1, 1e6))
    assert found == pytest.approx([bend], abs=1e-4)


@pytest.mark.parametrize(("zeros", "expected"), [(0.02, False), (0.15, True), (0.99, True)])
def test_zero_is_a_count_where_it_is_common_and_else_a_border(zeros, expected):
    is_zero = torch.rand(1, 99, 99, generator=torch.Generator().manual_seed(0)) < zeros
    is_zero[:, :9] = True
    assert patches.is_background(is_zero, bad_pixels.long_runs(is_zero)) is expected


def test_a_brightness_that_is_all_structure_has_no_say_in_the_spectrum():
    assert like_the_rest(np.array([1, 1.2, 11, 13]), np.ones(4)).tolist() == [
        True,
        True,
        True,
        False,
    ]


def test_planes_that_were_smoothed_differently_are_not_uneven():
    patches, energies = np.repeat([0, 1], 500), np.random.default_rng(0).gamma(7, size=1000)
    assert unevenness_of(energies * (1 + 9 * patches), patches) < 2
    assert unevenness_of(energies * (1 + 9 * patches), 0 * patches) > 5


@pytest.mark.parametrize(("amplitude", "expected"), [(0.2, False), (1, True)])
def test_a_peak_in_the_spectrum_is_a_pattern(amplitude, expected):
    striped = WHITE + amplitude * np.cos(2.1 * np.arange(256))
    floor = patterns.floor_under_pattern(blocks.split_tapered(patches.prepare(striped)))
    assert (floor is not None) is expected


@pytest.mark.parametrize(
    ("off_the_line", "expected"), [([0.4, 0.4], 0), ([0, 3], 1), ([0.5, -0.5], 2)]
)
def test_only_pure_measurements_far_off_the_line_tell_of_a_bent_response(off_the_line, expected):
    assert (
        curve.strays_from_the_line(np.array([*off_the_line, 9]), np.array([True, True, False]))
        == expected
    )


@pytest.mark.parametrize(
    ("share", "picture", "expected"), [(0.002, 0, False), (0.01, 0, True), (0.01, 3, False)]
)
def test_many_spikes_on_nothing_are_photons(share, picture, expected):
    spikes = torch.rand(1, 256, 256, generator=torch.Generator().manual_seed(0)) < share
    rest = torch.from_numpy(WHITE + picture * (np.arange(256) > 128))
    assert patches.are_photons(rest, torch.ones_like(spikes), spikes) is expected


@pytest.mark.parametrize(
    ("share", "high", "expected"), [(0.01, 1, True), (0.1, 1, False), (0.1, 255, True)]
)
def test_two_values_are_a_mask_unless_they_are_dense_single_counts(share, high, expected):
    assert (
        drawings.is_a_mask(high * 1.0 * (np.random.default_rng(0).random((1, 99, 99)) < share))
        is expected
    )


@pytest.mark.parametrize(("side", "expected"), [(1, False), (2, False), (9, True)])
def test_areas_of_one_value_are_labels(side, expected):
    values = np.random.default_rng(0).integers(0, 200, (1, 30, 30)).astype(float)
    assert drawings.are_labels(values.repeat(side, 1).repeat(side, 2)) is expected


@pytest.mark.parametrize(
    ("along_y", "along_x", "expected"), [(0, 0, False), (0, 0.6, False), (0.5, 0.5, True)]
)
def test_a_photon_is_one_pixel_wide_along_some_axis(along_y, along_x, expected):
    events = 1000.0 * (np.random.default_rng(0).random(WHITE.shape) < 0.02)
    found = blocks_of(WHITE + ndimage.gaussian_filter(events, (0, along_y, along_x)))
    assert (np.mean(detail.show_specimen(found, is_patterned=False)) > 0.4) == expected
    assert not any(detail.show_specimen(blocks_of(WHITE), is_patterned=True))


@pytest.mark.parametrize(("along_y", "expected"), [(0, False), (0.5, True)])
def test_offset_lines_tear_a_spot_but_not_a_smeared_photon(along_y, expected):
    events = 1000.0 * (np.random.default_rng(0).random(WHITE.shape) < 0.02)
    image = ndimage.gaussian_filter(events, (0, along_y, 0.5))
    image[:, ::2] = np.roll(image[:, ::2], 1, 2)
    assert detail.are_torn_between_lines(blocks_of(WHITE + image).energy) is expected


@pytest.mark.parametrize(("kurtosis", "expected"), [(4.4, False), (4.6, True)])
def test_detail_in_a_few_pixels_is_concentrated_whatever_the_quiet_blocks_hold(kurtosis, expected):
    assert detail.is_concentrated(np.array([1, 1, 100]), np.array([3, 3, kurtosis])) is expected


@pytest.mark.parametrize(
    ("beside", "count", "expected"), [(1.2, 100, True), (1.3, 100, False), (1.3, 9, True)]
)
def test_a_spectrum_that_still_falls_has_not_reached_the_noise(beside, count, expected):
    assert detail.is_level(np.ones(count), np.full(count, beside)) is expected


@pytest.mark.parametrize(("spread", "expected"), [(0.5, True), (0.6, False)])
def test_noise_is_as_strong_in_one_block_as_in_the_next(spread, expected):
    assert detail.is_even(np.exp([-spread, spread])) is expected


@pytest.mark.parametrize(("contrast", "expected"), [(3, False), (100, True)])
def test_a_bright_texture_hides_white_noise_and_its_quietest_group_stays(contrast, expected):
    texture = ndimage.gaussian_filter(
        np.random.default_rng(1).normal(size=WHITE.shape), (0, 0.7, 0.7)
    )
    found = blocks_of(WHITE + contrast * texture)
    hidden = detail.hide_white_noise(found)
    assert bool(np.mean(hidden) > 0.5) is expected
    assert len(detail.without(found, [True] * len(hidden)).groups) == 1


@pytest.mark.parametrize(("darkest", "expected"), [(3, True), (4, False)])
def test_correlation_that_spares_the_background_is_texture(darkest, expected):
    assert estimate.is_white_in_the_dark(np.where(FREQUENCY < 0.6, 20.0, 1), darkest) is expected


def test_the_fine_energy_of_texture_scatters_more_than_that_of_smoothed_noise():
    smoothed = ndimage.gaussian_filter(WHITE, (0, 0.7, 0.7))
    uneven = np.exp(4 * ndimage.gaussian_filter(WHITE[:, ::-1], (0, 4, 4)))
    assert (
        scatter(blocks_of(smoothed))
        < estimate._MOST_SCATTER
        < scatter(blocks_of(smoothed * uneven))
    )


@pytest.mark.parametrize(("below", "slope"), [(0, 9), (0.5, 2)])
def test_the_line_stays_above_zero_where_the_image_has_pixels(below, slope):
    above = np.linspace(0, 0.1, 10)
    found = curve.best_line(above, np.log(1e-6 * (1 + 9 * above)), np.full(10, 10.0), below)
    assert found[2] == pytest.approx(slope, rel=0.12)


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        ([[0.06, 0], [0, -0.06]], False),
        ([[0.3, 0], [0, -0.3]], True),
        ([[0, 0.3], [0.3, 0]], True),
        ([[5, 5], [0, 0]], False),
    ],
)
def test_a_mosaic_alternates_along_both_axes(sites, expected):
    assert mosaics.is_a_mosaic(WHITE + np.tile(sites, (128, 128))) is expected


@pytest.mark.parametrize(("deviation", "expected"), [(0.24, True), (0.26, False)])
def test_a_bend_shows_only_across_several_deviations(deviation, expected):
    flat = curve.VarianceCurve(0, 0, deviation**2, np.linspace(0, 1, 5), np.zeros(5), 0)
    assert can_show_a_bend(flat) is expected
