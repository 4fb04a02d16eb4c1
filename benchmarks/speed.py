"""Speed on the CPU, as medians of ratios measured in one run. Needs `pip install ndsafir`."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import tifffile
import torch
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_nl_means

import napari_noise2vst as n2v
import scoring
import series
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.devices import has_bfloat16
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.support.progress import finish
from scoring import seconds
from verdicts import Verdicts, heading, row

Work = Callable[[], object]
denoise = partial(n2v.denoise, device="cpu")
PLANES, STILL_FRAMES, PASSES = 40, 400, 5


def ratio(slow: Work, fast: Work, rounds: int = 5) -> float:
    """The two take turns, so that a change in the machine's load affects both."""
    slow(), fast()
    return statistics.median(seconds(slow) / seconds(fast) for _ in range(rounds))


def planes(pair: scoring.Pair, verdicts: Verdicts) -> None:
    ffdnet, noise = finish(load_denoiser("ffdnet", "cpu")), torch.randn(1, 512, 512)

    def passes() -> None:
        """The first after other work may take twice as long, to get its memory."""
        for _ in range(PASSES):
            ffdnet(noise, Correlation(), torch.tensor([-5.0, 5.0]))

    random = np.random.default_rng(0)
    frames = np.array([random.poisson(pair.truth / 10) for _ in range(STILL_FRAMES)], np.uint16)
    short = partial(denoise, frames[:PLANES], n2v.fit(frames[:PLANES], axes="TYX"), axes="TYX")
    works = {
        "each plane, alone": (partial(short, neighbours=False), PLANES, 7),
        "each frame of a short series": (short, PLANES, 4.5),
        "each still frame, with the fit": (partial(denoise, frames, axes="TYX"), STILL_FRAMES, 7),
    }
    for what, (work, count, least) in works.items():
        times = count / PASSES * ratio(passes, work, 5 if count == PLANES else 3)
        verdicts.check(f"{what}, times faster than FFDNet", times, least=least)
    if has_bfloat16():
        with patch.dict(os.environ, NOISE2VST_FLOAT32="1"):
            for what, (work, count, _) in list(works.items())[:2]:
                print(f"       {what}, in float32: {count / PASSES * ratio(passes, work, 3):.2g}")


def the_command(image: scoring.Image, verdicts: Verdicts) -> None:
    def python(*arguments: str) -> Work:
        return partial(
            subprocess.run, [sys.executable, *arguments], check=True, capture_output=True
        )

    with tempfile.TemporaryDirectory() as folder:
        tifffile.imwrite(source := f"{folder}/in.tif", image)
        options = (source, "-o", f"{folder}/out.tif", "--overwrite", "--device", "cpu")
        times = ratio(
            python("-m", "napari_noise2vst", "denoise", *options), python("-c", "import torch")
        )
    verdicts.check("one TIFF by the command, times importing torch", times, most=1.6)


@contextmanager
def busy(processes: int) -> Iterator[None]:
    with ExitStack() as running:
        for _ in range(processes):
            process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            running.enter_context(process)
            running.callback(process.kill)
        time.sleep(0.3)
        yield


def beside_others(image: scoring.Image, verdicts: Verdicts) -> None:
    def typical() -> float:
        return statistics.median(seconds(lambda: denoise(image)) for _ in range(7))

    idle, threads = typical(), torch.get_num_threads()
    with busy(1):
        verdicts.check("beside one busy process, times idle", typical() / idle, most=2)
    with busy(4):
        ours = typical()
        torch.set_num_threads(1)
        verdicts.check("beside four, times one thread", ours / typical(), most=1.3)
        torch.set_num_threads(threads)


def _tuned(
    pair: scoring.Pair, method: Callable[[float], scoring.Image], values: tuple[float, ...]
) -> Work:
    return partial(method, max(values, key=lambda value: pair.score(method(value))))


def rivals(pair: scoring.Pair, verdicts: Verdicts) -> None:
    image = pair.noisy.astype(np.float32)
    methods = {
        "Defaults": partial(denoise, pair.noisy),
        "Fast recipe, ffdnet": partial(denoise, pair.noisy, denoiser="ffdnet"),
        "Non-local means, tuned on the truth": _tuned(
            pair, partial(denoise_nl_means, image, 5, 6), (15, 20, 25, 30, 40)
        ),
        "Gaussian blur, tuned on the truth": _tuned(
            pair, partial(gaussian_filter, image), (0.8, 1, 1.2, 1.4, 1.6, 2)
        ),
    }
    before = [seconds(methods["Defaults"]) for _ in range(5)]
    started = time.perf_counter()
    by_paper = denoise(pair.noisy, recipe="paper", denoiser="ffdnet")
    paper = time.perf_counter() - started
    ours = statistics.median(before + [seconds(methods["Defaults"]) for _ in range(5)])
    verdicts.check("fit and denoise, times faster than the paper's recipe", paper / ours, least=350)
    heading(f"Method on {pair.name}", f"Time, defaults = 1 ({ours:.2f} s)", "PSNR")
    row("Paper's recipe, ffdnet", f"{paper / ours:.3g}", f"{pair.score(by_paper):.2f}")
    for name, method in methods.items():
        row(name, f"{ratio(method, methods['Defaults'], 3):.2g}", f"{pair.score(method()):.2f}")


def nd_safir(one: series.Series) -> scoring.Image:
    """With 4 iterations, under the true transform. Its own inverse is biased, and scores less."""
    from ndsafir import denoise_gaussian

    gain, offset = series.noise_line(one.noisy, one.truth)
    counts = one.noisy / gain + offset / gain**2
    stabilised = scoring.anscombe(counts.clip(-3 / 8)).astype(np.float32)
    result = denoise_gaussian(stabilised, axes=one.axes, noise_std=1.0, max_iter=4)
    return gain * scoring.from_anscombe(result) - offset / gain


def rivals_on_series(named: dict[str, series.Series]) -> None:
    heading("Series", "Gain, dB", "ND-SAFIR's", "Its time, ours = 1")
    for name, one in named.items():
        marks, gains = [time.perf_counter()], []
        for method in (lambda one: denoise(one.noisy, axes=one.axes), nd_safir):
            gains.append(one.gain(method(one)))
            marks.append(time.perf_counter())
        ours, theirs = (end - start for start, end in itertools.pairwise(marks))
        row(name, *(f"{gain:.2f}" for gain in gains), f"{theirs / ours:.0f}")


if __name__ == "__main__":
    options = scoring.arguments(__doc__, quick="leave out the paper's recipe and ND-SAFIR")
    fish, checked = scoring.load(options.data, "Confocal_FISH_1"), Verdicts()
    instructions = torch.backends.cpu.get_cpu_capability() + " with BF16" * has_bfloat16()
    print(f"torch {torch.__version__} on {torch.get_num_threads()} threads, {instructions}")
    planes(fish, checked)
    the_command(fish.noisy, checked)
    beside_others(fish.noisy, checked)
    if not options.quick:
        rivals(fish, checked)
        rivals_on_series(
            {name: series.load(options.data, name) for name in ("nuclei_z", "transients_t")}
        )
    checked.exit()
