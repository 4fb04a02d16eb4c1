import subprocess
import sys

import numpy as np
import pytest
import torch
import xarray

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.image.axes import guess_axes
from napari_noise2vst.image.repeats import with_time_recognised
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.specimen import expose
from scenes import Counting, gain_db, light, noisy_cells, noisy_stack, rms


def test_the_result_is_float32_in_the_inputs_units_and_the_input_is_untouched():
    noisy, truth = noisy_cells()
    noisy.flags.writeable = False
    result = n2v.denoise(noisy)
    assert (result.dtype, result.shape) == (np.float32, noisy.shape)
    assert gain_db(result, noisy, truth) > 8
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.001)


def test_the_seed_decides_the_fit_and_torchs_own_state_is_left_alone(vst):
    noisy, state = noisy_cells()[0], torch.get_rng_state()
    with torch.no_grad():
        assert n2v.fit(noisy, device="cpu").to_dict() == vst.to_dict()
    assert n2v.fit(noisy, seed=1).to_dict()["transforms"] != vst.to_dict()["transforms"]
    assert torch.is_grad_enabled()
    assert (torch.get_rng_state() == state).all()


def test_each_channel_has_its_own_transform():
    (dim, dim_truth), (bright, bright_truth) = noisy_cells(gain=2), noisy_cells(gain=60)
    result = n2v.denoise(np.stack([dim, bright], -1), axes="yxc")
    assert gain_db(result[..., 0], dim, dim_truth) > 8
    assert gain_db(result[..., 1], bright, bright_truth) > 8


def test_an_xarrays_dims_name_its_axes():
    image = np.moveaxis(noisy_stack(10, size=24), 0, -1)
    named = xarray.DataArray(image, dims=("y", "x", "channel"))
    assert len(n2v.fit(named, channels=[0]).transforms) == 10
    lazy = n2v.denoise(named.chunk(), channels=[3])
    np.testing.assert_allclose(lazy.compute(), n2v.denoise(image, axes="YXC", channels=[3]))


def test_channels_that_are_not_chosen_are_copied():
    stack = noisy_stack(3)
    result = n2v.denoise(stack, channels=[1])
    assert [(after == before).all() for after, before in zip(result, stack, strict=True)] == [
        True,
        False,
        True,
    ]


def test_alpha_is_untouched_and_grey_stays_grey():
    grey, alpha = noisy_stack(2)
    result = n2v.denoise(np.stack([grey, grey, grey, alpha], -1), axes="YXS")
    assert (result[..., 3] == alpha).all()
    assert (result[..., :3] == result[..., :1]).all()
    assert (result[..., 0] != grey).any()


@pytest.mark.parametrize("shape", [(17, 23), (45, 131), (3, 250), (250, 2)])
def test_small_and_odd_planes_are_denoised(shape):
    noisy, truth = expose(np.full(shape, 0.5))
    assert gain_db(n2v.denoise(noisy), noisy, truth) > 3


def test_the_fit_reads_no_more_of_a_long_stack_than_of_a_short_one():
    short, long = (
        Counting(np.broadcast_to(noisy_cells()[0], (count, 256, 256))) for count in (20, 5000)
    )
    n2v.fit(short), n2v.fit(long)
    assert sum(long.reads) == sum(short.reads) <= 20 * 256 * 256  # With 4 next frames.


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((512, 512), "YX"),
        ((3, 512, 512), "CYX"),
        ((512, 512, 3), "YXC"),
        ((400, 512, 512), "ZYX"),
        ((3, 50, 512, 512), "CZYX"),
        ((20, 5, 2, 64, 64), "TZCYX"),
        ((1, 512, 512, 1), "TYXZ"),
        ((3, 500), "YX"),
        ((128, 128, 10), "YXC"),
        ((500, 64, 32), "ZYX"),
    ],
)
def test_axes_are_guessed_with_a_short_one_as_channels(shape, axes):
    assert guess_axes(shape) == axes


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((0, 9)), {}, r"empty.*\(0, 9\).*Choose"),
        (np.zeros(999), {}, r"\(999,\).*reshape"),
        (np.zeros((64, 64), bool), {}, "bool.*denoise the image"),
        (np.zeros((64, 64), complex), {}, "complex128.*magnitude"),
        (np.zeros((64, 64)), {"axes": "CYX"}, r"'CYX' names 3.*\(64, 64\).*axes='YX'"),
        (np.zeros((2, 64, 64)), {"axes": "YYX"}, "Y twice"),
        (np.zeros((64, 64)), {"axes": "TX"}, "lacks Y or X"),
        (np.arange(36).reshape(6, 6), {}, "Too few pixels.*6 x 6.*larger image"),
        (np.arange(999)[None], {}, "Too few pixels.*1 x 999"),
        (np.zeros((64, 64)), {"denoiser": "bm3d"}, "'bm3d'.*builtin, ffdnet, drunet"),
        (np.zeros((64, 64)), {"recipe": "slow"}, "'slow'.*fast, paper"),
        (np.zeros((64, 64)), {"strength": 1.5}, "1.5.*from 0"),
        (np.zeros((64, 64)), {"device": "tpu"}, "'tpu'.*auto"),
        (np.zeros((2, 64, 64)), {"channels": [2]}, r"\[2\].*\[0, 1\]"),
        (np.zeros((64, 64)), {"vst": "YX"}, "not a fit"),
        (np.broadcast_to(0, (10**7, 10**7)), {}, "10,000,000 pixels a side.*1,000,000"),
    ],
)
def test_bad_input_is_named_with_the_remedy(image, options, message):
    with pytest.raises(n2v.InputError, match=message):
        n2v.denoise(image, **options)


