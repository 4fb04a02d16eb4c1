import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_noise2vst as n2v
import responses
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.support.progress import finish
from napari_noise2vst.vst import fast, paper, start
from napari_noise2vst.vst.blindspot import BlindSpots
from napari_noise2vst.vst.spline import from_rises, interpolate
from scenes import gain_db, noisy_cells


@given(st.integers(0, 2**31))
def test_any_parameters_give_an_increasing_invertible_spline(seed):
    random = torch.Generator().manual_seed(seed)
    knots = torch.linspace(0, 1, 128).double()
    values = from_rises(torch.tensor(-3.0), torch.randn(127, generator=random).double())
    points = torch.rand(200, generator=random).double().unique() * 3 - 1
    stabilised = interpolate(points, knots, values)
    assert (stabilised.diff() > 0).all()
    assert torch.allclose(interpolate(stabilised, values, knots), points)
    assert torch.allclose(interpolate(knots, knots, values), values)


@given(st.integers(3, 4), st.integers(0, 2), st.integers(0, 2))
def test_the_blind_spot_hides_every_scored_pixel_and_no_other(period, top, left):
    spots, image = BlindSpots((period, period)), torch.rand(1, 30, 30, requires_grad=True)
    spots.hide(image, (top, left)).sum().backward()
    assert not spots.scored(image.grad, (top, left)).any()
    assert (image.grad == 0).sum() == spots.scored(image, (top, left)).numel()


def test_a_single_hidden_pixel_is_the_mean_of_its_four_neighbours():
    image = torch.rand(1, 8, 8)
    expected = (image[0, 0, 2] + image[0, 2, 2] + image[0, 1, 1] + image[0, 1, 3]) / 4
    assert BlindSpots((4, 4)).hide(image, (1, 2))[0, 1, 2] == pytest.approx(expected)


def test_the_fast_fit_finds_the_cameras_noise(vst):
    (transform,) = vst.transforms
    levels = np.array([130.0, 200, 300])
    slopes = transform.forward(levels + 0.5) - transform.forward(levels - 0.5)
    assert len(transform.knots) == 128
    assert 1 / slopes == pytest.approx(np.sqrt(8 * (levels - 100) + 25), rel=0.15)
    assert transform.correlation == Correlation()


def test_the_blind_spot_steps_mend_a_wrong_start(monkeypatch):
    right = start.stabilising_spline

    def too_flat(estimate):
        knots, values = right(estimate)
        return knots, 0.6 * values

    monkeypatch.setattr(start, "stabilising_spline", too_flat)
    steps = list(
        fast.fit_fast(noisy_cells(512)[0][None], finish(load_denoiser("builtin", "cpu")), 0)
    )
    transform, losses = steps[-1].transform, steps[-1].losses
    levels = np.array([110, 350])
    assert np.ptp(transform.forward(levels)) / np.ptp(transform.initial(levels)) == pytest.approx(
        1 / 0.6, rel=0.12
    )
    assert len(losses) > 3 and sorted(losses, reverse=True) == list(losses)


def test_learning_stops_at_once_where_the_start_is_right():
    *_, last = fast.fit_fast(noisy_cells()[0][None], finish(load_denoiser("builtin", "cpu")), 0)
    assert len(last.losses) == 2
    np.testing.assert_allclose(last.transform.values, last.transform.start, atol=1e-6)


@pytest.mark.parametrize("response", responses.RESPONSES)
def test_a_bent_response_is_learned(response):
    assert responses.shortfall(response, size=384) < 0.2


def test_the_paper_recipe_has_its_130_parameters_and_learns(monkeypatch):
    assert sum(weight.numel() for weight in paper._Model().parameters()) == 130
    monkeypatch.setattr(paper, "STEPS", 240)
    noisy, truth = noisy_cells()
    fitted = n2v.fit(noisy, recipe="paper")
    (transform,) = fitted.transforms
    assert transform.knots == pytest.approx(np.linspace(noisy.min(), noisy.max(), 128))
    assert np.diff(transform.start, 2) == pytest.approx(0, abs=1e-9)
    affine = np.polyval(np.polyfit(transform.values, transform.bias, 1), transform.values)
    assert transform.bias == pytest.approx(affine, abs=1e-3)
    assert gain_db(n2v.denoise(noisy, fitted), noisy, truth) > 7
