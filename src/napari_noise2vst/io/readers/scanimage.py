"""ScanImage, which writes every channel, slice and frame as one long run of pages."""

import re
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from napari_noise2vst.errors import IncompleteFileError, InputError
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


def _volume(header: _Header, count: int) -> tuple[int, int]:
    """How many frames of a channel a volume has, and how many are taken at each depth."""
    slices = int(header.number("actualNumSlices", "numSlices", "numberOfZSlices"))
    if header[r"hStackManager\.enable"] in ("false", "0") or slices < 2:
        return 1, 1
    averaged = int(header.number("logAverageFactor", "numAvgFramesSave")) or 1
    repeats = int(header.number("framesPerSlice", "numberOfFrames", "acqNumFrames")) // averaged
    if _is_fast(header):
        # The frames of the objective's way back are slices too, since none may be lost.
        frames = int(header.number("numFramesPerVolumeWithFlyback", "numFramesPerVolume")) or slices
        return frames, repeats if 0 < repeats * slices <= frames else 1
    if not repeats and count % slices:
        raise InputError(
            f"its header does not say how its {count} frames are shared among {slices} slices. "
            "Export it as a hyperstack."
        )
    return slices * (repeats or count // slices), repeats or count // slices


def _is_fast(header: _Header) -> bool:
    return header[r"hFastZ\.enable"] in ("true", "1")


def _frames(header: _Header, count: int) -> tuple[NDArray[Any], str, float]:
    """Each frame's number or -1, the axes of those, and the frames a second along T."""
    per_volume, repeats = _volume(header, count)
    averaged = header.number("logAverageFactor", "numAvgFramesSave") or 1
    rate = header.number("scanFrameRate", "frameRate") / averaged
    if per_volume == 1:
        return np.arange(count), "T", rate
    # A long run goes on in further files, which may begin anywhere in a volume.
    first = header.number("frameNumberAcquisition", "frameNumbers") or 1
    before = int((first - 1) // averaged) % per_volume
    after = -(before + count) % per_volume
    order: NDArray[Any] = np.pad(np.arange(count), (before, after), constant_values=-1).reshape(
        -1, per_volume
    )
    order = np.pad(order, ((0, 0), (0, -per_volume % repeats)), constant_values=-1)
    order = order.reshape(len(order), -1, repeats)
    if len(order) == 1:
        return order[0, : -(-(before + count) // repeats)], "ZT", rate
    # Repeats at one depth are time points too, so that the interval is uneven.
    rate = header.number("scanVolumeRate") / averaged * (_is_fast(header) and repeats == 1)
    return order.swapaxes(1, 2).reshape(-1, order.shape[1]), "TZ", rate


def arrangement(
    tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> tuple[NDArray[Any], str, Metadata]:
    """Each plane's page or -1, the axes of those, and what else the header knows."""
    header, count = _Header(series.keyframe), len(series.pages)
    channels = _channels(tiff, header)
    if count % len(channels):
        raise IncompleteFileError(
            f"it is truncated: its {count} images are not whole frames of {len(channels)} channels"
        )
    frames, axes, rate = _frames(header, count // len(channels))
    order = (frames[..., None] * len(channels) + np.arange(len(channels))).clip(-1)
    sizes = {axis: size for axis, size in zip(axes + "C", order.shape, strict=True) if size > 1}
    steps = {"T": spacing(rate and 1 / rate, "s") if "T" in sizes else None}
    if "Z" in sizes:
        steps["Z"] = spacing(
            header.number("actualStackZStepSize", "stackZStepSize", "zStepSize"), "µm"
        )
    # Several regions lie one below another on a page, and the field is that around them all.
    is_one_field = header["mroiEnable"] not in ("true", "1")
    if is_one_field and len(corners := header.numbers("imagingFovUm")) == 8:
        for axis, along, size in zip(
            "YX", (corners[1::2], corners[::2]), series.keyframe.shape, strict=True
        ):
            steps[axis] = spacing((max(along) - min(along)) / size, "µm")
    names = dict(enumerate(re.findall("'([^']*)'", header["channelName"]), 1))
    known = Metadata(
        "", calibration(**steps), tuple(names.get(n, f"Channel {n}") for n in channels)
    )
    return order.reshape(*sizes.values(), -1)[..., 0], "".join(sizes), known
