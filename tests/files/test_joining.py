"""Numbered files, as microscopes and public data sets name them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_noise2vst as n2v
from napari_noise2vst.cli import main
from napari_noise2vst.io.numbering import groups
from scenes import noisy_stack


@pytest.mark.parametrize(
    ("pattern", "axes", "stacks"),
    [
        ("img_channel00{a}_position00{p}_time00000000{b}_z000.tif", "TC", 2),
        ("img_00000000{a}_{word}_00{b}.tif", "TZC", 1),
        ("Chan{letter}_001_00{p}_00{a}_00{b}.tif", "TZC", 2),
        ("TSeries_Cycle00001_Ch{a}_00000{b}.ome.tif", "TC", 1),
        ("TSeries_Cycle0000{a}_Ch1_00000{b}.ome.tif", "TZ", 1),
        ("ZSeries-01_Cycle00001_Ch{a}_00000{b}.ome.tif", "ZC", 1),
        ("exportz{a}t0{b}.tif", "TZ", 1),
        ("frame0_000{a}.png", "T", 1),
        ("HV110_P050051000{a}.png", "T", 1),
        ("wf_channel{a}.npy", "C", 1),
        ("00{p}_{a}.npy", "C", 2),
        ("r01c0{p}f01p0{a}-ch{b}sk1fk1fl1.tiff", "ZC", 2),
        ("cell_s{p}_t{a}.tif", "T", 2),
        ("cell{a}.tif", "", 0),
        ("dish_position000{a}.tif", "", 0),
    ],
)
def test_names_are_understood(pattern, axes, stacks):
    names = {
        pattern.format(a=a, b=b, p=p, word=("Cy3", "DAPI")[c], letter="AB"[c])
        for a, b, c, p in np.ndindex(2, 3, 2, 2)
    }
    found = groups(dict.fromkeys(map(Path, sorted(names)), "YX"))
    assert [group.axes for group in found] == [axes] * stacks
    assert not stacks or sum(len(group.files) for group in found) == len(names)


def test_a_w2s_field_is_joined_from_its_channels(tmp_path):
    (folder := tmp_path / "Image001").mkdir()
    for number, channel in enumerate(image := noisy_stack(3, 9, size=32)):
        np.save(folder / f"wf_channel{number}.npy", channel)
    command = ["denoise", str(folder), "-o", str(tmp_path / "out"), "--join", "--axes", "CTYX"]
    assert main(command) == 0
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "out" / "wf.tif").swapaxes(0, 1), n2v.denoise(image, axes="CTYX")
    )


def test_joining_nothing_is_said(tmp_path, capsys):
    np.save(tmp_path / "cell1.npy", noisy_stack(size=32))
    assert main(["denoise", str(tmp_path / "*.npy"), "-o", str(tmp_path / "out"), "--join"]) == 0
    assert "Nothing was joined" in capsys.readouterr().err
