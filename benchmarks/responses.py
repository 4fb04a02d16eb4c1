"""Detectors whose response is bent: the learned transform against one that knows the response."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import napari_noise2vst as n2v
from napari_noise2vst.specimen import cells
from scoring import psnr
from verdicts import Verdicts

Floats = NDArray[np.float64]
RESPONSES: dict[str, Callable[[Floats], Floats]] = {
    "inverted": lambda photons: 255 - photons,
    "logarithmic": lambda photons: 100 * np.log1p(np.maximum(photons, -4) / 5),
    "S-shaped": lambda photons: 200 / (1 + np.exp((40 - photons) / 18)),
    "kneed": lambda photons: np.minimum(photons, 30 + (photons - 30) / 6),
}


def shortfall(name: str, size: int = 512, seed: int = 0) -> float:
    """In dB, behind undoing the response, denoising, and applying it again."""
    random, respond = np.random.default_rng(seed), RESPONSES[name]
    light = 4 + 60 * cells(size, seed=seed)[0].sum(0)
    photons = random.poisson(light) + random.normal(0, 1, light.shape)
    # A result keeps the raw mean, so the response is applied again as its mean over the noise.
    levels = np.linspace(0, 1.2 * light.max(), 200)
    draws = random.poisson(levels, (20_000, 200)) + random.normal(0, 1, (20_000, 1))
    expected, knowing = np.interp([light, n2v.denoise(photons)], levels, respond(draws).mean(0))
    return psnr(knowing, expected, 1) - psnr(n2v.denoise(respond(photons)), expected, 1)


if __name__ == "__main__":
    verdicts = Verdicts()
    for response in RESPONSES:
        behind = np.mean([shortfall(response, seed=seed) for seed in range(3)])
        verdicts.check(f"{response} response, dB behind knowing it", behind, most=0.1)
    verdicts.exit()
