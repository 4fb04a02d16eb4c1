"""The quick forms of small operations give what their plain forms give."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from napari_noise2vst.networks import filters, layers
from napari_noise2vst.steps import plain
from napari_noise2vst.steps.neighbours import Helping, Neighbour, series_of
from napari_noise2vst.survey.registration import Registration

sides, seeds = st.integers(1, 30), st.integers(0, 99)


def noise(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@settings(max_examples=20)
@given(seeds, sides, sides, st.sampled_from([2, 4, 8]))
def test_enlarging_widening_and_shuffling(seed, height, width, factor):
    images = noise(seed, 2, 4, height, width)
    enlarged = F.interpolate(images, scale_factor=factor, mode="bilinear")
    torch.testing.assert_close(filters.enlarged(images, factor), enlarged)
    assert filters.widened(images).equal(F.max_pool2d(images, 3, 1, 1))
    assert filters.from_blocks(images, 2).equal(F.pixel_shuffle(images, 2))
    assert filters.repeated(images, factor).equal(F.interpolate(images, scale_factor=factor))
    means = F.avg_pool2d(filters.enlarged(images[0], filters.CELL), filters.CELL)
    torch.testing.assert_close(filters.as_enlarged(images[0]), means)


@settings(max_examples=20)
@given(seeds, sides, sides, st.integers(-9, 9), st.integers(-9, 9), st.sampled_from([0.5, 1, 2]))
def test_a_neighbour_that_matches_differs_by_nothing(seed, height, width, down, right, factor):
    image, whole = noise(seed, height, width), (slice(0, height), slice(0, width))
    other = Helping((image.roll((down, right), (0, 1)) - 3) / factor, None)
    neighbour = Neighbour(1, Registration(down, right, factor, 3), other)
    own, its = series_of(image + 1, image, [neighbour], whole).quarters
    assert its.abs().max() < 1e-5
    assert own.sum().round() == (height // 2) * (width // 2)


@pytest.mark.parametrize("photons", [0.05, 1, 100])
def test_noise_alone_gives_hardly_a_discovery(photons):
    counts = np.random.default_rng(0).poisson(4 * photons, (120, 64, 64))
    binned = torch.from_numpy((counts - 4 * photons) / (4 * photons) ** 0.5).float()
    skew = torch.full((16, 16), photons**-0.5)

    def kinds_with_one():
        kinds = (one for width in plain.WIDTHS for one in plain.scores(binned, width))
        return sum(
            bool(plain.are_discoveries(one.highest(skew)[1], one.tests).any()) for one in kinds
        )

    assert kinds_with_one() <= 1
    binned[50:60, 30:35, 30:35] += 0.8
    assert kinds_with_one() >= 2


def test_blocks_do_without_torchs_private_calls(monkeypatch):
    block, features = layers.Block(16), layers.channels_last(noise(0, 1, 16, 8, 8))
    code = noise(1, 1, layers.CODE_SIZE)
    with torch.no_grad():
        fused = block(features.clone(), code)
        monkeypatch.setattr(torch.ops, "mkldnn", object())
        layers._can_fuse.cache_clear()
        try:
            torch.testing.assert_close(block(features.clone(), code), fused)
        finally:
            layers._can_fuse.cache_clear()
