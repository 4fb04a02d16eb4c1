"""Specimen as fine as the noise: sharp spots, and the edges of a bright, undersampled image.

It would pass for photons, and be smoothed away. But noise fills a block evenly, and where photons
are too few for that, each of them falls on one pixel.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from napari_noise2vst.noise.blocks import FINE, FINER, FINEST, SIDE, Blocks
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.spectrum import MIDDLE
from napari_noise2vst.noise.variance import flat_blocks

_CONCENTRATED = 4.5  # The kurtosis of the finest detail. Gaussian noise has 3.3, a spot 8 or more.
_SLOPED = 1.45  # Middling over fine energy: 2 for a spot half a pixel wide, 1.3 for a faint one.
_TEXTURED = 3.0  # Middling over the finest energy. FMD's flat blocks stay below it.
_LEVEL, _CHANCE = 1.15, 1.0  # White noise stays within the first and the second's standard error.
_EVEN = 0.55  # The deviation of the log energy between blocks: 0.4 for noise.
_VALLEY = 0.5  # In log energy: stripes on a few beads make one, too small a share to be a pattern.
_ALIKE = 0.1  # Of the variance. Weaker groups have no say in a common spectrum.
_ABOVE_THE_REST, _RIMS = 2.0, 1.25  # Times the quietest group's variance.
_FEW_PHOTONS = 3.0  # A pixel, were it noise. With more, as on a bright bead, it is.


def are_wider_than_a_pixel(energies: NDArray[np.float32]) -> bool:
    """Along both axes: a scanner's electronics smear a photon along one.

    Each is judged among the fine cosines of the other, which a specimen's shapes do not reach.
    """
    spectrum = energies.mean(0, np.float64) + 1e-30
    slopes = [along[1:4, 4:].mean() / along[5:, 4:].mean() for along in (spectrum, spectrum.T)]
    return bool(np.abs(np.log(slopes)).min() > np.log(_SLOPED + _CHANCE / np.sqrt(len(energies))))


def are_torn_between_lines(energies: NDArray[np.float32]) -> bool:
    """Offset scan lines make a spot's spectrum a saddle. A photon's has one slope throughout."""
    spectrum = energies.mean(0, np.float64) + 1e-30
    enough = _SLOPED + _CHANCE / np.sqrt(len(energies))
    slopes = (along[1:4].mean(0) / along[5:].mean(0) for along in (spectrum, spectrum.T))
    return any(slope[6:].mean() < 1 / enough and slope[1:4].mean() > 1 for slope in slopes)


def is_concentrated(energies: Floats, kurtoses: Floats) -> bool:
    return bool(np.sum(kurtoses * energies**2) > _CONCENTRATED * np.sum(energies**2))


def has_few_photons(
    blocks: Blocks, group: slice, flat: NDArray[np.bool_], energies: Floats
) -> bool:
    """Were the `energies` of the group's `flat` blocks photon noise."""
    light = blocks.means[group][flat].mean() - blocks.means[blocks.groups[0]].mean()
    return bool(light**2 < _FEW_PHOTONS * energies[group][flat].mean())


def show_specimen(blocks: Blocks, is_patterned: bool) -> list[bool]:
    """For each group, whether even its finest detail is no noise. A pattern hides widths."""
    if blocks.kurtoses is None or blocks.energy.shape[1:] != (SIDE, SIDE):
        return [False] * len(blocks.groups)
    band, rows = blocks.frequency > FINE, []
    fine, coarse = map(blocks.mean_energy, (band, ~band & (blocks.frequency > 0)))
    for group in blocks.groups:
        flat = flat_blocks(fine[group], coarse[group])
        has_few = has_few_photons(blocks, group, flat, fine)
        has_events = has_few and is_concentrated(fine[group][flat], blocks.kurtoses[group][flat])
        rows.append((has_few, has_events, fine[group][flat].mean()))
    few, events, variances = map(np.array, zip(*rows, strict=True))
    found = np.zeros_like(events)
    # Small groups are judged together, the strongest first: beneath them may lie stray photons.
    while (left := events & ~found).any():
        energies = np.concatenate([blocks.energy[one] for one in compress(blocks.groups, left)])
        if not (
            is_patterned or are_wider_than_a_pixel(energies) or are_torn_between_lines(energies)
        ):
            break
        found |= few & (variances >= _ALIKE * variances[left].max())
    found &= events | (variances > _ABOVE_THE_REST * variances.min())
    # The next darker group holds their rims, which would tilt the line through all the rest.
    rims = few & np.append(found[1:], False) & (variances > _RIMS * variances.min())
    return list(map(bool, found | rims))


def has_a_valley(energies: NDArray[np.float32], band: NDArray[np.bool_]) -> bool:
    """White noise fills the spectrum, so it is no stronger than the quietest part."""
    spectrum = energies.mean(0, np.float64) + 1e-30
    quietest = uniform_filter(spectrum, 2)[2:, 2:].min()
    return bool(
        np.log(spectrum[band].mean() / quietest) > _VALLEY + 3 * _CHANCE / np.sqrt(len(energies))
    )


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
        flat = flat_blocks(*energies[:2, group])
        _, _, middle, corner, beside = energies[:, group][:, flat]
        is_textured = middle.mean() > _TEXTURED * corner.mean()
        is_noise = is_level(corner, beside) and is_even((corner + beside) / 2)
        is_patterned = not is_textured and has_a_valley(blocks.energy[group][flat], bands[0])
        found.append(bool((is_textured and not is_noise) or is_patterned))
    return found


def hide_the_floor(tapered: Blocks, band: NDArray[np.bool_], suspect: Sequence[bool]) -> list[bool]:
    """For each group, whether spots reach the `band` between a pattern's peaks.

    One that is `suspect` of holding spots is cleared if the pattern alone made it look so.
    """
    floor, rest = map(tapered.mean_energy, (band, ~band & (tapered.frequency > 0)))
    found = []
    for group, is_suspect in zip(tapered.groups, suspect, strict=True):
        flat = flat_blocks(floor[group], rest[group])
        has_spots = is_suspect and has_few_photons(tapered, group, flat, floor)
        found.append(has_spots or not is_even(floor[group][flat]))
    return found


def without(blocks: Blocks, dropped: Sequence[bool]) -> Blocks:
    """The quietest group always stays, since the noise is at most what it holds."""
    finest = blocks.mean_energy(blocks.frequency > FINEST)
    quietest = min(blocks.groups, key=lambda group: finest[group].mean())
    kept = (
        one for one, goes in zip(blocks.groups, dropped, strict=True) if one == quietest or not goes
    )
    return replace(blocks, groups=tuple(kept))


def at_like_brightness(verdicts: Sequence[bool], judged: Blocks, others: Blocks) -> list[bool]:
    """The `verdicts` on the groups of `judged`, for those of `others`."""
    edges = [judged.means[group.start] for group in judged.groups[1:]]
    middles = [others.means[(group.start + group.stop) // 2] for group in others.groups]
    return [verdicts[number] for number in np.searchsorted(edges, middles)]
