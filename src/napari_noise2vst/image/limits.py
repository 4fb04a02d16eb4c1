"""Refusing at once what could never finish."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from napari_noise2vst.errors import InputError

LONGEST_SIDE = 1_000_000
MOST_PLANES = 50_000_000
MOST_PIXELS = 10**13
MOST_CHANNELS = 4096


def readable_size(count: float) -> str:
    power = min(int(math.log10(max(count, 1)) // 3), 5)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def check_size(shape: Sequence[int], plane: tuple[int, int], channels: int) -> None:
    pixels = math.prod(shape)
    for what, count, limit in (
        ("pixels a side", max(plane), LONGEST_SIDE),
        ("planes", pixels // math.prod(plane), MOST_PLANES),
        ("pixels", pixels, MOST_PIXELS),
        ("channels", channels, MOST_CHANNELS),
    ):
        if count > limit:
            raise InputError(
                f"The shape {tuple(shape)} means {count:,} {what}, and the limit is {limit:,}. "
                "Check the axes and the file's header, or split the image."
            )


def check_disk(folder: Path, needed: int) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if needed > free:
        raise InputError(
            f"The result takes {readable_size(needed)} and {folder} has {readable_size(free)} "
            "free. Make room or choose another disk."
        )
