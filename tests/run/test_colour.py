"""The samples of an RGB image, and the phases of a mosaic, help each other and lend no light."""

import json
from pathlib import Path

import dask.array as da
import numpy as np
import pytest

import colour
import napari_noise2vst as n2v
from napari_noise2vst.networks import table
from napari_noise2vst.noise.mosaics import PHASES
from napari_noise2vst.run import sweep
from napari_noise2vst.specimen import cells, expose
from napari_noise2vst.vst import paper
from scenes import gain_db, light, rms
from verdicts import Verdicts

STAINED = np.exp(-light()[:192, :192, None] * [1.2, 2, 0.8])  # A section, in transmitted light.
MERGED = np.moveaxis(cells(192)[0], 0, -1)


def together_and_apart(noisy):
    return (n2v.denoise(noisy, axes=axes) for axes in ("YXS", "YXC"))


def test_samples_help_each_other_and_channels_never_do():
    noisy, truth = expose(STAINED)
    together, apart = together_and_apart(noisy)
    assert gain_db(together, noisy, truth) > gain_db(apart, noisy, truth) + 0.8
    np.testing.assert_allclose(apart[..., 1], n2v.denoise(noisy[..., 1]), atol=0.01)


@pytest.mark.parametrize(
    "mixture",
    [
        np.eye(3),
        [[1, 0, 1], [0, 1, 0], [0, 0, 0]],
        [[0, 1, 1], [1, 0, 1], [0, 0, 0]],
        [[1, 0.6, 0], [0, 1, 1], [0, 0, 1]],
    ],
    ids=["red, green, blue", "magenta, green", "cyan, magenta", "orange, cyan, blue"],
)
def test_no_merged_fluorescence_channel_is_worse_than_alone(mixture):
    noisy, truth = (one @ mixture for one in expose(MERGED))
    results = list(together_and_apart(noisy))
    for sample in range(3):
        together, apart = (gain_db(one, noisy, truth, (..., sample)) for one in results)
        assert together > apart - 0.1


def test_fluorescence_saved_as_rgb_is_denoised_as_channels_however_much_they_share():
    noisy = expose(light()[:192, :192, None] ** 2 * [0.7, 1, 0.5] + 0.3 * MERGED)[0]
    np.testing.assert_allclose(*together_and_apart(noisy), atol=0.01)


@pytest.mark.parametrize("height", [3, 10, 100])
def test_a_spot_in_red_leaves_no_trace_in_green(height):
    y, x = np.indices((192, 192)) % 24 - 12
    spots = height * 20**0.5 * np.exp(-(y**2 + x**2) / (2 * 1.3**2))
    noisy = np.random.default_rng(0).poisson(20 + spots[..., None] * [1, 0, 0])
    red, green, _ = np.moveaxis(n2v.denoise(noisy, axes="YXS") - 20, -1, 0)
    centres = (y == 0) & (x == 0)
    assert abs(green[centres].mean()) < 0.06 * 20**0.5
    assert red[np.hypot(y, x) < 6].sum() > 0.85 * spots.sum()


def test_an_empty_sample_stays_empty_alpha_is_copied_and_grey_stays_grey():
    noisy = expose(MERGED)[0]
    rgba = np.dstack([noisy[..., :2], np.zeros((192, 192)), np.full((192, 192), 255)])
    np.testing.assert_array_equal(n2v.denoise(rgba, axes="YXS")[..., 2:], rgba[..., 2:])
    grey = n2v.denoise(noisy[..., [0, 0, 0]], axes="YXS")
    np.testing.assert_array_equal(grey, grey[..., [1, 2, 0]])
    np.testing.assert_allclose(grey[..., 0], n2v.denoise(noisy[..., 0]), atol=0.01)


def test_a_colour_time_lapse_uses_its_neighbours_too():
    noisy, truth = expose(np.broadcast_to(STAINED[:96, :96], (6, 96, 96, 3)))
    both, colours, frames = (
        gain_db(n2v.denoise(noisy, axes=axes, neighbours=used), noisy, truth)
        for axes, used in (("TYXS", True), ("TYXS", False), ("TYXC", True))
    )
    assert both > colours + 1.5 and both > frames


