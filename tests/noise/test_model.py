"""The noise model against the truth."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import napari_noise2vst as n2v
import noise_model
import scoring
from napari_noise2vst.noise.estimate import estimate_noise
from napari_noise2vst.specimen import expose
from scenes import gain_db, light, noisy_cells, noisy_stack


@settings(max_examples=12)
@given(st.floats(0, 3), st.floats(-0.3, 1.3), st.floats(0, 2), st.integers(0, 2**31))
def test_the_variance_and_the_gain_of_any_camera(log_photons, log_gain, read, seed):
    photons, gain = 10**log_photons * (0.1 + light(384)), 10**log_gain
    random = np.random.default_rng(seed)
    noisy = gain * (random.poisson(photons) + random.normal(0, read, photons.shape)) + 100
    model, levels = estimate_noise(noisy[None]).model, np.percentile(photons, [20, 50, 90])
    true = gain**2 * (levels + read**2)
    assert model.variance(100 + gain * levels) == pytest.approx(true, rel=0.15)
    if np.ptp(levels) > read**2:
        assert model.gain == pytest.approx(gain, rel=0.12)
    assert model.correlation.extent == (0, 0)
    assert not (model.varies_across_field or model.is_doubtful)


@pytest.mark.parametrize("seed", range(3))
def test_the_variance_holds_down_to_a_twentieth_of_a_photon(seed):
    counts = np.random.default_rng(seed).poisson(0.2 * light(384))
    (model,) = n2v.fit(counts).noise
    assert model.variance([0.05, 0.2]) == pytest.approx([0.05, 0.2], rel=0.15)
    assert model.gain == pytest.approx(1, rel=0.1)


def test_noise_that_ignores_the_brightness_has_no_gain():
    (model,) = n2v.fit(50 * light() + np.random.default_rng(0).normal(0, 4, (256, 256))).noise
    assert model.gain is None and model.photons(20) is None
    assert model.variance([0, 20, 50]) == pytest.approx([16] * 3, rel=0.1)


def test_the_gain_allows_for_light_that_neighbouring_pixels_share():
    (model,) = n2v.fit(ndimage.uniform_filter1d(noisy_cells(384)[0].astype(float), 2)).noise
    assert model.correlation.x[0] == pytest.approx(0.5, abs=0.06)
    assert model.gain == pytest.approx(8, rel=0.15)


def test_there_is_a_model_for_each_fitted_channel_under_either_recipe(monkeypatch):
    monkeypatch.setattr("napari_noise2vst.vst.paper.STEPS", 5)
    image = noisy_stack(2, size=128)
    fast, paper = (n2v.fit(image, channels=[1], recipe=name).noise for name in ("fast", "paper"))
    assert fast[0] is None and paper[0] is None
    assert fast[1].variance(200) == paper[1].variance(200) == pytest.approx(825, rel=0.12)
    assert n2v.fit(np.zeros((32, 32))).noise[0].variance([0, 5]).tolist() == [0, 0]


@pytest.mark.parametrize(
    "shape", [(1, 2, 2000), (1, 1500, 5), (40, 9, 10), (1, 17, 230), (2, 12, 12)]
)
def test_planes_narrower_than_a_block_are_measured(shape):
    (model,) = n2v.fit(np.random.default_rng(0).normal(100, 5, shape), axes="PYX").noise
    assert model.variance(100) == pytest.approx(25, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_the_next_frame_tells_still_grain_from_noise_even_on_a_shaking_stage(seed):
    random = np.random.default_rng(seed)
    grain = 800 + 100 * random.normal(size=(140, 140))
    truth = np.stack([grain[y : y + 128, x : x + 128] for y, x in random.integers(0, 5, (6, 2))])
    (model,) = n2v.fit(random.poisson(truth), axes="TYX").noise
    assert model.variance(800) == pytest.approx(800, rel=0.25)


@pytest.mark.xfail(strict=True, reason="in one frame, white grain and white noise are the same")
def test_white_grain_in_one_frame():
    random = np.random.default_rng(0)
    (model,) = n2v.fit(random.poisson(800 + 100 * random.normal(size=(128, 128)))).noise
    assert model.variance(800) < 1600


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", noise_model.UNEVEN)
def test_noise_that_differs_across_the_field_is_followed(kind, seed):
    assert noise_model.behind_knowing_the_field(kind, seed) < 1


@pytest.mark.parametrize("scene", noise_model.GENERATED)
def test_the_result_is_as_good_as_with_the_true_noise(scene):
    assert max(noise_model.behind_the_true_noise(*noise_model.GENERATED[scene], range(2))) < 0.5


def test_real_photon_counts_have_a_gain_of_one(data):
    (model,) = n2v.fit(tifffile.imread(data / "series" / "counts_t.tif"), axes="TYX").noise
    assert model.gain == pytest.approx(1, abs=0.07)


def test_the_pulses_of_a_real_photomultiplier_are_found_in_every_crop(data):
    image, clean = (
        scoring.read_png(data / "pairs" / f"mitochondria_confocal_{kind}.png")
        for kind in ("noisy", "gt")
    )
    noise = image - np.polyval(np.polyfit(clean.ravel(), image.ravel(), 1), clean)
    noise /= np.sqrt(ndimage.uniform_filter(noise**2, 24) + 0.05 * noise.var())
    for y, x in np.ndindex(3, 3):
        at = np.s_[256 * y : 256 * y + 512, 256 * x : 256 * x + 512]
        true = np.mean(noise[at] * np.roll(noise[at], 1, 1)) / np.mean(noise[at] ** 2)
        assert estimate_noise(image[at][None]).model.correlation.x[0] == pytest.approx(
            true, abs=0.08
        )


def test_frames_at_another_gain_do_not_spoil_the_model_of_the_rest():
    parts = [
        expose(light()[None, :128, :128], gain=g, seed=n) for n, g in enumerate([8] * 5 + [40] * 3)
    ]
    noisy, truth = map(np.concatenate, zip(*parts, strict=True))
    vst = n2v.fit(noisy, axes="TYX")
    assert vst.noise[0].gain == pytest.approx(8, rel=0.1)
    assert min(map(gain_db, n2v.denoise(noisy, vst, axes="TYX"), noisy, truth)) > 8


@pytest.mark.parametrize("seed", range(3))
def test_one_small_spot_on_zeros_is_enough(seed):
    random = np.random.default_rng(seed)
    truth = 15 * np.exp(
        -np.sum((np.indices((300, 300)).T - random.uniform(40, 260, 2)) ** 2, 2) / 40
    )
    counts = random.poisson(truth)
    assert gain_db(n2v.denoise(counts), counts, truth) > 6
