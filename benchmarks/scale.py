"""Memory and time of the command on large inputs, an export past 4 GB, and kills. Unix only."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

from napari_noise2vst.image.pieces import stored_pieces
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.export import Source, export
from napari_noise2vst.settings import ExportOptions
from napari_noise2vst.specimen import cells, expose
from napari_noise2vst.support.progress import finish
from verdicts import Verdicts

COMMAND = [sys.executable, "-m", "napari_noise2vst", "denoise", "--device", "cpu"]
CAP = 1.4  # Gigabytes of data, resident or not: too few for whole frames of 2048 x 2048.
# A child starts with its parent's peak memory on record, so a small process launches it.
_MEASURE = (
    "import resource, subprocess, sys; cap = int(sys.argv[1]); "
    "cap and resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)); "
    "subprocess.run(sys.argv[2:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(source: Path, output: Path, *options: str, cap: float = 0) -> tuple[float, float]:
    """The command's seconds and peak resident gigabytes. It may allocate `cap` gigabytes."""
    started = time.perf_counter()
    command = [
        sys.executable,
        "-c",
        _MEASURE,
        str(round(cap * 1e9)),
        *COMMAND,
        str(source),
        "-o",
        str(output),
        *options,
    ]
    peak = int(subprocess.run(command, check=True, capture_output=True).stdout)
    return time.perf_counter() - started, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def large_plane(folder: Path, verdicts: Verdicts) -> None:
    light = cells(512)[0, 1]
    tifffile.imwrite(folder / "plane.tif", np.tile(expose(light)[0], (16, 16)))
    verdicts.check(
        "peak memory for 8192 x 8192, GB",
        run(folder / "plane.tif", folder / "plane_out.tif")[1],
        most=2,
    )


def long_recording(folder: Path, verdicts: Verdicts) -> None:
    light, costs = cells(256)[0, 1], []
    for count in (500, 5000):
        planes = (expose(light, seed=seed)[0] for seed in range(count))
        source = folder / f"long_{count}.tif"
        tifffile.imwrite(source, planes, shape=(count, *light.shape), dtype=np.uint16)
        costs.append(run(source, folder / f"long_{count}_out.tif", "--axes", "TYX"))
    (short, least), (long, most) = costs
    what = "of 5,000 frames of 256 x 256, times that of 500"
    verdicts.check(f"peak memory {what} ({least:.2f} GB)", most / least, most=1.2)
    verdicts.check(f"time {what} ({short:.0f} s)", long / short, most=10)


def large_frames(folder: Path, verdicts: Verdicts) -> None:
    light = np.tile(cells(512)[0, 1], (4, 4))
    tifffile.imwrite(folder / "large.tif", [expose(light, seed=seed)[0] for seed in range(30)])
    _, peak = run(folder / "large.tif", folder / "large_out.tif", "--axes", "TYX")
    verdicts.check("peak memory for 30 frames of 2048 x 2048, GB", peak, most=1.4)

    _, less = run(folder / "large.tif", folder / "capped.tif", "--axes", "TYX", cap=CAP)
    free, capped = (tifffile.imread(folder / name) for name in ("large_out.tif", "capped.tif"))
    what = f"the largest difference under a cap of {CAP} GB (it took {less:.2f})"
    verdicts.check(what, np.abs(free - capped).max(), most=0.1)


def big_export(folder: Path, verdicts: Verdicts) -> None:
    side, count = 2048, 270
    values = (
        np.arange(count, dtype=np.float32)[:, None, None] + np.arange(side, dtype=np.float32) / side
    )
    stack = Stack(np.broadcast_to(values, (count, side, side)), "TYX")
    source = Source(stack, np.dtype("float32"), lambda: stored_pieces(stack))
    (path,) = finish(export([source], folder / "big.ome.tif", ExportOptions())).paths
    with tifffile.TiffFile(path) as tiff:
        right = sum(
            np.array_equal(page.asarray(), stack.data[n])
            for n, page in enumerate(tiff.series[0].pages)
        )
        verdicts.check(
            f"planes read back right from {path.stat().st_size / 1e9:.2f} GB", right, least=count
        )
    path.unlink()


def _contents(folder: Path) -> dict[str, bytes]:
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def kills(folder: Path, count: int, files: int = 30) -> tuple[int, int]:
    """How many of `count` kills hit a running batch, and how many files are wrong afterwards."""
    inputs, light = folder / "inputs", cells(128, slices=12)[:, 0]
    for number in range(files):
        (inputs / str(number % 2)).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(inputs / str(number % 2) / f"{number}.tif", expose(light, seed=number)[0])
    originals = _contents(inputs)
    subprocess.run([*COMMAND, inputs, "-o", folder / "calm"], check=True, capture_output=True)
    expected, random, hits, wrong = _contents(folder / "calm"), np.random.default_rng(0), 0, 0
    command = [*COMMAND, inputs, "-o", folder / "killed"]
    for _ in range(count):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            # Timed from a finished file, so that kills fall in the work and not in the start-up.
            assert process.stderr is not None
            next((line for line in process.stderr if "] done" in line), None)
            time.sleep(random.uniform(0, 0.8))
            hits += process.poll() is None
            process.kill()
        so_far = _contents(folder / "killed")
        wrong += sum(so_far[name] != expected[name] for name in so_far if name.endswith(".tif"))
    subprocess.run(command, check=True, capture_output=True)
    found = _contents(folder / "killed")
    wrong += sum(found.get(name) != expected.get(name) for name in found.keys() | expected.keys())
    return hits, wrong + (_contents(inputs) != originals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--folder", default=os.curdir, help="a place with 6 GB free (default: here)"
    )
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as scratch:
        for measure in (long_recording, large_frames, large_plane, big_export):
            measure(Path(scratch), verdicts)
        hits, wrong = kills(Path(scratch), 20, files=40)
        verdicts.check("kills that hit a running batch", hits, least=20)
        verdicts.check("wrong, missing, stray or changed files after them", wrong, most=0)
    verdicts.exit()
