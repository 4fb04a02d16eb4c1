"""The rule: what is statistically plain in the raw data is in the result, at its full size.

A least-squares denoiser shrinks whatever it is unsure of. So shapes in space and time are measured
on the raw data and held against the noise model. Those that are plain are fitted to what was
removed, and that part is given back.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from torch import Tensor

from napari_noise2vst.networks.filters import ramp
from napari_noise2vst.steps.shapes import details, lines, patches, spots, transients, waves
from napari_noise2vst.steps.shapes.kind import Seen, Series, Shapes

HALO, HALO_IN_TIME = 192, 128
Plain = tuple[Shapes, Tensor]  # With each one's share, from 0 to 1.
_IN_TIME = (patches.events, details.changes)
# Where neighbours helped, one of these that lasts is known better than one plane could tell.
_IN_A_PLANE = (details.contrasts, spots.spots, waves.waves)


def _plain(kinds: Iterable[Iterator[Shapes]]) -> Iterator[Plain]:
    for shapes in chain.from_iterable(kinds):
        if (share := ramp(shapes.z, shapes.plain).mul_(shapes.need)).any():
            yield shapes, share


def in_time(seen: Seen, series: Sequence[Series]) -> Iterator[Plain]:
    """Along one axis, with a series for each plane."""
    return _plain(kind(seen, series) for kind in _IN_TIME)


def in_space(seen: Seen) -> Iterator[Plain]:
    kinds = (*(_IN_A_PLANE if seen.alone.any() else ()), lines.lines)
    return _plain(kind(seen) for kind in kinds)


def in_a_recording(raw: Tensor, shown: Tensor, deviation: float) -> Iterator[Plain]:
    """Of what varies in its cells, in the `raw` frames and as the result has `shown` it."""
    return _plain([transients.dimmed(raw, shown, deviation), transients.onsets(raw, deviation)])


def plain_part(removed: Tensor, plain: Iterable[Plain]) -> Tensor:
    """Of what was `removed`. Each kind is fitted to what those before it left."""
    left = removed.clone()
    for shapes, share in plain:
        left -= shapes.fit(left, share)
    return left.neg_().add_(removed)
