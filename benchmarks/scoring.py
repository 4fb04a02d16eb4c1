"""The real images with ground truth, and how a result is scored against it."""

import argparse
import csv
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import tifffile
from numpy.typing import NDArray

Image = NDArray[np.number]


def psnr(result: Image, truth: Image, peak: float) -> float:
    return float(10 * np.log10(peak**2 / np.mean((result.astype(float) - truth) ** 2)))


@dataclass(frozen=True)
class Pair:
    name: str
    noisy: Image
    truth: Image
    is_fmd: bool

    def score(self, result: Image, where: NDArray[np.bool_] | None = None) -> float:
        """PSNR; outside FMD the truth has its own gain and offset, which are fitted first."""
        truth, result = self.truth.astype(float), result.astype(float)
        chosen = ... if where is None else where
        if self.is_fmd:
            return psnr(result[chosen].clip(0, 255), truth[chosen], 255)
        unclipped = (truth > truth.min()) & (truth < truth.max())
        slope, offset = np.polyfit(truth[unclipped], self.noisy[unclipped], 1)
        return psnr((result[chosen] - offset) / slope, truth[chosen], np.ptp(truth))


def anscombe(counts: Image) -> Image:
    return 2 * np.sqrt(counts + 3 / 8)


def from_anscombe(stabilised: Image) -> Image:
    """The unbiased inverse, in Makitalo and Foi's closed form (2011)."""
    d = stabilised.clip(1.2247)
    return d**2 / 4 + 1.5**0.5 * (1 / (4 * d) + 5 / (8 * d**3)) - 11 / (8 * d**2) - 1 / 8


def read_png(path: Path) -> Image:
    return np.asarray(PIL.Image.open(path))


def load(data: Path, name: str) -> Pair:
    if name.startswith("w2s_"):
        paths = [data / "w2s" / kind / f"{name[4:]}.tif" for kind in ("avg1", "avg400")]
    elif (raw := data / "fmd" / "raw" / f"{name}.png").exists():
        return Pair(name, read_png(raw), read_png(data / "fmd" / "gt" / f"{name[:-2]}.png"), True)
    else:
        paths = [data / "pairs" / f"{name}_{kind}.tif" for kind in ("noisy", "gt")]
    return Pair(name, tifffile.imread(paths[0]), tifffile.imread(paths[1]), False)


def reference(data: Path) -> dict[str, dict[str, float]]:
    with (data / "reference.csv").open(newline="") as file:
        rows = {row.pop("image"): row for row in csv.DictReader(file)}
    return {name: {key: float(value) for key, value in row.items()} for name, row in rows.items()}


def arguments(description: str | None, **flags: str) -> argparse.Namespace:
    """The data folder and `flags`. Published weights are also sought in `models` beside it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds reference.csv")
    for flag, meaning in flags.items():
        parser.add_argument(f"--{flag}", action="store_true", help=meaning)
    options = parser.parse_args()
    os.environ.setdefault("NOISE2VST_WEIGHTS", str(options.data.parent / "models"))
    return options


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
