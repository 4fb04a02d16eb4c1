import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_noise2vst as n2v
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.vst import paper, start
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


@given(st.integers(0, 2), st.integers(0, 2), st.integers(0, 2), st.integers(0, 2))
def test_the_blind_spot_hides_every_pixel_within_its_radius(radius_y, radius_x, top, left):
    spots = BlindSpots((3 + 3 * radius_y, 3 + 3 * radius_x), (radius_y, radius_x))
    image = torch.rand(1, 30, 30, requires_grad=True)
    spots.hide(image, (top, left)).sum().backward()
    y, x = top + spots.period[0], left + spots.period[1]
    assert not image.grad[0, y - radius_y : y + radius_y + 1, x - radius_x : x + radius_x + 1].any()
    assert image.grad[0, y + radius_y + 1, x] > 0
    assert spots.scored(image, (top, left))[0, 1, 1] == image[0, y, x]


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

    def too_flat(curve):
        knots, values = right(curve)
        return knots, 0.6 * values

    monkeypatch.setattr(start, "stabilising_spline", too_flat)
    (transform,) = n2v.fit(noisy_cells()[0]).transforms
    assert np.ptp(transform.forward(transform.span)) > 1.1 * np.ptp(
        transform.initial(transform.span)
    )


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