def test_a_mosaics_phases_get_their_own_noise_and_beat_working_apart(tmp_path):
    balance = np.tile([[2, 1], [1, 1.5]], (96, 96))
    noisy, truth = (
        balance * (one - 100.0) for one in expose(colour.as_mosaic(STAINED), photons=60)
    )
    n2v.fit(noisy).save(tmp_path / "fit.json")
    vst = n2v.VST.load(tmp_path / "fit.json")
    (transform,) = vst.transforms
    noise = transform.forward(noisy) - transform.forward(truth)
    levelled = np.array([noise[phase].std() for phase in PHASES]) / transform.noise.bayer
    assert levelled == pytest.approx([levelled.mean()] * 4, rel=0.1)
    assert levelled.mean() == pytest.approx(1, abs=0.25)
    result = n2v.denoise(noisy, vst)
    assert gain_db(result, noisy, truth) > gain_db(colour.phases_apart(noisy), noisy, truth) + 0.5
    assert [result[phase].mean() for phase in PHASES] == pytest.approx(
        [noisy[phase].mean() for phase in PHASES], rel=0.01
    )
    assert n2v.report(noisy, result, vst)[0].concerns == ()


@pytest.mark.parametrize("axes", ["YXS", "YX"])
def test_colour_is_the_same_in_any_tiles_and_chunks(axes, monkeypatch):
    wide = np.tile(STAINED[60:125], (1, 5, 1))[:, :-1]
    noisy, truth = expose(wide if "S" in axes else colour.as_mosaic(wide))
    noisy = noisy.astype(np.float32)
    noisy[20:40, 451:500] = np.nan
    vst = n2v.fit(noisy, axes=axes)
    assert bool(vst.noise[0].bayer) is ("S" not in axes)
    whole, close = n2v.denoise(noisy, vst, axes=axes), 1e-3 * rms(np.nan_to_num(noisy - truth))
    lazy = da.from_array(noisy, (65, 471, 2)[: len(axes)])
    np.testing.assert_allclose(n2v.denoise(lazy, vst, axes=axes).compute(), whole, atol=close)
    monkeypatch.setattr(table, "CPU_TILE", 150)
    monkeypatch.setattr(sweep, "CPU_TILE", 150)
    monkeypatch.setattr(sweep, "_WIDEST_FIELD", 330)
    np.testing.assert_allclose(n2v.denoise(noisy, vst, axes=axes), whole, atol=close)


@pytest.mark.parametrize("name", ["ffdnet", "drunet"])
def test_a_published_denoiser_needs_its_colour_file_and_no_other(
    name, random_weights, tmp_path, monkeypatch
):
    noisy = expose(STAINED[:32, :32])[0]
    monkeypatch.setenv("NOISE2VST_WEIGHTS", str(tmp_path))
    with pytest.raises(n2v.WeightsError, match=f"{name}_color.pth"):
        n2v.denoise(noisy, axes="YXS", denoiser=name)
    (tmp_path / f"{name}_color.pth").hardlink_to(random_weights / f"{name}_color.pth")
    assert np.isfinite(n2v.denoise(noisy, axes="YXS", denoiser=name)).all()


def test_the_papers_recipe_learns_one_spline_for_the_three_samples(monkeypatch):
    monkeypatch.setattr(paper, "STEPS", 10)
    red, green, blue = n2v.fit(expose(STAINED)[0], axes="YXS", recipe="paper").transforms
    assert (red.values == green.values).all() and (red.values == blue.values).all()
    assert (red.values != red.start).any()


def test_a_fit_of_an_rgb_image_in_format_1_still_works():
    stored = json.loads(
        (Path(__file__).parents[1] / "vst" / "format_1.vst.json").read_text("utf-8")
    )
    stored |= {"transforms": stored["transforms"][:1] * 3, "channel_names": []}
    noisy, truth = expose(STAINED)
    assert gain_db(n2v.denoise(noisy, n2v.VST.from_dict(stored), axes="YXS"), noisy, truth) > 9


def test_photographs_reach_their_figures(data, published_ffdnet):
    colour.photographs(data, verdicts := Verdicts())
    colour.published(colour.kodak(data)[:1], "fast", verdicts)
    assert verdicts.missed == []
