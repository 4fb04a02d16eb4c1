import numpy as np
import pytest
from scipy import ndimage

import napari_noise2vst as n2v
from scenes import gain_db, light, noisy_cells, rms


def field(width, seed=1):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(256, 256)), width)
    return smooth / smooth.std()


def lags(vst):
    found = vst.transforms[0].correlation
    return found.y[0], found.x[0]


def best_blur(noisy, truth):
    blurs = (
        ndimage.gaussian_filter(noisy.astype(float), width) for width in (0.6, 0.8, 1, 1.3, 1.6, 2)
    )
    return max(gain_db(blurred, noisy, truth) for blurred in blurs)


@pytest.mark.parametrize(
    ("mix", "expected"),
    [
        (lambda image: 0.79 * image + 0.21 * np.roll(image, 1, 1), (0, 0.25)),
        (lambda image: 0.79 * image + 0.21 * np.roll(image, 1, 0), (0.25, 0)),
        (lambda image: ndimage.gaussian_filter(image, 0.7), (0.59, 0.59)),
        (lambda image: ndimage.shift(image, (0.5, 0.3), order=1, mode="reflect"), (0.5, 0.36)),
        (
            lambda image: ndimage.rotate(image, 7, order=1, reshape=False, mode="reflect"),
            (0.25, 0.25),
        ),
        (lambda image: ndimage.zoom(image[:160, :160], 2, order=1), (0.72, 0.72)),
    ],
    ids=["scan lines", "scan columns", "camera", "registered", "rotated", "enlarged"],
)
def test_correlated_noise_is_measured_and_removed(mix, expected):
    noisy, truth = (mix(image.astype(float)) for image in noisy_cells(photons=10))
    vst = n2v.fit(noisy)
    assert lags(vst) == pytest.approx(expected, abs=0.08)
    assert gain_db(n2v.denoise(noisy, vst), noisy, truth) > best_blur(noisy, truth) + 0.5


def test_a_colour_cameras_hump_of_noise_is_measured_and_removed():
    truth = 30 + 60 * light()
    noisy = truth + 12 * field(0.62) + 4 * field(0, seed=2)
    vst = n2v.fit(noisy)
    assert lags(vst) == pytest.approx((0.45, 0.45), abs=0.08)
    assert gain_db(n2v.denoise(noisy, vst), noisy, truth) > best_blur(noisy, truth)


@pytest.mark.parametrize(
    "texture",
    [
        field(0.8),
        3 * field(1),
        10 * field(1),
        3 * np.sin(np.arange(256) * 2 * np.pi / 3.3) * np.ones((256, 1)),
    ],
    ids=["faint grain", "grain", "strong grain", "stripes"],
)
def test_fine_texture_is_not_taken_for_correlation(texture):
    truth = (400 + 20 * texture).clip(0)
    noisy = np.random.default_rng(0).poisson(truth)
    vst = n2v.fit(noisy)
    assert lags(vst) == pytest.approx((0, 0), abs=0.06)
    assert rms(n2v.denoise(noisy, vst) - truth) < 1.03 * rms(noisy - truth)


def test_the_published_network_beats_a_blur(published_ffdnet):
    truth = 30 + 60 * light()
    noisy = truth + 12 * field(0.7)
    assert gain_db(n2v.denoise(noisy, denoiser="ffdnet"), noisy, truth) > best_blur(noisy, truth)


def test_the_published_network_is_told_of_the_correlation(published_ffdnet):
    truth = 30 + 60 * light()
    noisy = truth + 12 * field(0.7)
    assert gain_db(n2v.denoise(noisy, denoiser="ffdnet"), noisy, truth) > 4.5
