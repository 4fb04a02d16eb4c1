"""What is no measurement, or no plain one: borders, faulty pixels, drawings and mosaics."""

import numpy as np
import pytest

import napari_noise2vst as n2v
from exposures import exposure
from napari_noise2vst.noise.mosaics import is_a_mosaic
from napari_noise2vst.noise.patches import prepare
from scenes import light, noisy_cells

RANDOM = np.random.default_rng(0)
WHITE = RANDOM.normal(size=(1, 256, 256))


@pytest.mark.parametrize(("photons", "padding"), [(20, 0), (1, None), (0.03, None)])
def test_zero_is_a_border_unless_it_is_an_ordinary_count(photons, padding):
    counts = np.random.default_rng(0).poisson(photons * (1 + light()))
    counts[:9] = 0
    assert prepare(counts[None]).masks.padding == padding


def test_hot_pixels_on_a_picture_are_set_aside_and_photons_on_nothing_are_not():
    events = 5000 * (np.random.default_rng(0).random((1, 256, 256)) < 0.01)
    assert (prepare(noisy_cells()[0] + events).present == (events == 0)).float().mean() > 0.999
    assert prepare(WHITE + events).present.all()


@pytest.mark.parametrize(("pattern", "are_faults"), [("none", True), ("stripes", False)])
def test_the_ridges_of_a_pattern_are_not_hot_pixels(pattern, are_faults):
    (transform,) = n2v.fit(exposure("blobs", pattern, "camera", 5000)[0]).transforms
    assert transform.masks.spikes is are_faults


def test_a_detector_that_counts_to_one_is_no_mask():
    assert prepare(1 * (RANDOM.random((1, 99, 99)) < 0.1)) is not None
    assert prepare(255 * (RANDOM.random((1, 99, 99)) < 0.1)) is None


@pytest.mark.parametrize(("side", "are_labels"), [(1, False), (2, False), (9, True)])
def test_areas_of_one_value_are_labels_and_an_enlarged_image_is_not(side, are_labels):
    values = RANDOM.integers(1, 200, (1, 30, 30))
    assert (prepare(values.repeat(side, 1).repeat(side, 2)) is None) is are_labels


@pytest.mark.parametrize(
    ("phases", "expected"),
    [([[0, 0], [0, 0]], False), ([[1, 0], [0, -1]], True), ([[5, 5], [0, 0]], False)],
    ids=["grey", "mosaic", "two amplifiers"],
)
def test_a_mosaic_alternates_along_both_axes(phases, expected):
    assert is_a_mosaic(WHITE + np.tile(phases, (128, 128))) is expected
