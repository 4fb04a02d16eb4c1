"""Generated RGB images, without noise."""

import torch
from torch import Tensor

from draws import Draws, between, happens, log_between, standardised
from scenes import dead_leaves, normalised
from series import Pick


def _photograph(d: Draws, pick: Pick) -> Tensor:
    """Detail that all samples share, under a hue that changes slowly or with the objects."""
    one = Draws(1, d.size)
    objects = dead_leaves(one) if happens(0.6) else pick()[None] + log_between(0.02, 0.5)
    objects = one.blurred(objects, one.uniform(0, 0.7)).clamp(min=0.01)
    texture = (pick() + log_between(0.1, 1)) ** between(-1, 1) if happens(0.7) else 1
    level = standardised(one.blurred(objects.log(), one.log_uniform(0.3, 2)))
    hue = log_between(0.02, 0.5) * (d.uniform(0.3, 2) * level + d.uniform(0, 6.3)).sin()
    hue = hue + log_between(0.02, 0.4) * d.smooth(3, 30) + log_between(0.05, 0.7) * d.normal()
    return objects * texture * hue.exp()


def _section(d: Draws, pick: Pick) -> Tensor:
    """Two stains that each absorb every colour to its own degree."""
    stains = (log_between(0.3, 2) * d.uniform(0.15, 1) * pick().clamp(max=3) for _ in range(2))
    return 3 * torch.exp(-sum(stains))


def _merged(d: Draws, pick: Pick) -> Tensor:
    """Fluorescence channels, which share anything from nothing to most."""
    own = torch.stack([pick() for _ in range(d.count)])
    common = happens(0.6) * d.uniform(0, 1) ** 2 * pick()
    return (log_between(0.1, 1) * own + common) * d.log_uniform(0.2, 1.5) * ~d.chance(0.1)


def colour_image(size: int, pick: Pick) -> Tensor:
    """(3, size, size) non-negative light whose typical structure has brightness 1."""
    kind = between(0, 1)
    make = _photograph if kind < 0.55 else _section if kind < 0.7 else _merged
    return normalised(make(Draws(3, size), pick).flatten(0, 1)[None]).view(3, size, size)
