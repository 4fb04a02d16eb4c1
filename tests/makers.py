"""The table of real files from makers' software, and what each must be read as."""

import csv
import re
import struct
from itertools import groupby

import numpy as np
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


def write_lif(path, images):
    """`images` are (name, pixels) of one channel; or of three, stored blue first in padded rows."""
    elements, blocks = [], b""
    for number, (name, pixels) in enumerate(images):
        is_rgb, size = pixels.shape[-1] == 3, pixels.itemsize
        shape = pixels.shape[: pixels.ndim - is_rgb]
        rows = (pixels[..., ::-1] if is_rgb else pixels).reshape(*shape[:-1], -1)
        rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, 3 * is_rgb)])
        channels = "".join(
            f'<ChannelDescription DataType="{int(pixels.dtype.kind == "f")}" ChannelTag="{tag}" '
            f'Resolution="{8 * size}" NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" '
            f'LUTName="Gray" IsLUTInverted="0" BytesInc="{n * size}" BitInc="0"/>'
            for n, tag in enumerate((3, 2, 1) if is_rgb else (0,))
        )
        strides = (size * (3 if is_rgb else 1), *rows.strides[-2::-1])
        dimensions = "".join(
            f'<DimensionDescription DimID="{n}" NumberOfElements="{count}" Origin="0" '
            f'Length="{(count - 1) * 1e-7}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
            for n, (count, stride) in enumerate(zip(shape[::-1], strides, strict=True), 1)
        )
        elements.append(
            f'<Element Name="{name}" UniqueID="{number}"><Data><Image><ImageDescription><Channels>'
            f"{channels}</Channels><Dimensions>{dimensions}</Dimensions></ImageDescription></Image>"
            f'</Data><Memory Size="{rows.nbytes}" MemoryBlockID="M{number}"/><Children/></Element>'
        )
        label = f"M{number}".encode("utf-16-le")
        header = struct.pack("<IIBQBI", 0x70, 14 + len(label), 42, rows.nbytes, 42, len(label) // 2)
        blocks += header + label + rows.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="p"><Data><Experiment/></Data>'
        f"<Children>{''.join(elements)}</Children></Element></LMSDataContainerHeader>"
    ).encode("utf-16-le")
    path.write_bytes(struct.pack("<IIBI", 0x70, 5 + len(xml), 42, len(xml) // 2) + xml + blocks)
    return path


def write_dv(path, sections, times, order, places, channels=1, panels=0):
    """`places` are each section's time stamp and stage position."""
    header = bytearray(1024)
    struct.pack_into("<4i", header, 0, *sections.shape[::-1], 6)
    struct.pack_into("<3f", header, 40, 0.1, 0.1, 0.3)
    struct.pack_into("<ih", header, 92, 160 * len(sections), -16224)
    struct.pack_into("<2h", header, 128, 8, 32)
    for at, form, values in (
        (160, "h", [100 * bool(panels)]),
        (180, "2h", [times, order]),
        (196, "h", [channels]),
        (880, "i", [panels]),
    ):
        struct.pack_into(f"<{form}", header, at, *values)
    words = np.zeros((len(sections), 40), "<f4")
    words[:, 9:11] = places
    path.write_bytes(header + words.tobytes() + sections[:, ::-1].astype("<u2").tobytes())
    return path
