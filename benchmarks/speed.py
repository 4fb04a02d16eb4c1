"""Speed on the CPU, as medians of ratios measured in one run. Needs `pip install ndsafir`."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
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
from verdicts import Verdicts, heading, row

Work = Callable[[], object]
denoise = partial(n2v.denoise, device="cpu")
PLANES = 40


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ratio(slow: Work, fast: Work, rounds: int = 5) -> float:
    """The two take turns, so that a change in the machine's load affects both."""
    slow(), fast()
    return statistics.median(seconds(slow) / seconds(fast) for _ in range(rounds))


def planes(pair: scoring.Pair, verdicts: Verdicts) -> None:
    ffdnet, noise = finish(load_denoiser("ffdnet", "cpu")), torch.randn(1, 512, 512)
    one_pass = partial(ffdnet, noise, Correlation(), torch.tensor([-5.0, 5.0]))
    frames = np.random.default_rng(0).poisson(pair.truth / 10, (PLANES, 512, 512)).astype(np.uint16)
    vst = n2v.fit(frames, axes="TYX", device="cpu")
    precisions = {"float32": (4.4, 3)} | ({"bfloat16": (8, 6)} if has_bfloat16() else {})
    for precision, needed in precisions.items():
        with patch.dict(os.environ, NOISE2VST_FLOAT32="1" * (precision == "float32")):
            for neighbours, least in zip((False, True), needed, strict=True):
                work = partial(denoise, frames, vst, axes="TYX", neighbours=neighbours)
                verdicts.check(
                    f"each plane, {neighbours=}, {precision}, times faster than FFDNet",
                    PLANES * ratio(one_pass, work),
                    least=least,
                )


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
    verdicts.check("fit and denoise, times faster than the paper's recipe", paper / ours, least=300)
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
    beside_others(fish.noisy, checked)
    if not options.quick:
        rivals(fish, checked)
        rivals_on_series(
            {name: series.load(options.data, name) for name in ("nuclei_z", "transients_t")}
        )
    checked.exit()
