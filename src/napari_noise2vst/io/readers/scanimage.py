"""ScanImage, which writes every channel, slice and frame as one long run of pages."""

import re
from typing import Any

import tifffile

from napari_noise2vst.errors import IncompleteFileError
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.metadata import Metadata


class _Header:
    """A page's lines of `name = value`, by the end of the name, which all releases share."""

    def __init__(self, page: Any) -> None:
        self.text = f"{page.description}\n{page.software}"

    def __getitem__(self, name: str) -> str:
        found = re.search(rf"(?:^|[.\r\n]){name} ?= ?([^\r\n]*)", self.text)
        return found[1] if found else ""

    def numbers(self, name: str) -> list[float]:
        return [float(word) for word in re.findall(r"-?[\d.]+(?:e[-+]?\d+)?", self[name])]

    def number(self, *names: str) -> float:
        return next((found[0] for name in names if (found := self.numbers(name))), 0)


def _channels(tiff: tifffile.TiffFile, header: _Header) -> list[int]:
    saved = header.numbers("channelSave") or header.numbers("channelsSave")
    if len(saved) != 1:
        return (
            list(map(int, saved))
            or [n for n in range(1, 5) if header.number(f"savingChannel{n}")]
            or [1]
        )
    # Some writers give each page its own channel.
    for number in range(1, min(len(tiff.pages), 4)):
        if (channel := _Header(tiff.pages.get(number)).number("channelSave")) in (0, saved[0]):
            break
        saved.append(channel)
    return list(map(int, saved))


def _frames(header: _Header, count: int) -> dict[str, int]:
    """How `count` frames of a channel are divided between time and depth."""
    slices = int(header.number("actualNumSlices", "numSlices", "numberOfZSlices"))
    if header[r"hFastZ\.enable"] == "true" and header[r"hStackManager\.enable"] != "false":
        # The frames of the objective's way back are slices too, since none may be lost.
        slices = int(header.number("numFramesPerVolumeWithFlyback", "numFramesPerVolume")) or slices
        if slices > 1 and count % slices == 0:
            return {"T": count // slices, "Z": slices}
    elif header[r"hStackManager\.enable"] != "false" and slices > 1 and count % slices == 0:
        return {"Z": slices, "T": count // slices}
    return {"T": count}


def arrangement(
    tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> tuple[tuple[int, ...], str, Metadata]:
    """The shape, the axes, and what else the header knows."""
    header, count = _Header(series.keyframe), len(series.pages)
    channels = _channels(tiff, header)
    if count % len(channels):
        raise IncompleteFileError(
            f"it is truncated: its {count} images are not whole frames of {len(channels)} channels"
        )
    frames = _frames(header, count // len(channels))
    sizes = {axis: size for axis, size in (frames | {"C": len(channels)}).items() if size > 1}
    rate = header.number(
        "scanVolumeRate" if list(frames) == ["T", "Z"] else "scanFrameRate", "frameRate"
    )
    steps = {"T": spacing(rate and (header.number("logAverageFactor") or 1) / rate, "s")}
    if "Z" in sizes:
        steps["Z"] = spacing(
            header.number("actualStackZStepSize", "stackZStepSize", "zStepSize"), "µm"
        )
    if len(corners := header.numbers("imagingFovUm")) == 8:
        for axis, along, size in zip(
            "YX", (corners[1::2], corners[::2]), series.keyframe.shape, strict=True
        ):
            steps[axis] = spacing((max(along) - min(along)) / size, "µm")
    names = dict(enumerate(re.findall("'([^']*)'", header["channelName"]), 1))
    known = Metadata(
        "", calibration(**steps), tuple(names.get(n, f"Channel {n}") for n in channels)
    )
    return (*sizes.values(), *series.keyframe.shape), "".join(sizes) + "YX", known
