"""How much of a spot's motion and flicker a time-lapse keeps, beside what the raw frames show."""

import itertools

import numpy as np

import napari_noise2vst as n2v
from scoring import Image
from verdicts import heading, row

BACKGROUND, FRAMES, PITCH, PER_SIDE = 15.0, 30, 20, 5
_Y, _X = np.indices((PITCH, PITCH)) - PITCH // 2


def _course(random: np.random.Generator, memory: float) -> Image:
    """For each frame and spot, unit random values that stay alike for `memory` frames."""
    carried, values = (
        np.exp(-1 / memory) if memory else 0,
        random.normal(size=(FRAMES, PER_SIDE**2)),
    )
    for earlier, later in itertools.pairwise(values):
        later[:] = carried * earlier + (1 - carried**2) ** 0.5 * later
    return values


def kept(
    kind: str, z: float, memory: float, width: float = 1.4, peak: float = 10, seed: int = 0
) -> tuple[float, float]:
    """The percent that is kept of a change in "position" or "height", and a measurement's error
    over that on the raw frames. In one raw frame the change is `z` times that error.
    """
    random, height = np.random.default_rng(seed), peak * BACKGROUND**0.5

    def spot(shift: Image | float, scale: Image | float) -> Image:
        return height * scale * np.exp(-(_Y**2 + (_X - shift) ** 2) / (2 * width**2))

    shape = spot(0, 1) * (_X / width**2 if kind == "position" else 1)
    weights = shape / (BACKGROUND + spot(0, 1))
    information = np.sum(weights * shape)
    change = z / information**0.5 * _course(random, memory)[..., None, None]
    truth = BACKGROUND + (spot(change, 1) if kind == "position" else spot(0, 1 + change).clip(0))
    raw, tiled = random.poisson(truth), (FRAMES, PER_SIDE, PER_SIDE, PITCH, PITCH)
    field = raw.reshape(tiled).swapaxes(2, 3).reshape(FRAMES, PER_SIDE * PITCH, -1)
    result = n2v.denoise(field, axes="TYX").reshape(FRAMES, PER_SIDE, PITCH, PER_SIDE, PITCH)
    measured = [
        (one * weights).sum((2, 3))
        for one in (result.swapaxes(2, 3).reshape(raw.shape), raw, truth)
    ]
    ours, theirs, true = (one - one.mean(0) for one in measured)
    errors = [np.std(one - true) for one in (ours, theirs)]
    return 100 * np.sum(ours * true) / np.sum(true**2), errors[0] / errors[1]


if __name__ == "__main__":
    sizes = (1, 2, 3, 6)
    heading("Change", "Alike for, frames", *(f"z of {z}" for z in sizes))
    for kind, memory in itertools.product(("position", "height"), (0, 3, 10)):
        found = (np.mean([kept(kind, z, memory, seed=n) for n in range(2)], 0) for z in sizes)
        row(kind.capitalize(), memory, *("{:.0f} ({:.2f})".format(*one) for one in found))
