"""A generated stack of cells and its noisy exposure, for trying things out."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

CHANNELS = ("nuclei", "fibres", "vesicles")
Floats = NDArray[np.float64]


def _grain(random: np.random.Generator, size: int, width: float) -> Floats:
    field = gaussian_filter(random.normal(size=(size, size)), width)
    return np.asarray(field / field.std())


def _points(places: Floats, weights: Floats, size: int) -> Floats:
    y, x = places.reshape(2, -1)
    counts = np.histogram2d(y, x, size, [[0, size]] * 2, weights=weights.ravel())
    return np.asarray(counts[0])


def cells(size: int = 384, slices: int = 1, seed: int = 0) -> Floats:
    """A noiseless (Z, C, Y, X) stack, from 0 to about 1, sharpest in its middle slice."""
    random = np.random.default_rng(seed)
    per_side = max(1, round(size / 130))
    centres = (np.indices((per_side, per_side)).reshape(2, -1).T + 0.5) * size / per_side
    centres += random.uniform(-22, 22, centres.shape)
    y, x = np.indices((size, size)) + 2 * np.stack([_grain(random, size, 12) for _ in "yx"])
    nuclei, fibres, vesicles = np.zeros((3, size, size))
    for centre in centres:
        angle = random.uniform(0, np.pi)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        along, across = np.tensordot(turn, [y - centre[0], x - centre[1]], 1)
        nuclei += (np.hypot(along / 27, across / 19) < 1) * random.uniform(0.5, 0.9)

        heading = random.uniform(0, 2 * np.pi, (45, 1)) + random.normal(0, 0.04, (45, 130)).cumsum(
            1
        )
        paths = 0.5 * np.stack([np.sin(heading), np.cos(heading)]).cumsum(2)
        paths += centre[:, None, None] + 40 * paths[:, :, :1] + random.normal(0, 5, (2, 45, 1))
        weights = random.uniform(0.2, 1, (45, 1)) * np.sin(np.linspace(0, np.pi, 130))
        fibres += 0.8 * _points(paths, weights, size)

        places = centre[:, None] + random.normal(0, 28, (2, 70))
        vesicles += 9 * _points(places, random.uniform(0.3, 1.2, 70), size)
    chromatin = np.exp(0.22 * _grain(random, size, 2))
    structures = np.stack([nuclei * chromatin, fibres, vesicles])
    haze = gaussian_filter(structures, (0, 9, 9)) * np.array([0.1, 0.4, 1.5])[:, None, None]
    widths = 1.2 + 0.35 * np.abs(np.arange(slices) - (slices - 1) / 2)
    return np.stack([gaussian_filter(structures, (0, w, w)) + haze for w in widths])


def time_lapse(size: int = 384, frames: int = 12, seed: int = 0) -> Floats:
    """A noiseless (T, C, Y, X) series on a drifting stage. Only its vesicles move."""
    random, margin = np.random.default_rng(seed), 2 * frames
    field, series = cells(size + 2 * margin, seed=seed)[0], []
    for frame, (y, x) in enumerate(margin + random.integers(-1, 2, (frames, 2)).cumsum(0)):
        rows, columns = slice(y, y + size), slice(x, x + size)
        series.append(
            [*field[:2, rows, columns], np.roll(field[2], frame - frames // 2, 1)[rows, columns]]
        )
    return np.array(series)


def expose(
    light: Floats, photons: float = 30, gain: float = 8, read_noise: float = 5, seed: int = 0
) -> tuple[NDArray[np.uint16], Floats]:
    """What a camera with an offset of 100 records of `light`, and what it would on average."""
    random = np.random.default_rng(seed)
    mean = photons * (light + 0.03)
    counts = gain * random.poisson(mean) + random.normal(100, read_noise, light.shape)
    return counts.round().clip(0, 65535).astype(np.uint16), gain * mean + 100
