"""Speed on the CPU, as medians of ratios measured in one run."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_nl_means
from torch.utils.flop_counter import FlopCounterMode

import napari_noise2vst as n2v
import scoring
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.support.progress import finish
from verdicts import Verdicts, heading, row

Work = Callable[[], object]
ON_CPU = {"device": "cpu"}


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ratio(slow: Work, fast: Work, rounds: int = 5) -> float:
    """The two take turns, so that a change in the machine's load affects both."""
    slow(), fast()
    return statistics.median(seconds(slow) / seconds(fast) for _ in range(rounds))


def one_pass(name: str) -> Work:
    denoiser, image = finish(load_denoiser(name, "cpu")), torch.randn(1, 512, 512)
    return lambda: denoiser(image, Correlation(), torch.tensor([-5.0, 5.0]))


def ratios(image: scoring.Image, verdicts: Verdicts) -> None:
    vst = n2v.fit(image, **ON_CPU)
    ten = np.stack([image] * 10)
    ffdnet = one_pass("ffdnet")
    faster = ratio(ffdnet, lambda: n2v.denoise(ten, vst, axes="TYX", **ON_CPU))
    verdicts.check("each further plane, times faster than FFDNet", len(ten) * faster, least=4)
    faster = ratio(ffdnet, lambda: n2v.denoise(image, vst, **ON_CPU), 9)
    print(f"       a lone plane, with the check of the fit: {faster:.3g}")

    stack = np.tile(image, (100, 4, 4))
    slower = ratio(lambda: n2v.fit(stack, axes="TYX", **ON_CPU), lambda: n2v.fit(image, **ON_CPU))
    verdicts.check("fit on 100 x 2048 x 2048, times one 512 x 512", slower, most=2)

    large, small = np.tile(image, (8, 8)), np.stack([image] * 64)
    slower = ratio(
        lambda: n2v.denoise(large, vst, **ON_CPU),
        lambda: n2v.denoise(small, vst, axes="TYX", **ON_CPU),
        3,
    )
    verdicts.check("time per pixel at 4096, times that at 512", slower, most=1.3)

    builtin, matrix = one_pass("builtin"), torch.randn(2048, 2048)
    with FlopCounterMode(display=False) as counter:
        builtin()
    share = counter.get_total_flops() / (2 * 2048**3) * ratio(lambda: matrix @ matrix, builtin, 9)
    print(f"       the network's share of the matrix-multiply rate: {share:.0%}")


def _tuned(
    pair: scoring.Pair, method: Callable[[float], scoring.Image], values: tuple[float, ...]
) -> Work:
    best = max(values, key=lambda value: pair.score(method(value)))
    return lambda: method(best)


def rivals(pair: scoring.Pair, verdicts: Verdicts) -> None:
    image = pair.noisy.astype(np.float32)
    methods = {
        "Defaults": lambda: n2v.denoise(pair.noisy, **ON_CPU),
        "Fast recipe, ffdnet": lambda: n2v.denoise(pair.noisy, denoiser="ffdnet", **ON_CPU),
        "Non-local means, tuned on the truth": _tuned(
            pair, lambda h: denoise_nl_means(image, 5, 6, h), (15, 20, 25, 30, 40)
        ),
        "Gaussian blur, tuned on the truth": _tuned(
            pair, lambda width: gaussian_filter(image, width), (0.8, 1, 1.2, 1.4, 1.6, 2)
        ),
    }
    before = [seconds(methods["Defaults"]) for _ in range(4)]
    started = time.perf_counter()
    by_paper = n2v.denoise(pair.noisy, recipe="paper", denoiser="ffdnet", **ON_CPU)
    paper = time.perf_counter() - started
    ours = statistics.median(before + [seconds(methods["Defaults"]) for _ in range(4)])
    verdicts.check("fit and denoise, times faster than the paper's recipe", paper / ours, least=100)
    heading(f"Method on {pair.name}", f"Time, defaults = 1 ({ours:.2f} s)", "PSNR")
    row("Paper's recipe, ffdnet", f"{paper / ours:.3g}", f"{pair.score(by_paper):.2f}")
    for name, method in methods.items():
        row(
            f"{name}", f"{ratio(method, methods['Defaults'], 3):.2g}", f"{pair.score(method()):.2f}"
        )


if __name__ == "__main__":
    options = scoring.arguments(__doc__, quick="leave out the paper's recipe and the dock")
    fish, verdicts = scoring.load(options.data, "Confocal_FISH_1"), Verdicts()
    print(f"torch {torch.__version__} on {torch.get_num_threads()} threads")
    ratios(fish.noisy, verdicts)
    if not options.quick:
        rivals(fish, verdicts)
        # A process of its own, in which torch is not loaded yet.
        dock = subprocess.run([sys.executable, Path(__file__).with_name("dock.py")], check=False)
        verdicts.check("exit code of the dock's benchmark", dock.returncode, least=0, most=0)
    verdicts.exit()
