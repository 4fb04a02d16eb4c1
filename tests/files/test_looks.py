"""An export looks and measures in ImageJ as its source does."""

import json
import re

import numpy as np
import pytest
import tifffile

import imagej
import napari_noise2vst as n2v
from napari_noise2vst.cli import main
from napari_noise2vst.io.reading import open_stacks
from scenes import noisy_stack

pytestmark = pytest.mark.every_version
BYTES = (noisy_stack(3, size=32) // 4).astype(np.uint8)
FIRE = np.stack([np.arange(256), np.arange(256) ** 2 // 256, np.arange(256) // 9]).astype(np.uint8)
NOTES = "Objective: 60x\nExposure: 20 ms, 37 °C"
SHIFTED = {"cf": 0, "c0": -32768, "c1": 1, "vunit": "Gray Value", "min": 32868, "max": 33100}
SOURCES = {
    "composite": (
        BYTES,
        {"axes": "CYX", "mode": "composite", "Ranges": (5, 40, 10, 50, 20, 60), "Info": NOTES},
        {},
    ),
    "colour mode": (BYTES[:2], {"axes": "CYX", "mode": "color", "LUTs": [FIRE, FIRE[::-1]]}, {}),
    "one table": (
        BYTES,
        {"axes": "ZYX", "min": 9, "max": 99},
        {"colormap": FIRE.astype(np.uint16) * 257},
    ),
    "white is zero": (BYTES[0], {}, {"photometric": "miniswhite"}),
    "signed, shifted": (noisy_stack(size=32) + 32768, SHIFTED, {}),
    "signed": (noisy_stack(size=32).astype(np.int16) - 150, SHIFTED, {}),
    "calibrated": (BYTES[0], {"cf": 1, "c0": 1, "c1": 0.5, "c2": 1e-4, "vunit": "OD"}, {}),
    "small units": (
        BYTES,
        {"axes": "TYX", "unit": "pm", "finterval": 25, "tunit": "usec"},
        {"resolution": (4, 4)},
    ),
    "angstrom": (BYTES[0], {"unit": "angstrom"}, {"resolution": (4, 4)}),
}


def seen(files):
    for line in imagej.run("Measure", *files):
        look, mean, notes = line.split("|", 2)
        yield look, float(mean), notes.replace("\t", "\n")


def assert_alike(sources, exports):
    for path, before, after in zip(sources, seen(sources), seen(exports), strict=True):
        for one, other in zip(
            *(look.replace("..", " ").split() for look in (before[0], after[0])), strict=True
        ):
            assert one == other or (
                ">" not in one and float(other) == pytest.approx(float(one), rel=1e-4)
            ), (path.name, one, other)
        assert after[1] == pytest.approx(before[1], rel=0.01, abs=0.2), path.name
        assert (
            after[2].startswith(re.sub("null|(Software|ImageDescription): .*\n", "", before[2]))
            and len(after[2]) < 600
        )
        assert "Denoised with napari-noise2vst" in after[2]


@imagej.needs_imagej
@pytest.mark.parametrize("dtype", ["float32", "input"])
def test_generated_sources(dtype, tmp_path):
    (tmp_path / "in").mkdir()
    for name, (pixels, header, options) in SOURCES.items():
        tifffile.imwrite(
            tmp_path / "in" / f"{name}.tif", pixels, imagej=True, metadata=header, **options
        )
    assert (
        main(["denoise", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--dtype", dtype]) == 0
    )
    assert_alike(
        *([tmp_path / folder / f"{name}.tif" for name in SOURCES] for folder in ("in", "out"))
    )


@imagej.needs_imagej
def test_the_files_that_once_looked_wrong(data, tmp_path):
    sources = [
        data / "faults" / "files" / f"{name}.tif"
        for name in ("white_is_zero", "composite", "green", "signed_in_imagej")
    ]
    assert main(["denoise", *map(str, sources), "-o", str(tmp_path)]) == 0
    exports = [tmp_path / path.name for path in sources]
    assert_alike(sources[:3], exports[:3])
    assert next(seen(exports[3:]))[1] == pytest.approx(20, abs=0.3)


def test_each_channels_own_file_keeps_its_table_and_range(tmp_path):
    pixels, header, _ = SOURCES["colour mode"]
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, imagej=True, metadata=header | {"Ranges": (1, 2, 3, 4)}
    )
    assert (
        main(["denoise", str(tmp_path / "a.tif"), "-o", str(tmp_path / "b.tif"), "--per-channel"])
        == 0
    )
    with open_stacks(tmp_path / "b_c1.tif") as (stack,):
        assert (stack.metadata.tables, stack.metadata.ranges) == (
            (FIRE[::-1].tobytes(),),
            ((3, 4),),
        )


@pytest.mark.parametrize("name", ["old.tif", "old.ome.tif"])
def test_a_record_of_version_1_is_still_read(name, tmp_path, request):
    fit = json.loads((request.config.rootpath / "tests" / "vst" / "format_1.vst.json").read_bytes())
    record = {"software": "napari-noise2vst", "version": "0.2.0", "source": "a.tif", "fit": fit}
    is_ome = ".ome." in name
    header = {"Description" if is_ome else "Info": json.dumps(record)}
    tifffile.imwrite(tmp_path / name, BYTES[0], imagej=not is_ome, metadata=header)
    assert n2v.read_record(tmp_path / name) == record
    assert len(n2v.VST.from_dict(record["fit"]).fitted) == 1
