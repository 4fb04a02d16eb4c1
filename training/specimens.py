"""Light for the noise estimator: above all, specimens whose detail could pass for noise."""

from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from patterns import patterned

Image = NDArray[np.float32]
Option = TypeVar("Option")


class Dice:
    """A seeded generator with the draws that are needed most."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def between(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def log_between(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.random.random())

    def happens(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def index(self, count: int) -> int:
        return int(self.random.integers(count))

    def one_of(self, shares: dict[Option, float]) -> Option:
        edges = np.cumsum(list(shares.values()))
        return list(shares)[np.searchsorted(edges, self.between(0, edges[-1]))]

    def white(self, *shape: int) -> Image:
        return self.random.standard_normal(shape, np.float32)

    def grain(self, side: int, width: float) -> Image:
        """A unit Gaussian field."""
        step = max(1, int(width / 2))
        field = ndimage.gaussian_filter(self.white(*[side // step + 2] * 2), width / step)
        if step > 1:
            field = resized(field, step, "bicubic")
        field = field[:side, :side]
        return (field - field.mean()) / field.std()


def resized(images: Image, factor: float, mode: str) -> Image:
    batch = torch.from_numpy(np.ascontiguousarray(images)).view(-1, 1, *images.shape[-2:])
    larger = torch.nn.functional.interpolate(batch, scale_factor=factor, mode=mode).numpy()
    return larger.reshape(*images.shape[:-2], *larger.shape[-2:])


def _tiled(dice: Dice, library: Image, side: int, shrink: int = 1) -> Image:
    """Scenes side by side, binned or with only every few pixels kept."""
    size, is_binned = library.shape[1] // shrink, dice.happens(0.75)
    same, count = dice.happens(0.6) and dice.index(len(library)), -(-side // size)

    def tile() -> Image:
        scene = np.rot90(library[same or dice.index(len(library))], dice.index(4))
        scene = scene[: size * shrink, : size * shrink]
        if not is_binned or shrink == 1:
            return scene[::shrink, ::shrink]
        rows = sum(scene[y::shrink] for y in range(shrink))
        return sum(rows[:, x::shrink] for x in range(shrink)) / shrink**2

    whole = np.block([[tile() for _ in range(count)] for _ in range(count)])
    top, left = (dice.index(len(whole) - side + 1) for _ in "yx")
    return whole[top : top + side, left : left + side]


def _ordinary(dice: Dice, library: Image, side: int) -> Image:
    scene = _tiled(dice, library, side)
    if dice.happens(0.3):
        scene = scene + dice.log_between(0.1, 3) * _outline(dice, side) * _tiled(
            dice, library, side
        )
    return scene


def _undersampled(dice: Dice, library: Image, side: int) -> Image:
    scene = _tiled(dice, library, side, 2 + dice.index(3))
    if dice.happens(0.6):
        roughness = dice.log_between(0.03, 0.5)
        fine = dice.grain(side, dice.between(0.2, 0.7)) + dice.between(0, 1.5) * dice.grain(
            side, 1.2
        )
        scene = scene * np.exp(roughness * fine / fine.std())
    return scene


def _crowded(dice: Dice, library: Image, side: int) -> Image:
    """Small grainy cells through a weak lens, whose gaps are narrower than a block."""
    scene = _undersampled(dice, library, side)
    bodies = np.exp(dice.between(0.6, 1.8) * dice.grain(side, dice.log_between(2.5, 7)))
    bodies = (bodies - dice.happens(0.7) * np.quantile(bodies, dice.between(0.1, 0.45))).clip(0)
    grain = np.exp(dice.between(0.08, 0.5) * dice.grain(side, dice.between(0.2, 0.6)))
    scene = (scene + dice.log_between(0.01, 1) * scene.mean()) * np.tanh(bodies / 4) * grain
    return scene / (np.quantile(scene, 0.99) + 1e-9)


def _from_afar(dice: Dice, library: Image, side: int) -> Image:
    """Nuclei of a few pixels, in clusters, on a dim ground that has a faint grain of its own."""
    width, crowding = dice.log_between(0.5, 1.2), dice.grain(side, dice.log_between(4, 25))
    count = max(1, int(dice.log_between(0.01, 0.15) / width**2 * side**2))
    places = dice.random.integers(4 * side**2, size=count)
    is_kept = crowding[places // (4 * side), places % (2 * side) // 2] > dice.between(-1.5, 0.7)
    heights = np.exp(dice.between(0.2, 0.8) * dice.white(count)) * is_kept
    points = np.bincount(places, heights, 4 * side**2).reshape(2 * side, -1).astype("f4")
    bodies = ndimage.gaussian_filter(points, 2 * width) * (8 * np.pi * width**2)
    bodies = bodies ** dice.between(1, 1.8) * np.exp(dice.between(0, 0.3) * dice.grain(2 * side, 1))
    ground = np.exp(dice.log_between(0.02, 0.3) * dice.grain(side, dice.log_between(1, 10)))
    ground *= 1 + dice.log_between(0.005, 0.08) * dice.grain(side, dice.between(0.3, 0.8))
    return bodies.reshape(side, 2, side, 2).mean((1, 3)) + dice.log_between(0.01, 0.3) * ground


def _beads(dice: Dice, side: int, density: float, width: float) -> Image:
    finer = 1 if dice.happens(0.3) else 2
    count, size = max(1, int(density * side**2)), finer * side
    heights = np.exp(dice.log_between(0.05, 0.8) * dice.white(count)) if dice.happens(0.7) else None
    points = np.bincount(dice.random.integers(size**2, size=count), heights, size**2)
    beads = ndimage.gaussian_filter(points.reshape(size, size).astype("f4"), finer * width)
    return beads[::finer, ::finer] * (2 * np.pi * (finer * width) ** 2)


def _spots(dice: Dice, library: Image, side: int) -> Image:
    width = dice.log_between(0.38, 0.8) if dice.happens(0.6) else dice.log_between(0.8, 2.5)
    ground = _tiled(dice, library, side) if dice.happens(0.3) else 1
    level = dice.log_between(0.02, 2) if dice.happens(0.7) else dice.log_between(1e-5, 0.02)
    return _beads(dice, side, dice.log_between(2e-4, 0.03), width) + level * ground


def _faint_spots(dice: Dice, side: int, ground: Image) -> Image:
    """In photons: a few deviations high and hardly wider than a pixel, like stray photons."""
    spots = _beads(dice, side, dice.log_between(4e-4, 0.015), dice.log_between(0.42, 0.8))
    return dice.log_between(3, 40) * np.sqrt(ground + 1) * spots


def _carpet(dice: Dice, library: Image, side: int) -> Image:
    """Grain that fills the field, which only a range of brightness could tell from noise."""
    width = dice.log_between(0.45, 1.4)
    if dice.happens(0.75):
        scene = _beads(dice, side, dice.log_between(0.015, 1.2), width) + dice.log_between(0.01, 3)
        return scene / scene.mean()
    return (1 + dice.log_between(0.04, 0.4) * dice.grain(side, width)).clip(0)


def still_grain(dice: Dice, library: Image, side: int) -> Image:
    """So fine that only another frame can tell it from noise."""
    grain = (1 + dice.log_between(0.03, 0.4) * dice.grain(side, dice.between(0.2, 0.6))).clip(0)
    return grain * (_tiled(dice, library, side) + 0.2 if dice.happens(0.4) else 1)


def _plain(dice: Dice, library: Image, side: int) -> Image:
    """Nothing, a ramp, or soft shapes."""
    kind = dice.between(0, 1)
    if kind < 0.25:
        return 1 + dice.happens(0.5) * dice.between(0, 1) * np.linspace(-1, 1, side) * np.ones(
            (side, 1)
        )
    if kind < 0.5:
        return _beads(dice, side, dice.log_between(5e-5, 1e-3), dice.log_between(2, 7))
    field = dice.grain(side, dice.log_between(2, 12)) - dice.between(-0.5, 1.2)
    if kind < 0.8:
        return field.clip(0)
    return ndimage.gaussian_filter((field > 0).astype("f4"), dice.between(0.3, 2))


def _outline(dice: Dice, side: int) -> Image:
    depth = dice.grain(side, dice.log_between(8, 30)) + dice.between(-1, 1)
    return (0.5 + depth * dice.log_between(0.5, 10)).clip(0, 1)


def specimen(dice: Dice, library: Image, side: int, is_in_a_series: bool) -> Image:
    """The photons that each pixel expects."""
    shares = {_ordinary: 42, _undersampled: 19, _crowded: 12, _spots: 14, _carpet: 15, _plain: 9}
    make = dice.one_of(shares | {_from_afar: 7, still_grain: 10 * is_in_a_series})
    scene = make(dice, library, side).astype("f4")
    if make not in (_carpet, _crowded) and dice.happens(0.25):
        scene = scene * (_outline(dice, side) + dice.happens(0.7) * dice.log_between(0.003, 0.3))
    if dice.happens(0.15):
        scene = scene * np.exp(dice.log_between(0.03, 0.6) * dice.grain(side, side / 4))
    if make in (_ordinary, _plain) and dice.happens(0.3):  # On a ground without a photon.
        scene = (scene - np.quantile(scene, dice.between(0.2, 0.8))).clip(0)
    elif dice.happens(0.8):
        scene = scene + dice.log_between(0.003, 0.03 if make is _crowded else 0.6) * (
            make is not _spots
        )
    often = {_spots: 9, _carpet: 9, _plain: 6, _undersampled: 3, _crowded: 6}.get(make, 2)
    bright = {_ordinary: 0.15, _plain: 0.3, _spots: 0.5}.get(make, 0.65)
    ranges = {(0.01, 1): 0.2 * (1 - bright), (1, 150): 0.8 * (1 - bright), (100, 3e4): bright}
    scene = scene.clip(0) * dice.log_between(*dice.one_of(ranges))
    if dice.happens(0.09):
        scene = scene * dice.happens(0.3) + dice.log_between(1, 500)
        scene += _faint_spots(dice, side, scene)
    light = torch.from_numpy(scene.astype("f4"))
    return patterned(light[None], (light / (light.mean() + 1e-9)).mT, often)[0].numpy().clip(0)
