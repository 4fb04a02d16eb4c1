"""Planes help each other where they agree, and never make each other worse."""

import numpy as np
import pytest
from scipy import ndimage

import changes
import napari_noise2vst as n2v
import series as benchmark
from napari_noise2vst.specimen import cells, expose
from scenes import gain_db, light

SIDE, FRAMES = 96, 10
FIELD = light()[30:, 30:]
STILL = np.broadcast_to(FIELD[:SIDE, :SIDE], (FRAMES, SIDE, SIDE))
Y, X = np.indices((SIDE, SIDE))
TIME = np.arange(FRAMES)[:, None, None]


def camera(scenes, **options):
    noisy, truth = expose(np.asarray(scenes), **({"photons": 12} | options))
    return noisy.astype(np.float32), truth


def moved(places):
    return camera(
        [ndimage.shift(FIELD, -at, order=1)[:SIDE, :SIDE] for at in np.array(places, float)]
    )


def disc(y, x, radius=9):
    return 1 / (1 + np.exp(np.hypot(Y - y, X - x) - radius))


def blinking():
    molecules = np.random.default_rng(1).random(STILL.shape) < 0.002
    return camera(0.2 + ndimage.gaussian_filter(25.0 * molecules, (0, 1.2, 1.2)))


def mixed_in_time(mix):
    return tuple(mix(part) for part in camera(STILL * (1 + 0.02 * TIME)))


def with_fixed_pattern():
    noisy, truth = camera(STILL)
    return noisy + np.random.default_rng(1).normal(0, 10, (SIDE, SIDE)), truth


def spoiled(value):
    noisy, truth = camera(STILL)
    for image in (noisy, truth):
        image[4], image[6, 30:50] = value, value
    return noisy, truth


def gain_changed():
    parts = camera(STILL[:6]), camera(STILL[6:], gain=40, seed=1)
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


CASES = {
    "still": (lambda: camera(STILL), 2.5),
    "drift": (lambda: moved(np.outer(np.arange(FRAMES), [1.3, 0.7])), 1.5),
    "jitter": (lambda: moved(np.random.default_rng(1).integers(0, 13, (FRAMES, 2))), 1.5),
    "crawling": (
        lambda: camera(0.3 * STILL + disc(20 + 4 * TIME, 30) + disc(70, 80 - 3 * TIME)),
        0,
    ),
    "dividing": (
        lambda: camera(
            0.1 + disc(48, 48 - 3 * (TIME - 4).clip(0)) + disc(48, 48 + 3 * (TIME - 4).clip(0))
        ),
        0,
    ),
    "flash": (lambda: camera(STILL + (TIME == 5) * disc(40, 40)), 2),
    "blinking": (blinking, -0.1),
    "flicker": (
        lambda: camera(STILL * np.random.default_rng(1).uniform(0.7, 1.3, (FRAMES, 1, 1))),
        2,
    ),
    "coarse steps": (
        lambda: camera(
            [ndimage.gaussian_filter(FIELD[n * 9 :, :SIDE][:SIDE], n % 3) for n in range(FRAMES)]
        ),
        -0.1,
    ),
    "unrelated": (lambda: camera([cells(SIDE, seed=n)[0].sum(0) for n in range(FRAMES)]), -0.1),
    "channels": (
        lambda: camera(
            np.tensordot(np.random.default_rng(1).random((FRAMES, 3)) ** 3, cells(SIDE)[0], 1)
        ),
        -0.1,
    ),
    "repeated": (lambda: mixed_in_time(lambda frames: frames[[0, 0, 0, 1, 1, 2, 2, 2, 2, 3]]), 0),
    "all the same frame": (lambda: mixed_in_time(lambda frames: frames[[0] * FRAMES]), -0.1),
    "running mean": (
        lambda: mixed_in_time(lambda frames: ndimage.uniform_filter1d(frames, 3, 0, mode="wrap")),
        0,
    ),
    "interpolated": (
        lambda: mixed_in_time(lambda frames: ndimage.zoom(frames[:4], (2.5, 1, 1), order=1)),
        0.5,
    ),
    "fixed pattern": (with_fixed_pattern, 0),
    "blank": (lambda: spoiled(0), 2),
    "NaN": (lambda: spoiled(np.nan), 2),
    "saturated": (lambda: spoiled(4095), 1),
    "two planes": (lambda: camera(STILL[:2]), 0.7),
    "gain changed": (gain_changed, 1.5),
}


IN_DOUBT = pytest.mark.xfail(strict=True, reason="shared noise is like still grain, and is left")


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[IN_DOUBT] * (name == "interpolated")) for name in CASES]
)
def test_neighbours_gain_what_they_should_and_cost_no_plane_much(case):
    make, least = CASES[case]
    noisy, truth = make()
    helped, alone = (n2v.denoise(noisy, axes="TYX", neighbours=used) for used in (True, False))
    where = np.isfinite(noisy) & (noisy != truth)
    assert gain_db(helped, alone, truth, where) > least
    each = [
        gain_db(*planes)
        for planes in zip(helped, alone, truth, where, strict=True)
        if planes[3].any()
    ]
    assert min(each) > -1.5
    np.testing.assert_array_equal(helped[~np.isfinite(noisy)], noisy[~np.isfinite(noisy)])


def test_a_spot_in_one_frame_stays_in_that_frame():
    kept, beside = benchmark.one_frame_spots()
    assert kept > 85 and beside < 8


def test_time_and_depth_both_help_and_no_other_axis_does():
    noisy, truth = camera(np.broadcast_to(STILL[0, :64, :64], (4, 4, 64, 64)))
    vst = n2v.fit(noisy, axes="TZYX")
    results = {
        axes: n2v.denoise(noisy, vst, axes=axes) for axes in ("TZYX", "TPYX", "PZYX", "APYX")
    }
    both, time, depth, neither = (gain_db(result, noisy, truth) for result in results.values())
    assert both - 0.5 > max(time, depth) and min(time, depth) > neither + 1
    np.testing.assert_allclose(results["APYX"][1, 2], n2v.denoise(noisy[1, 2], vst), atol=0.2)
    np.testing.assert_allclose(
        n2v.denoise(noisy, vst, axes="TZYX", neighbours=False), results["APYX"], atol=0.2
    )
    np.testing.assert_allclose(
        n2v.denoise(noisy[0], axes="CYX")[1], n2v.denoise(noisy[0, 1]), atol=0.2
    )


def test_the_published_network_stays_plane_by_plane(published_ffdnet):
    noisy, _ = camera(STILL[:3])
    results = [
        n2v.denoise(noisy, axes="TYX", denoiser="ffdnet", neighbours=used) for used in (True, False)
    ]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("kind", "memory"), [("position", 0), ("height", 0), ("position", 3)])
def test_motion_and_flicker_that_the_raw_frames_show_are_kept(kind, memory, seed):
    share, error = changes.kept(kind, 3, memory, seed=seed)
    assert share > 85 and error < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_a_dim_frame_among_bright_ones_gets_no_texture_from_its_noise(seed):
    scene = np.tile(np.linspace(0, 8, 128), (9, 128, 1))
    scene[4] /= 2
    result = n2v.denoise(np.random.default_rng(seed).poisson(20 + scene), axes="TYX")
    assert np.diff(result[4], axis=0).std() < 0.012 * 20**0.5
