import json
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import napari_noise2vst as n2v
from napari_noise2vst.specimen import expose
from scenes import gain_db, light, noisy_cells, noisy_stack


def test_a_saved_fit_is_small_and_gives_the_same_pixels(vst, tmp_path):
    path, image = tmp_path / "µ 细胞.vst.json", noisy_cells(seed=5)[0]
    vst.save(path)
    assert path.stat().st_size < 20_000
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())  # As Notepad saves it.
    assert (n2v.denoise(image, n2v.VST.load(path)) == n2v.denoise(image, vst)).all()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_file_of_any_format_opens_whole(version):
    path = Path(__file__).with_name(f"format_{version}.vst.json")
    loaded, stored = n2v.VST.load(path), json.loads(path.read_bytes())
    now = n2v.VST.from_dict(loaded.to_dict()).to_dict()
    for before, after in zip(stored.pop("transforms"), now.pop("transforms"), strict=True):
        assert all(after[key] == before[key] for key in before.keys() & after.keys())
        if version < 3:
            assert after["noise"]["correlation"] == before["correlation"]
            assert after["noise"]["fine"] == before["profile"]
            assert (before["guards"] or {}).items() <= (after["masks"] or {}).items()
    assert now == stored | {"version": 3}
    assert loaded.noise[0].variance([110, 130]) == pytest.approx([105, 265], rel=0.2)


def test_a_file_of_format_2_still_denoises_a_change_of_gain_a_mosaic_and_a_blank():
    field, balance = light()[:128, :128], np.tile([[2, 1], [1, 1.5]], (64, 64))
    plain = np.array(expose(np.stack([field] * 4)), float)
    plain[:, 3] = expose(field, gain=40)
    filtered = np.stack([field * np.tile([[0.7, 1], [1, 0.5]], (64, 64))] * 4)
    mosaic = balance * (np.array(expose(filtered, photons=60)) - 100)
    noisy, truth = np.stack([plain, mosaic, 0 * plain], 1)
    loaded = n2v.VST.load(Path(__file__).with_name("format_2.vst.json"))
    result = n2v.denoise(noisy, loaded, axes="CTYX")
    assert min(map(gain_db, *(one[:2].reshape(8, -1) for one in (result, noisy, truth)))) > 8
    assert not result[2].any()


def test_a_file_of_format_1_still_denoises():
    loaded = n2v.VST.load(Path(__file__).with_name("format_1.vst.json"))
    noisy, truth = noisy_cells()
    series = np.stack([noisy_cells(seed=seed)[0] for seed in range(5)])
    assert gain_db(n2v.denoise(series, loaded, axes="TYX"), series, truth) > 11
    assert gain_db(n2v.denoise(noisy, loaded), noisy, truth) > 8


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda fit: fit.update(version=99), "version 99.*upgrade"),
        (lambda fit: fit.update(format="other"), "'format'"),
        (lambda fit: fit.pop("transforms"), "'transforms' is missing"),
        (lambda fit: fit["transforms"][0]["values"].reverse(), "'values' is not rising"),
        (
            lambda fit: fit["transforms"][0].update(knots=list(range(10**5))),
            "100000 numbers, not 128",
        ),
        (lambda fit: fit["transforms"][0].update(bias=[1e300] * 128), "out of all proportion"),
        (lambda fit: fit["transforms"][0].update(span=[0, 1e-60]), "out of all proportion"),
        (
            lambda fit: fit["transforms"][0].update(values=[1 + n / 1e12 for n in range(128)]),
            "out of all proportion",
        ),
        (
            lambda fit: fit["transforms"][0]["noise"]["correlation"].update(x=[9, 0]),
            "between -1 and 1",
        ),
        (lambda fit: fit["transforms"][0]["noise"].update(levels=[0], variances=[-1]), "negative"),
    ],
)
def test_a_spoiled_file_is_refused_with_the_reason(vst, tmp_path, spoil, reason):
    content = vst.to_dict()
    spoil(content)
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(n2v.InputError, match=f"bad.json.*{reason}"):
        n2v.VST.load(tmp_path / "bad.json")


def test_an_absurdly_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(10**8)
    with pytest.raises(n2v.InputError, match="100,000,000 bytes and the limit is"):
        n2v.VST.load(tmp_path / "huge.json")


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (noisy_stack(2), "has 1 channels.*has 2"),
        (noisy_cells(gain=40)[0], "times what the fit expects"),
        (noisy_cells(gain=1, read_noise=1, photons=240)[0], "times what the fit expects"),
        (noisy_cells()[0] + 2000, "times what the fit expects"),
        (ndimage.uniform_filter1d(noisy_cells(gain=30)[0], 2), "correlation along X|times"),
    ],
    ids=["channels", "more noise", "less noise", "offset", "correlation"],
)
def test_a_fit_for_other_data_is_refused(vst, image, reason):
    with pytest.raises(n2v.FitMismatchError, match=f"({reason}).*afresh"):
        n2v.denoise(image, vst)


def test_a_fit_of_a_blank_channel_does_not_pass_noise_off_as_denoised():
    with pytest.raises(n2v.FitMismatchError, match="it has noise"):
        n2v.denoise(noisy_cells()[0], n2v.fit(np.zeros((64, 64))))


def test_a_fit_is_checked_throughout_the_stack_and_suits_the_stack_that_it_came_from(vst):
    series = np.stack(
        [noisy_cells(gain=8 if n < 7 else 40, seed=n)[0][:128, :128] for n in range(9)]
    )
    with pytest.raises(n2v.FitMismatchError, match="in 2 of the 8 planes"):
        n2v.denoise(series, vst, axes="TYX")
    own = n2v.VST.from_dict(n2v.fit(series, axes="TYX").to_dict())
    np.testing.assert_array_equal(
        n2v.denoise(series, own, axes="TYX"), n2v.denoise(series, axes="TYX")
    )
