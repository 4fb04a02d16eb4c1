"""Specimen as fine as the noise: sharp spots, and the edges of a bright, undersampled image.

It would pass for photons, and be smoothed away. But noise fills a block evenly, and where photons
are too few for that, each of them falls on one pixel.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.noise.blocks import FINE, FINER, FINEST, SIDE, Blocks
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.spectrum import MIDDLE
from napari_noise2vst.noise.variance import flat_blocks

_CONCENTRATED = 4.5  # The kurtosis of the finest detail. Gaussian noise has 3.3, a spot 8 or more.
_SLOPED = 1.2  # Middling over fine energy along an axis: 2 for a spot half a pixel wide.
_TEXTURED = 3.0  # Middling over the finest energy. FMD's flat blocks stay below it.
_LEVEL, _CHANCE = 1.15, 1.0  # White noise stays within the first and the second's standard error.
_EVEN = 0.55  # The deviation of the log energy between blocks: 0.4 for noise.
_FEW_PHOTONS = 3.0  # A pixel, were it noise. With more, as on a bright bead, it is.


def is_wider_than_a_pixel(energies: NDArray[np.float32]) -> bool:
    """Along both axes: a scanner's electronics smear a photon along one."""
    spectrum = energies.mean(0, np.float64) + 1e-30
    for along in (spectrum, spectrum.T):
        slopes = [half[1:4].mean() / half[5:].mean() for half in np.hsplit(along, 2)]
        if np.abs(np.log(slopes)).max() < np.log(_SLOPED + _CHANCE / np.sqrt(len(energies))):
            return False
    return True


def is_concentrated(energies: Floats, kurtoses: Floats) -> bool:
    return bool(np.sum(kurtoses * energies**2) > _CONCENTRATED * np.sum(energies**2))


def show_specimen(blocks: Blocks, is_raw: bool) -> list[bool]:
    """For each group, whether even its finest detail is no noise."""
    if blocks.kurtoses is None or blocks.energy.shape[1:] != (SIDE, SIDE):
        return [False] * len(blocks.groups)
    band, found = blocks.frequency > FINE, []
    fine, coarse = map(blocks.mean_energy, (band, ~band & (blocks.frequency > 0)))
    for group in blocks.groups:
        flat = flat_blocks(fine[group], coarse[group])
        light = blocks.means[group][flat].mean() - blocks.means[blocks.groups[0]].mean()
        found.append(
            light**2 < _FEW_PHOTONS * fine[group][flat].mean()
            and is_concentrated(fine[group][flat], blocks.kurtoses[group][flat])
            and (is_raw or is_wider_than_a_pixel(blocks.energy[group]))
        )
    return found


def is_level(corner: Floats, beside: Floats) -> bool:
    """Whether the spectrum has stopped falling, given each block's energy in its last two bands."""
    return bool(beside.mean() <= corner.mean() * (_LEVEL + _CHANCE / np.sqrt(len(corner))))


def is_even(energies: Floats) -> bool:
    return bool(np.log(energies + 1e-30).std() <= _EVEN)


def hide_white_noise(blocks: Blocks) -> list[bool]:
    """For each group, whether texture reaches the finest cosines, where white noise is measured."""
    if blocks.energy.shape[1:] != (SIDE, SIDE):
        return [False] * len(blocks.groups)
    frequency, found = blocks.frequency, []
    bands = (
        frequency > FINE,
        (frequency <= FINE) & (frequency > 0),
        MIDDLE,
        frequency > FINEST,
        (frequency > FINER) & (frequency <= FINEST),
    )
    energies = np.array([blocks.mean_energy(band) for band in bands])
    for group in blocks.groups:
        _, _, middle, corner, beside = energies[:, group][:, flat_blocks(*energies[:2, group])]
        is_textured = middle.mean() > _TEXTURED * corner.mean()
        found.append(
            is_textured and not (is_level(corner, beside) and is_even((corner + beside) / 2))
        )
    return found


def hide_the_floor(tapered: Blocks, band: NDArray[np.bool_]) -> list[bool]:
    """For each group, whether spots reach the `band` between a pattern's peaks."""
    floor, rest = map(tapered.mean_energy, (band, ~band & (tapered.frequency > 0)))
    return [
        not is_even(floor[group][flat_blocks(floor[group], rest[group])])
        for group in tapered.groups
    ]


def without(blocks: Blocks, dropped: Sequence[bool]) -> Blocks:
    """If all groups are `dropped` the quietest stays, since the noise is at most what it holds."""
    kept = tuple(compress(blocks.groups, np.logical_not(dropped)))
    if not kept:
        finest = blocks.mean_energy(blocks.frequency > FINEST)
        kept = (min(blocks.groups, key=lambda group: np.median(finest[group])),)
    return replace(blocks, groups=kept)


def at_like_brightness(verdicts: Sequence[bool], judged: Blocks, others: Blocks) -> list[bool]:
    """The `verdicts` on the groups of `judged`, for those of `others`."""
    edges = [judged.means[group.start] for group in judged.groups[1:]]
    middles = [others.means[(group.start + group.stop) // 2] for group in others.groups]
    return [verdicts[number] for number in np.searchsorted(edges, middles)]