def test_the_report_gives_the_true_figures():
    noisy = expose(light())[0].clip(0, 400)
    vst = n2v.fit(noisy)
    result = n2v.denoise(noisy, vst)
    (report,) = n2v.report(noisy, result, vst)
    assert report.noise_removed == pytest.approx(rms(noisy - result))
    assert report.saturated == pytest.approx(np.mean(noisy == 400))
    assert report.mean_change == pytest.approx(
        result.mean(dtype=float) / noisy.mean() - 1, abs=1e-9
    )
    assert report.unevenness_before > 2 > 1.4 > report.unevenness_after
    assert report.concerns == () and str(report).splitlines()[1].startswith("  No concerns")


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import napari_noise2vst", "torch napari qtpy"),
        ("from napari_noise2vst import denoise, cli", "napari qtpy"),
        ("import napari_noise2vst.gui.dock", "torch"),
    ],
)
def test_imports_load_no_more_than_they_need(statement, unwanted):
    if "gui" in statement:
        pytest.importorskip("napari")
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not set(unwanted.split()) & set(loaded.stdout.split())


def test_real_images_score_near_the_better_reference_and_raise_no_concern(data):
    for name, row in scoring.reference(data).items():
        pair = scoring.load(data, name)
        result = n2v.denoise(pair.noisy, vst := n2v.fit(pair.noisy))
        # Keeping the light costs most on the noisiest images, which are not FMD's.
        allowed = 0.3 if pair.is_fmd else 0.8
        assert pair.score(result) > max(row["authors_code"], row["best_gaussian"]) - allowed, name
        assert result.mean() == pytest.approx(pair.noisy.mean(), rel=0.005), name
        assert not pair.is_fmd or n2v.report(pair.noisy, result, vst)[0].concerns == (), name


@pytest.mark.parametrize(("frames", "seed"), [(3, 0), (5, 1), (8, 2), (20, 3)])
def test_repeated_captures_are_time_and_channels_and_slices_are_not(frames, seed):
    def axes_of(pixels):
        return with_time_recognised(Stack.of(pixels), "ZC").axes

    scene = np.repeat(light(128)[None], frames, 0)
    assert axes_of(expose(scene, seed=seed)[0]) == "TYX"
    assert axes_of(noisy_stack(frames, seed=seed)) != "TYX"
    assert axes_of(expose(np.full_like(scene, 9), seed=seed)[0]) != "TYX"
    brighter = scene * np.linspace(1, 1.15, frames)[:, None, None]
    assert axes_of(expose(brighter, seed=seed)[0]) == ("TYX" if frames > 8 else "CYX")


def test_captures_share_one_fit_and_a_fit_of_them_as_channels_still_serves():
    captures = expose(np.repeat(light(64)[None], 3, 0))[0]
    np.testing.assert_array_equal(n2v.denoise(captures), n2v.denoise(captures, axes="TYX"))
    as_channels = n2v.fit(captures, axes="CYX")
    expected = n2v.denoise(captures, as_channels, axes="CYX")
    np.testing.assert_array_equal(n2v.denoise(captures, as_channels), expected)
