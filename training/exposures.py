"""Fresh exposures of generated scenes. Worker processes make them, each from its own seed."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.utils.data import Dataset

from colours import colour_image
from detectors import MARGIN, exposed
from draws import Draws, between, happens, index, log_between
from napari_noise2vst.networks.filters import halved
from patterns import patterned
from scenes import drawings, scenes
from series import series

SCENE_SIZE, SCENES_AT_ONCE = 160, 23
PLANE_CROP, SERIES_CROP, COLOUR_CROP, FRAMES = 128, 88, 80, 28
PLANES_AT_ONCE = 6
BRIGHT_SHARE, UNDERSAMPLED_SHARE = 0.1, 0.08
Exposure = dict[str, Tensor]  # By name, with one row for each example.


def library_of(count: int) -> Tensor:
    """About `count` scenes; one in sixteen is a pixel-sharp drawing."""
    at_once = SCENES_AT_ONCE * (1 if torch.get_default_device().type == "cpu" else 10)
    makers = [drawings if n % 16 == 15 else scenes for n in range(-(-count // at_once))]
    return torch.cat([make(at_once, SCENE_SIZE).half() for make in makers]).cpu()


def _crop(library: Tensor, side: int) -> Tensor:
    top, left = index(SCENE_SIZE - side + 1), index(SCENE_SIZE - side + 1)
    crop = library[index(len(library)), top : top + side, left : left + side].float()
    return crop.rot90(index(4)).flip(index(2))


def _named(noisy: Tensor, clean: Tensor, correlation: Tensor) -> Exposure:
    return {"noisy": noisy, "clean": clean, "correlation": correlation}


def _planes(library: Tensor) -> Exposure:
    pick = partial(_crop, library, PLANE_CROP + 2 * MARGIN)

    def lit() -> Tensor:
        if happens(UNDERSAMPLED_SHARE):  # Four side by side, as a weak lens or binning gives.
            four = torch.cat([torch.cat([pick(), pick()], 1) for _ in "yy"])
            return halved(four)[None] * log_between(1, 60)
        if happens(BRIGHT_SHARE):
            return patterned(pick()[None] * log_between(3, 60), pick(), often=10)
        return patterned(pick()[None], pick())

    return _named(*exposed(torch.stack([lit() for _ in range(PLANES_AT_ONCE)])))


def _present() -> Tensor:
    """Which pixels the neighbours have: shifts, blank rows and blank planes take some away."""
    d = Draws(FRAMES, SERIES_CROP)
    present = torch.ones(FRAMES, SERIES_CROP, SERIES_CROP, dtype=torch.bool)
    if happens(0.15):
        for line in d.grid():
            moved = line + log_between(1, 16) * d.uniform(-1, 1)
            present &= (moved >= 0) & (moved < SERIES_CROP)
    if happens(0.05):
        blank = d.chance(0.3) * d.uniform(0, 20)
        present &= (d.grid()[0] - d.uniform(0, SERIES_CROP)).abs() > blank
    if happens(0.05):
        present &= Draws(1, SERIES_CROP).smooth(2, 10) < between(1, 2.5)
    return present & ~d.chance(happens(0.1) * between(0, 0.5))


def _series(library: Tensor) -> Exposure:
    pick = partial(_crop, library, side := SERIES_CROP + 2 * MARGIN)
    light = patterned(series(FRAMES, side, pick), pick())
    return _named(*exposed(light[None])) | {"present": _present()[None]}


def _colours(library: Tensor) -> Exposure:
    pick = partial(_crop, library, side := COLOUR_CROP + 2 * MARGIN)
    return _named(*exposed(log_between(1, 4) * colour_image(side, pick)[None]))


@dataclass(frozen=True)
class Exposures(Dataset[list[Exposure]]):
    """Each item has planes, series and colour images, from `draws` scenes or more of each."""

    library: Tensor
    seed: int
    draws: int

    def __getitem__(self, number: int) -> list[Exposure]:
        torch.default_generator.manual_seed(self.seed * 2**24 + number)
        torch.set_flush_denormal(True)  # The far tails of blurs would slow a CPU severalfold.
        kinds = (
            [make(self.library) for _ in range(self.draws)] for make in (_planes, _series, _colours)
        )
        return [{name: torch.cat([one[name] for one in k]) for name in k[0]} for k in kinds]
