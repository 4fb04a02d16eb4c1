"""Whether Measure's error bars are honest, and how fast it is."""

import time
import tracemalloc
from collections.abc import Callable

import numpy as np
import tifffile
from scipy import ndimage

import napari_noise2vst as n2v
import scoring
from scoring import Image
from verdicts import Verdicts, heading, row

SIDE, AREAS = 512, (10, 100, 1000, 10000)
MOVIES = ("series/counts_t", "recordings/resonant_t", "recordings/scmos_t")
Detector = Callable[[Image, np.random.Generator], Image]


def _camera(light: Image, random: np.random.Generator) -> Image:
    return np.rint(2 * random.poisson(light) + random.normal(100, 3, light.shape))


def _emccd(light: Image, random: np.random.Generator) -> Image:
    return random.gamma(random.poisson(light), 30) + random.normal(500, 10, light.shape)


def _afterglow(image: Image) -> Image:
    return ndimage.convolve1d(image, 0.6 * 0.4 ** np.arange(7), -1)


# The background's photons, the detector, its mean response, and what mixes pixels afterwards.
DETECTORS: dict[str, tuple[float, Detector, Callable, Callable]] = {
    "Camera": (10, _camera, lambda light: 2 * light + 100, np.asarray),
    "Counter, 0.1 photons": (0.1, lambda light, r: r.poisson(light), np.asarray, np.asarray),
    "Counter, 2 photons": (2, lambda light, r: r.poisson(light), np.asarray, np.asarray),
    "EMCCD": (1, _emccd, lambda light: 30 * light + 500, np.asarray),
    "Afterglow along rows": (10, _camera, lambda light: 2 * light + 100, _afterglow),
    "Smoothed": (
        10,
        _camera,
        lambda light: 2 * light + 100,
        lambda image: ndimage.gaussian_filter(image, 0.7, axes=(-2, -1)),
    ),
}


def discs(area: int, side: int = SIDE, margin: int = 14) -> Image:
    radius = (area / np.pi) ** 0.5
    pitch = round(2 * radius) + margin
    (row, y), (column, x) = (np.divmod(along, pitch) for along in np.indices((side, side)))
    inside = (np.hypot(y - pitch // 2 - 0.2, x - pitch // 2 - 0.3) <= radius) & (
        np.maximum(row, column) < side // pitch
    )
    return np.where(inside, 1 + row * (side // pitch) + column, 0)


def covered(detector: str, area: int, rows: int = 2000, seed: int = 0) -> tuple[float, float]:
    """The percent of true means, and of true net signals, within twice their error."""
    (photons, expose, response, mixed), random = DETECTORS[detector], np.random.default_rng(seed)
    labels = discs(area)
    heights = np.r_[0, random.uniform(0, 3, labels.max())]
    light = photons * (1 + ndimage.gaussian_filter(heights[labels], 1))
    frames = np.broadcast_to(light, (-(-rows // labels.max()), SIDE, SIDE))
    noisy = mixed(expose(frames, random).astype(np.float32))
    vst = n2v.fit(noisy[0])  # From one image, which is the harder case.
    table = n2v.measure(noisy, labels, vst, axes="TYX")
    true = n2v.measure(noisy[0], labels, vst, denoised=mixed(response(light))).set_index("label")
    mean, net = (
        abs(table[name] - true[f"denoised_{name}"][table.label].to_numpy()) / table[f"{name}_error"]
        for name in ("mean", "net")
    )
    return 100 * np.mean(mean <= 2), 100 * np.mean(net <= 2)


def scatter(movie: Image, area: int) -> tuple[float, float]:
    """Between successive frames, over what the errors predict; of the mean and the net signal."""
    labels, side = np.zeros(movie.shape[1:], int), min(movie.shape[1:])
    labels[:side, :side] = discs(area, side, 8)
    table = n2v.measure(movie, labels, axes="TYX").sort_values(["label", "t"])
    ratios = []
    for name in ("mean", "net"):
        values, errors = (
            table[column].to_numpy().reshape(-1, len(movie)) for column in (name, f"{name}_error")
        )
        scores = np.diff(values) / np.hypot(errors[:, 1:], errors[:, :-1])
        ratios.append(float(np.sqrt(np.nanmean(scores**2))))
    return ratios[0], ratios[1]


def speed(frames: int = 1000) -> tuple[float, float]:
    """The time over scipy's for the means alone, and the memory over the table's own."""
    labels = discs(60, margin=7) * (discs(60, margin=7) <= 1000)
    movie = _camera(
        10 + 20.0 * np.broadcast_to(labels > 0, (10, SIDE, SIDE)), np.random.default_rng(0)
    )
    movie = np.tile(movie.astype(np.uint16), (frames // 10, 1, 1))
    n2v.measure(movie[:2], labels, axes="TYX")
    started = time.perf_counter()
    n2v.measure(movie, labels, axes="TYX")
    ours, started = time.perf_counter() - started, time.perf_counter()
    for frame in movie:
        ndimage.mean(frame, labels, np.arange(1, 1001))
    theirs = time.perf_counter() - started
    tracemalloc.start()
    table = n2v.measure(movie, labels, axes="TYX")
    return ours / theirs, tracemalloc.get_traced_memory()[1] / table.memory_usage().sum()


if __name__ == "__main__":
    data, verdicts = scoring.arguments(__doc__).data, Verdicts()
    heading("Detector", *(f"{area:,} pixels" for area in AREAS))
    every = []
    for name in DETECTORS:
        every += (found := [covered(name, area, 2000 if area < 5000 else 900) for area in AREAS])
        row(name, *("{:.1f}, {:.1f}".format(*one) for one in found))
    heading("Movie", *(f"{area} pixels" for area in AREAS[:2]))
    ratios = []
    for name in MOVIES:
        ratios += (found := [scatter(tifffile.imread(data / f"{name}.tif"), a) for a in AREAS[:2]])
        row(name.split("/")[1], *("{:.2f}, {:.2f}".format(*one) for one in found))
    verdicts.check("the lowest share within twice the error, %", np.min(every), least=93)
    verdicts.check("the highest", np.max(every), most=97)
    verdicts.check(
        "scatter over the errors, farthest from 1", np.abs(np.subtract(ratios, 1)).max(), most=0.15
    )
    slower, larger = speed()
    verdicts.check("1,000 labels in 1,000 frames, times scipy's time", slower, most=1)
    verdicts.check("peak memory, times the table's own", larger, most=1.5)
    verdicts.exit()
