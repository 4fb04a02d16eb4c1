"""The spectrum of the blocks that hold the least structure, at each brightness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.noise.blocks import FINE, SIDE, Blocks, ranked
from napari_noise2vst.noise.records import Floats
from napari_noise2vst.noise.spectrum import CORNER, EDGE, HIGHER, MIDDLE

_FLATTEST_SHARE = 0.45
_WEIGHT_OF_NOISE = 0.25  # An exponent: a little more trust where noise stands above rounding.
_USUAL_HEIGHT, _ALL_STRUCTURE = 0.25, 12  # FMD stays within 6 times its lower quartile.
_UNEVENNESS_CENTILES = (0.2, 0.7)


def _heights(spectra: Floats) -> Floats:
    return np.asarray(spectra[:, MIDDLE].mean(1) / spectra[:, CORNER].mean(1))


def like_the_rest(heights: Floats, weights: Floats) -> NDArray[np.bool_]:
    """Noise has one spectrum at every brightness. Where it is far steeper, there is a bead."""
    usual = np.quantile(heights, _USUAL_HEIGHT, weights=weights, method="inverted_cdf")
    return np.asarray(heights <= _ALL_STRUCTURE * usual)


def unevenness_of(energies: Floats, patches: NDArray[np.intp]) -> float:
    """Judged within each patch, since registration smooths each plane by another amount."""
    known = ~np.isnan(energies)
    energies, patches = energies[known], patches[known]
    typical = np.bincount(patches, energies**0.25) / np.maximum(np.bincount(patches), 1)
    lower, upper = np.quantile(energies / (typical[patches] ** 4 + 1e-30), _UNEVENNESS_CENTILES)
    return float(upper / max(lower, 1e-30))


def scatter(blocks: Blocks) -> float:
    """The deviation of the log fine energy between blocks of one brightness and patch."""
    energies, found = np.log(blocks.mean_energy(blocks.frequency > FINE) + 1e-30), []
    for group in blocks.groups:
        own, patches = energies[group], blocks.patches[group]
        typical = np.bincount(patches, own) / np.maximum(np.bincount(patches), 1)
        found.append((own - typical[patches]).std())
    return float(np.median(found))


@dataclass(frozen=True)
class Flattest:
    """One spectrum for each brightness, scaled to its finest cosines."""

    spectra: Floats
    weights: Floats
    unevenness: float  # How much the finest energy differs between blocks; about 2 for noise.

    @property
    def pooled(self) -> Floats:
        return np.asarray(np.average(self.spectra, 0, self.weights))

    @property
    def heights(self) -> Floats:
        """At each brightness, the energy of middling detail over that of the finest."""
        return _heights(self.spectra)


def flattest_of(blocks: Blocks, judged_by: NDArray[np.bool_]) -> Flattest:
    structure = blocks.mean_energy(judged_by & (HIGHER > 0))
    finest = blocks.mean_energy(HIGHER == EDGE)
    relative = np.full(len(finest), np.nan)
    found, weights = [], []
    for group in blocks.groups:
        flat = structure[group] <= ranked(structure[group], _FLATTEST_SHARE)
        level = finest[group][flat].mean()
        if level > 0:
            found.append(blocks.energy[group][flat].mean(0, dtype=np.float64) / level + 1e-12)
            weights.append(flat.sum() * level**_WEIGHT_OF_NOISE)
            relative[group] = finest[group] / level
    if not found:
        return Flattest(np.ones((1, SIDE, SIDE)), np.ones(1), np.inf)
    spectra = np.array(found)
    kept = like_the_rest(_heights(spectra), np.array(weights))
    return Flattest(spectra[kept], np.array(weights)[kept], unevenness_of(relative, blocks.patches))
