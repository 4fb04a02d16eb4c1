"""A generated example of each kind of TIFF that microscopes and programs save."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tifffile

from napari_noise2vst.image.repeats import with_time_recognised
from napari_noise2vst.io.reading import open_stacks
from scenes import noisy_stack


@dataclass(frozen=True)
class Example:
    path: Path
    axes: str
    series: list  # The pixels of each.
    steps: dict = field(default_factory=dict)  # In micrometres and seconds.


def _bytes(*leading):
    return (noisy_stack(*leading, size=32) // 4).astype(np.uint8)


def _plain(axes, pixels, steps=None, **options):
    def write(folder):
        path = folder / ("image.ome.tif" if options.get("ome") else "image.TIF")
        tifffile.imwrite(
            path, pixels, **({"metadata": None, "photometric": "minisblack"} | options)
        )
        return Example(path, axes, [pixels], steps or {})

    return write


def _positions(folder):
    series = [noisy_stack(3, size=32, seed=seed) for seed in (1, 2)]
    with tifffile.TiffWriter(folder / "image.ome.tif") as writer:
        for pixels in series:
            sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
            writer.write(pixels, photometric="minisblack", metadata={"axes": "TYX", **sizes})
    return Example(folder / "image.ome.tif", "TYX", series, {"X": 0.5, "Y": 0.5})


def _one_file_a_channel(folder):
    pixels = noisy_stack(2, size=32)
    parts = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="c{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in (0, 1)
    )
    for c in (0, 1):
        header = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{c}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
            'Type="uint16" SizeX="32" SizeY="32" SizeC="2" SizeZ="1" SizeT="1">'
            f"{parts}</Pixels></Image></OME>"
        )
        tifffile.imwrite(folder / f"c{c}.ome.tif", pixels[c], description=header, metadata=None)
    return Example(folder / "c0.ome.tif", "CYX", [pixels])


_IMAGEJ = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 2.5, "finterval": 40, "tunit": "ms"}
_OME = {
    "axes": "CZYX",
    "PhysicalSizeX": 80,
    "PhysicalSizeXUnit": "nm",
    "PhysicalSizeY": 0.08,
    "PhysicalSizeZ": 0.3,
}
_PALETTE = np.outer([257, 0, 100], np.arange(256)[::-1]).astype(np.uint16)
KINDS = {
    "imagej hyperstack": _plain(
        "TZCYX",
        noisy_stack(2, 3, 2, size=32),
        {"X": 0.25, "Y": 0.2, "Z": 2.5, "T": 0.04},
        imagej=True,
        resolution=(4, 5),
        metadata=_IMAGEJ,
    ),
    "imagej with one directory": _plain(
        "ZYX", noisy_stack(3, size=32), imagej=True, truncate=True, metadata={"axes": "ZYX"}
    ),
    "imagej float": _plain("YX", noisy_stack(size=32) / np.float32(7), imagej=True, metadata={}),
    "big-endian rgb": _plain(
        "YXS",
        np.moveaxis(_bytes(3), 0, -1),
        imagej=True,
        metadata={},
        byteorder=">",
        photometric="rgb",
    ),
    "ome int8": _plain(
        "CZYX",
        (_bytes(2, 3) // 2).astype(np.int8) - 30,
        {"X": 0.08, "Y": 0.08, "Z": 0.3},
        ome=True,
        metadata=_OME,
        byteorder=">",
    ),
    "packbits at 72 dpi": _plain(
        "YX", _bytes(), compression="packbits", resolution=(72, 72), resolutionunit="inch"
    ),
    "lzw in centimetres": _plain(
        "YX",
        noisy_stack(size=32),
        {"X": 0.5, "Y": 0.5},
        compression="lzw",
        resolution=(2e4, 2e4),
        resolutionunit="centimeter",
    ),
    "palette": _plain("YX", _bytes(), photometric="palette", colormap=_PALETTE),
    "tiled planar rgb": _plain(
        "SYX",
        _bytes(3),
        photometric="rgb",
        planarconfig="separate",
        tile=(16, 16),
        compression="lzw",
    ),
    "four planes saved as rgba": _plain(
        "CYX", noisy_stack(4, size=32), photometric="rgb", planarconfig="separate", metadata={}
    ),
    "bare pages": _plain("ZYX", noisy_stack(10, size=32)),
    "scanimage": _plain(
        "TYX",
        noisy_stack(4, size=32),
        {"T": 0.125},
        description="state.configPath='x'\rstate.acq.frameRate=8\r",
    ),
    "positions": _positions,
    "one file a channel": _one_file_a_channel,
}


def steps_of(stack):
    return {
        axis: step.size_in("s" if step.is_time else "µm")
        for axis, step in stack.metadata.calibration.items()
    }


def contents(path):
    """Each series as its size by axis, its calibration, and its planes in a fixed order."""
    with open_stacks(Path(path)) as stacks:
        found = []
        for stack in (with_time_recognised(one, "Z") for one in stacks):
            sizes = {
                axis.replace("S", "C"): stack.size(axis)
                for axis in stack.axes
                if stack.size(axis) > 1
            }
            planes = [stack.read(plane) for plane in stack.planes(range(stack.channel_count))]
            found.append((sizes, steps_of(stack), np.array(planes)))
        return found


def assert_survived(source, result):
    """`result` has the series, axes and calibration of `source`, and pixels that resemble its."""
    before, after = contents(source), contents(result)
    if "R" in before[0][0]:  # Stage positions become series.
        assert len(after) == before[0][0].pop("R")
        before = [
            (*before[0][:2], planes)
            for planes in (before[0][2].reshape(len(after), *after[0][2].shape))
        ]
    for (sizes, steps, raw), (new_sizes, new_steps, denoised) in zip(before, after, strict=True):
        assert new_sizes == sizes
        assert new_steps.keys() == steps.keys()
        np.testing.assert_allclose(
            [new_steps[axis] for axis in steps], list(steps.values()), rtol=1e-5
        )
        assert denoised.dtype == np.float32
        np.testing.assert_allclose(
            denoised.mean((1, 2)), raw.mean((1, 2)), rtol=0.01, atol=0.03 * raw.std()
        )


def real_files(data):
    """One file of each series in the folders of real TIFFs."""
    entries = sorted([*(data / "tiffs").iterdir(), *(data / "stacks").iterdir()])
    return [min(entry.iterdir()) if entry.is_dir() else entry for entry in entries]
