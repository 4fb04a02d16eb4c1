"""The table of real files from makers' software, and what each must be read as."""

import csv
import re
from itertools import groupby

import pytest
import tifffile

from examples import steps_of

# Our rows are always Y, and a sweep of the wavelength is the channels.
_AS_WE_CALL_THEM = {
    "TCZX": "TCYX",
    "YCZX": "ZCYX",
    "CZX": "CYX",
    "λYX": "CYX",
    "ΛYX": "CYX",
    "TλZYX": "TCZYX",
}


def expected(data):
    """By file, for each series: its size by axis, the steps that must be there, and its names."""
    with (data / "makers" / "expected.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if not row["file"].endswith(".h5")]
    for name, series in groupby(rows, lambda row: row["file"]):
        yield data / "makers" / name, [one for row in series for one in _series(row)]


def _series(row):
    axes = _AS_WE_CALL_THEM.get(row["axes"], row["axes"])
    columns = {
        "X": "pixel_um",
        "Z" if "Y" in row["axes"][-2:] else "Y": "z_step_um",
        "T": "frame_interval_s",
    }
    steps = {
        axis: float(found[-1])
        for axis, key in columns.items()
        if (found := re.findall(r"[\d.]+", row[key]))
    }
    if "first interval" in row["frame_interval_s"]:
        steps["T"] = 0.39  # The usual one, which is what a calibration means.
    sizes = dict(zip(axes, map(int, row["shape"].split(",")), strict=True))
    names = tuple(filter(None, row["channel_names"].split(";")))
    return [(sizes, steps, names)] * (2 if row["series"] == "2 scenes" else 1)


def assert_as_expected(stack, wanted):
    sizes, steps, names = wanted
    assert {axis: stack.size(axis) for axis in stack.axes if stack.size(axis) > 1} == sizes, (
        stack.files,
        stack.axes,
        stack.data.shape,
    )
    found = steps_of(stack)
    assert {axis: found.get(axis) for axis in steps} == pytest.approx(steps, rel=1e-3), (
        stack.files,
        found,
    )
    assert set(found) <= {*steps, "Y", *sizes}, (stack.files, found)
    assert not names or stack.metadata.channel_names == names, (
        stack.files,
        stack.metadata.channel_names,
    )


def write_as_scanimage(path, pixels, lines):
    description = "\n".join(["state.configPath='x'", *lines])
    with tifffile.TiffWriter(path) as writer:
        for plane in pixels.reshape(-1, *pixels.shape[-2:]):
            writer.write(plane, description=description, metadata=None)
