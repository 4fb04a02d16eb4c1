"""Measuring the noise's variance at each brightness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.noise.blocks import Blocks, ranked
from napari_noise2vst.noise.patches import Patches
from napari_noise2vst.noise.records import Floats, NoiseProfile
from napari_noise2vst.noise.spectrum import Spectrum, independent

_ORDINARY = 2  # Times the 90th centile: blocks above it hold a hot pixel or a sharp edge.
_FLAT = 1.6  # Coarse over fine energy; pure noise passes nineteen times in twenty.
_FEWEST_FLAT = 0.2  # Where every block holds structure, this share must serve.
_PURE, _LEAST_PURITY = 2, 0.05  # A measurement counts less once structure is twice the noise.
_ENOUGH_BLOCKS = 200  # More do not count more: the background would outvote the specimen.
_NEARLY_PURE, _FEWEST_PURE = 0.5, 30
_TRUSTED = 0.3  # Of the best measurement's weight, for it to be shown and compared.


@dataclass(frozen=True)
class Measured:
    """The noise's variance at several levels of brightness."""

    levels: Floats
    variances: Floats
    weights: Floats
    is_pure: NDArray[np.bool_]  # Measured on many blocks that hold next to nothing but noise.


def flat_blocks(noise: Floats, structure: Floats) -> NDArray[np.bool_]:
    """Among blocks of one brightness, those whose coarse cosines hold little but noise."""
    typical = noise[noise <= _ORDINARY * ranked(noise, 0.9)].mean()
    return np.asarray(structure <= max(_FLAT * typical, ranked(structure, _FEWEST_FLAT)))


def weight_of(variance: float, structure: float, count: int) -> float:
    purity = min(1.0, _PURE * variance / max(structure, 1e-30))
    return float(max(purity, _LEAST_PURITY) * min(count, _ENOUGH_BLOCKS) ** 0.5)


def measure(blocks: Blocks, spectrum: Spectrum) -> Measured:
    """The variance in each group of blocks, leaving out the blocks that hold structure."""

    def variance_in(band: NDArray[np.bool_]) -> Floats:
        return np.asarray(blocks.mean_energy(band) / spectrum.shape[band].mean())

    noise = variance_in(spectrum.band)
    # Judging flatness in other cosines than those measured keeps the choice unbiased.
    structure = variance_in(~spectrum.band & (blocks.frequency > 0))
    rows = []
    for group in blocks.groups:
        flat = flat_blocks(noise[group], structure[group])
        variance = noise[group][flat].mean()
        weight = weight_of(variance, structure[group][flat].mean(), flat.sum())
        rows.append((blocks.means[group][flat].mean(), variance, weight, flat.sum()))
    levels, variances, weights, counts = np.array(rows).T
    is_pure = weights >= _NEARLY_PURE * np.sqrt(counts.clip(_FEWEST_PURE, _ENOUGH_BLOCKS))
    # Sparse counts give several groups one brightness, and rounding must not put them out of order.
    return Measured(np.maximum.accumulate(levels), variances, weights, is_pure)


def profile_of(patches: Patches, blocks: Blocks, spectrum: Spectrum) -> NoiseProfile:
    """The noise's deviation against brightness, in the image's units."""
    measured = measure(blocks, spectrum)
    trusted = measured.weights >= _TRUSTED * measured.weights.max()
    deviations = np.sqrt(measured.variances[trusted]) * patches.unit
    return NoiseProfile(patches.to_image_units(measured.levels[trusted]), deviations)


def finest_profile(patches: Patches, blocks: Blocks) -> NoiseProfile:
    """The profile at the finest scale, which no judgement about correlation affects."""
    return profile_of(patches, blocks, independent(blocks))
