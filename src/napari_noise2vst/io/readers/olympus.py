"""Olympus's .oib, and .oif with its folder. Each plane is a TIFF named like s_C001Z002T003."""

import math
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import oiffile

from napari_noise2vst.errors import IncompleteFileError
from napari_noise2vst.image.calibration import calibration, spacing
from napari_noise2vst.image.chunks import of_frames
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack

_PLANE = re.compile(r"s_((?:[A-Z]\d+)+)\.tif$")


def _metadata(settings: Any, name: str, sizes: dict[str, list[int]]) -> Metadata:
    picture = settings.get("Reference Image Parameter", {})
    steps = {
        axis: spacing(picture.get(f"{side}ConvertValue"), picture.get(f"{side}Unit"))
        for axis, side in (("X", "Width"), ("Y", "Height"))
    }
    for axis in (settings.get(f"Axis {number} Parameters Common", {}) for number in range(9)):
        if (letter := axis.get("AxisCode")) in ("Z", "T") and len(sizes.get(letter, ())) > 1:
            extent = axis.get("EndPosition", 0) - axis.get("StartPosition", 0)
            step = extent / max(axis.get("MaxSize", 0) - 1, 1) or axis.get("Interval")
            steps[letter] = spacing(step, axis.get("PixUnit"))
    channels = (settings.get(f"Channel {number} Parameters", {}) for number in sizes.get("C", [1]))
    names = [
        str(one.get("DyeName", "")).replace("(null)", "").replace("None", "") or one.get("CH Name")
        for one in channels
    ]
    known = {axis: step for axis, step in calibration(**steps).items() if step.unit}
    return Metadata(name, known, tuple(map(str, filter(None, names))))


def open_images(path: Path, resources: ExitStack) -> list[Stack]:
    file = resources.enter_context(oiffile.OifFile(path))
    planes = {
        name: {letter: int(number) for letter, number in re.findall(r"([A-Z])(\d+)", found[1])}
        for name in file.glob()
        if (found := _PLANE.search(name))
    }
    if not planes:
        raise IncompleteFileError("it holds no planes")
    numbers = {
        letter: sorted({at[letter] for at in planes.values()})
        for letter in next(iter(planes.values()))
    }
    outer = [letter for letter in numbers if len(numbers[letter]) > 1]
    shape = [len(numbers[letter]) for letter in outer]
    expected = math.prod(
        numbers[letter][-1] if letter != "C" else len(numbers[letter]) for letter in outer
    )
    if len(planes) != expected:
        raise IncompleteFileError(f"it holds {len(planes)} of its {expected} planes")
    names = {
        tuple(numbers[letter].index(at[letter]) for letter in outer): name
        for name, at in planes.items()
    }
    first = file.asarray(names[(0,) * len(outer)])
    pixels = of_frames(
        [*shape, *first.shape], first.dtype, len(outer), lambda index: file.asarray(names[index])
    )
    beside = (
        ()
        if file.is_oib
        else tuple(path.parent / name for name in file.glob() if name.endswith(".tif"))
    )
    return [
        Stack(
            pixels,
            "".join(outer) + "YX",
            _metadata(file.mainfile, path.name, numbers),
            (path, *beside),
        )
    ]
