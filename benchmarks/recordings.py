"""What using a long recording whole adds, and what the camera's marks still cost.

`localmd` and `pystripe` are compared too, if they are installed.
"""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tifffile
from scipy import ndimage

import napari_noise2vst as n2v
import scoring
import series
from napari_noise2vst.specimen import cells, expose
from scoring import Image
from verdicts import Verdicts, heading, row

Method = Callable[[Image], Image]
BLURS = [(t, yx, yx) for t in (0, 1, 2, 4, 8) for yx in (0.7, 1, 1.5, 2.2, 3.2)]


def still(frames: int, side: int = 128) -> Image:
    return np.broadcast_to(cells(side)[0].sum(0), (frames, side, side))


def firing(frames: int, side: int = 128, seed: int = 0) -> tuple[Image, list[Image]]:
    """Round cells that fire now and then on a still field, and their masks."""
    random, (y, x) = np.random.default_rng(seed), np.indices((side, side))
    light, masks = 0.3 + still(frames, side), []
    for centre in random.uniform(8, side - 8, (side**2 // 600, 2)):
        beyond = np.hypot(y - centre[0], x - centre[1]) - random.uniform(4, 6)
        spikes = (random.random(frames) < 0.03) * random.uniform(0.4, 1.6, frames)
        trace = np.convolve(spikes, np.exp(-np.arange(40) / 8))[:frames]
        light = light * (1 + trace[:, None, None] / (1 + np.exp(2 * beyond.clip(max=20))))
        masks.append(beyond < 0)
    return light, masks


def shaken(light: Image, pixels: float, seed: int = 0) -> Image:
    shifts = np.random.default_rng(seed).normal(0, pixels, (len(light), 2))
    moved = [ndimage.shift(*one, mode="reflect") for one in zip(light, shifts, strict=True)]
    return np.clip(moved, 0, None)


def marks(kind: str, shape: tuple[int, ...], seed: int = 0) -> Image:
    """In the units of `expose`, whose read noise is 5."""
    random = np.random.default_rng(seed)
    is_faulty = random.random(shape[-2:]) < 0.001
    return {
        "row offsets": lambda: random.normal(0, 3, (*shape[:-1], 1)),
        "fixed column offsets": lambda: random.normal(0, 3, shape[-1]),
        "hot pixels": lambda: is_faulty * random.uniform(30, 300, shape[-2:]),
        "noisy pixels": lambda: is_faulty * random.normal(0, 60, shape),
        "blinking pixels": lambda: is_faulty * 150.0 * (random.random(shape) < 0.3),
    }[kind]()


def cost(kind: str, frames: int, side: int = 256, seed: int = 0) -> tuple[float, float]:
    """The decibels that marks of that `kind` cost the result, without repair and with it."""
    noisy, truth = expose(still(frames, side), photons=10, seed=seed)
    marked, scene = noisy + marks(kind, noisy.shape, seed), series.Series(noisy, truth, "TYX")
    clean = scene.gain(n2v.denoise(noisy, axes="TYX"))
    left, removed = (n2v.denoise(marked, axes="TYX", repair=on) for on in (False, True))
    return clean - scene.gain(left), clean - scene.gain(removed)


def _without_a_truth(path: Path) -> tuple[series.Series, Callable[[Image], float]]:
    """The even rows are denoised, and what varies in time is scored on the odd ones."""
    movie = tifffile.imread(path).astype(np.float32)
    shown, hidden = movie[:, ::2], movie[:, 1::2]
    noise = (shown - hidden).var(0, dtype=float).mean() / 2

    def gain(result: Image) -> float:
        return 10 * np.log10(noise / ((result - hidden).var(0, dtype=float).mean() - noise))

    return series.Series(shown, hidden, "TYX"), gain


def _movies(data: Path) -> Iterator[tuple[str, Image, Callable[[Image], float]]]:
    lights = {"200 still frames": still(200), "480 frames of firing cells": firing(480)[0]}
    lights["240 of those, shaking"] = shaken(firing(240)[0], 1.5)
    for name, light in lights.items():
        one = series.Series(*expose(light, photons=4), "TYX")
        yield name, one.noisy, one.gain
    for name in ("transients_t", "counts_t"):
        one = series.load(data, name)
        yield name, one.noisy, one.gain
    one, gain = _without_a_truth(data / "recordings" / "neurofinder_t.tif")
    yield "neurofinder_t, what varies", one.noisy, gain


def _timed(method: Method, movie: Image) -> tuple[Image, float]:
    started = time.perf_counter()
    return method(movie), time.perf_counter() - started


def _localmd(movie: Image) -> Image:
    from localmd.dataset import PMDDataset
    from localmd.decomposition import localmd_decomposition

    PMDDataset.register(SimpleNamespace)
    last = movie.transpose(1, 2, 0)
    frames = SimpleNamespace(shape=last.shape, get_frames=lambda which: last[..., which])
    with redirect_stdout(io.StringIO()):
        maps, mixing, sizes, traces, noise, mean, shape, order = localmd_decomposition(
            frames, (32, 32), (16, 16), len(movie), min(50, len(movie) // 2)
        )
    varying = np.reshape(maps @ np.asarray((mixing * sizes) @ traces), shape, order=order)
    return varying.transpose(2, 0, 1) * noise + mean


def _pystripe(plane: Image) -> Image:
    from pystripe.core import filter_streaks

    return filter_streaks(plane, sigma=[128, 128], wavelet="db3").astype(float)


def movies(data: Path, verdicts: Verdicts) -> None:
    peers = {"localmd": _localmd} if find_spec("localmd") else {}
    heading("Movie", "Ours", "Plain mean", "Tuned blur", *peers)
    for name, noisy, gain in _movies(data):
        movie = noisy.astype(np.float32)
        best = max(BLURS, key=lambda blur: gain(ndimage.gaussian_filter(movie, blur)))
        methods = [
            lambda movie: n2v.denoise(movie, axes="TYX"),
            lambda movie: np.broadcast_to(movie.mean(0), movie.shape),
            lambda movie, blur=best: ndimage.gaussian_filter(movie, blur),
            *(peers.values() if len(movie) >= 256 else ()),  # It fails on fewer frames.
        ]
        results, times = zip(*(_timed(method, movie) for method in methods), strict=True)
        gains = list(map(gain, results))
        cells = (f"{one:.1f} ({t / times[0]:.2g})" for one, t in zip(gains, times, strict=True))
        row(name, *cells, *[""] * (3 + len(peers) - len(methods)))
        if gains[0] < max(gains[1:]):
            verdicts.missed.append(f"{name}: another method is better")


def repairs(verdicts: Verdicts) -> None:
    heading("Marks", "Frames", "dB lost without repair", "With it")
    worst = 0.0
    for kind, frames in (
        ("row offsets", 1),
        ("row offsets", 24),
        ("fixed column offsets", 24),
        *((f"{fault} pixels", 24) for fault in ("hot", "noisy", "blinking")),
    ):
        left, removed = cost(kind, frames)
        row(kind, frames, f"{left:.2f}", f"{removed:.2f}")
        worst = max(worst, removed / left)
    verdicts.check("the largest share of a mark's cost that is left", worst, most=0.5)
    if find_spec("pystripe"):
        noisy, truth = expose(still(1, 256)[0], photons=10)
        marked, scene = noisy + marks("row offsets", noisy.shape), series.Series(noisy, truth, "YX")
        ours = _timed(n2v.denoise, marked)[1]
        filtered, seconds = _timed(_pystripe, marked)
        lost = scene.gain(n2v.denoise(noisy)) - scene.gain(n2v.denoise(filtered, repair=False))
        print(f"With pystripe first: {lost:.2f} dB lost, in {seconds / ours:.2g} of our time")


if __name__ == "__main__":
    found = Verdicts()
    movies(scoring.arguments(__doc__).data, found)
    repairs(found)
    found.exit()
