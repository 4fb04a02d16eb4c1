"""No plane is lost, reordered, invented or put under another name."""

import csv

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr

from examples import contents
from napari_noise2vst import InputError
from napari_noise2vst.cli import main
from napari_noise2vst.io.reading import open_stacks

pytestmark = pytest.mark.every_version
MEANS = 20 + 10 * np.arange(12)
PLANES = np.random.default_rng(0).poisson(MEANS[:, None, None], (12, 48, 64)).astype(np.uint8)
GREY = {"photometric": "minisblack", "metadata": None}


def header(content, uuid=0, **sizes):
    sizes = {"SizeX": 64, "SizeY": 48, "SizeT": 1, "SizeZ": 1, "SizeC": 1} | sizes
    attributes = " ".join(f'{key}="{value}"' for key, value in sizes.items())
    pixels = f'<Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" {attributes}>{content}'
    body = content if "Binary" in content else f'<Image ID="Image:0">{pixels}</Pixels></Image>'
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="urn:uuid:{uuid}">{body}</OME>'


def generate(folder):
    (folder / "one_file_a_channel").mkdir(parents=True)
    parts = "".join(
        f'<TiffData FirstC="{c}"><UUID FileName="C0{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in (0, 1)
    )
    for c in (0, 1):
        tifffile.imwrite(
            folder / "one_file_a_channel" / f"C0{c}.ome.tif",
            PLANES[c],
            description=header(parts, c),
            **GREY,
        )
    pointer = header('<BinaryOnly MetadataFile="b.companion.ome" UUID="urn:uuid:1"/>')
    tifffile.imwrite(folder / "binary_only.ome.tif", PLANES, description=pointer, **GREY)
    own = '<UUID FileName="binary_only.ome.tif">urn:uuid:0</UUID>'
    listed = f'<TiffData PlaneCount="12">{own}</TiffData>'
    (folder / "b.companion.ome").write_text(
        header(listed, 1, SizeC=2, SizeZ=6, PhysicalSizeX=0.2, PhysicalSizeY=0.2)
    )
    tifffile.imwrite(cut := folder / "header_cut_off.ome.tif", PLANES)
    cut.write_bytes(cut.read_bytes()[:-100])
    taken = "".join(
        f'<TiffData IFD="{n}" FirstC="{c}" FirstZ="{z}"/>'
        for n, (c, z) in enumerate([(0, 0), (0, 1), (0, 2), (1, 1)])
    )
    tifffile.imwrite(
        folder / "channel_without_z.ome.tif",
        PLANES[:4],
        description=header(taken, SizeC=2, SizeZ=3),
        **GREY,
    )
    with tifffile.TiffWriter(folder / "mixed_compression.tif") as writer:
        for number, plane in enumerate(PLANES):
            writer.write(
                plane,
                **({"compression": "zlib", "tile": (16, 16)} if number % 3 == 0 else {}),
                **GREY,
            )
    (folder / "animated.png").write_bytes(imagecodecs.apng_encode(PLANES))
    tifffile.imwrite(
        folder / "four_channels_last.tif",
        np.moveaxis(PLANES.reshape(3, 4, 48, 64), 1, -1),
        photometric="rgb",
    )
    axes = [
        {"name": "t", "type": "time", "unit": "second"},
        *({"name": n, "type": "space", "unit": "micrometer"} for n in "yx"),
    ]
    own, on_top = ([{"type": "scale", "scale": scale}] for scale in ([1, 1, 1], [0.1, 0.25, 0.25]))
    described = {
        "axes": axes,
        "datasets": [{"path": "0", "coordinateTransformations": own}],
        "coordinateTransformations": on_top,
    }
    group = zarr.create_group(
        folder / "scale_on_top.ome.zarr",
        attributes={"ome": {"version": "0.5", "multiscales": [described]}},
    )
    group.create_array("0", data=PLANES, dimension_names=list("tyx"))
    return folder


@pytest.mark.parametrize("origin", ["generated", "shared"])
def test_the_files_that_were_once_read_wrongly(origin, tmp_path, request):
    folder = (
        generate(tmp_path / "in")
        if origin == "generated"
        else request.getfixturevalue("data") / "faults" / "files"
    )
    assert main(["denoise", str(folder), "-o", str(tmp_path / "out")]) == 1
    with (tmp_path / "out" / "noise2vst-report.csv").open(encoding="utf-8-sig") as file:
        failures = {
            row["file"]: row["message"] for row in csv.DictReader(file) if row["status"] != "done"
        }
    assert (
        list(failures) == ["header_cut_off.ome.tif"]
        and "truncated" in failures["header_cut_off.ome.tif"]
    )
    for name, (sizes, steps, means) in {
        "one_file_a_channel/C00.ome.tif": ({}, {}, [20]),
        "one_file_a_channel/C01.ome.tif": ({}, {}, [30]),
        "binary_only.ome.tif": ({"Z": 6, "C": 2}, {"X": 0.2, "Y": 0.2}, MEANS.reshape(6, 2).T),
        "channel_without_z.ome.tif": ({"Z": 3, "C": 2}, {}, [20, 30, 40, 0, 50, 0]),
        "mixed_compression.tif": ({"Z": 12}, {}, MEANS),
        "animated.tif": ({"T": 12}, {}, MEANS),
        "four_channels_last.tif": ({"Z": 3, "C": 4}, {}, MEANS.reshape(3, 4).T),
        "scale_on_top.ome.tif": ({"T": 12}, {"T": 0.1, "X": 0.25, "Y": 0.25}, MEANS),
    }.items():
        ((found_sizes, found_steps, planes),) = contents(tmp_path / "out" / name)
        assert (found_sizes, found_steps) == (sizes | {"Y": 48, "X": 64}, pytest.approx(steps)), (
            name
        )
        assert planes.mean((1, 2)) == pytest.approx(np.ravel(means), abs=0.6), name
        assert (planes.std((1, 2)) < 2).all(), name


def test_a_true_alpha_stays_alpha(tmp_path):
    alpha = np.clip(np.add.outer(np.arange(48), 8 * np.arange(64)), 0, 255).astype(np.uint8)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.stack([*PLANES[:3], alpha], -1)))
    with open_stacks(tmp_path / "a.png") as (stack,):
        assert stack.axes == "YXS"


def refusal(path):
    with pytest.raises(InputError) as raised, open_stacks(path):
        pass
    return str(raised.value)


def test_a_missing_companion_is_named(tmp_path):
    (generate(tmp_path) / "b.companion.ome").unlink()
    assert "b.companion.ome, which is not in its folder" in refusal(
        tmp_path / "binary_only.ome.tif"
    )


def test_a_tiff_with_fewer_tiles_than_it_claims_is_refused(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", PLANES[0], tile=(16, 16), compression="zlib", metadata=None
    )
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        tiff.pages[0].tags["ImageLength"].overwrite(96)
    assert "12 of its 24 tiles" in refusal(tmp_path / "a.tif")


def test_a_zarr_says_how_many_chunks_are_absent(tmp_path, capsys):
    zarr.create_array(tmp_path / "a.zarr", shape=PLANES.shape, dtype="u1", chunks=(1, 48, 64))[
        :9
    ] = PLANES[:9]
    assert main(["denoise", str(tmp_path / "a.zarr"), "-o", str(tmp_path / "out.tif")]) == 0
    assert "3 of its 12 chunks are absent" in capsys.readouterr().err
