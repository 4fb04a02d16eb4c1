"""Masks, outlines and labels that were stored as a channel. They have no noise."""

import numpy as np
from numpy.typing import NDArray

_DENSE_PHOTONS = 0.02  # Sparser ones would give a double count too rarely to tell them from points.
_INDEPENDENT = 0.3  # The correlation of neighbours: outlines have about 0.5.
_JOINED = 0.95  # Of labelled pixels. Photon counts reach 0.7.
_INTERIOR = 0.5  # Of all pixels. An image enlarged twice without smoothing has none.
Patches = NDArray[np.floating]


def is_a_mask(patches: Patches) -> bool:
    """Two values, unless they are the zeros and ones of a detector that counts to one."""
    low, high = np.nanmin(patches), np.nanmax(patches)
    if ((patches > low) & (patches < high)).any():
        return False
    is_on = patches == high
    share, together = is_on.mean(), (is_on[:, :, 1:] & is_on[:, :, :-1]).mean()
    is_independent = together - share**2 < _INDEPENDENT * share * (1 - share)
    return not (high - low == 1 and share > _DENSE_PHOTONS and is_independent)


def are_labels(patches: Patches) -> bool:
    """Areas of one value each, in which hardly a pixel stands alone."""
    middle, (height, width) = patches[:, 1:-1, 1:-1], patches.shape[1:]

    def equals(y: int, x: int) -> NDArray[np.bool_]:
        return np.asarray(middle == patches[:, y : height - 2 + y, x : width - 2 + x])

    if (
        not middle.size
        or np.mean(equals(0, 1) & equals(1, 0) & equals(1, 2) & equals(2, 1)) < _INTERIOR
    ):
        return False
    company = sum(equals(y, x).view(np.uint8) for y in range(3) for x in range(3)) - 1
    labelled = middle > np.nanmin(patches)
    return bool(labelled.any() and np.mean(company >= 2, where=labelled) > _JOINED)
