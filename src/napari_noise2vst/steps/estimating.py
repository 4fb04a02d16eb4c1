"""Taking stabilised planes through the network, tile by tile and with what may help them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

from torch import Tensor

from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import repeated
from napari_noise2vst.noise.bad_pixels import has_any
from napari_noise2vst.steps.colours import OtherColour, in_colour, of_other_colours
from napari_noise2vst.steps.neighbours import Neighbour, of_neighbours
from napari_noise2vst.steps.parts import Rectangle, within


@dataclass(frozen=True)
class Neighbourhood:
    """What may help each of several planes."""

    axes: Sequence[Sequence[Sequence[Neighbour]]]  # For each axis and plane, its neighbours.
    colours: Sequence[Sequence[OtherColour]]  # For each plane, the other samples of its RGB image.
    sample: int


@dataclass(frozen=True)
class Tile:
    """Three rectangles of the planes, each the one before it with a halo."""

    core: Rectangle
    denoised: Rectangle
    weighed: Rectangle


def estimate(
    denoiser: Denoiser,
    noisy: Tensor,
    missing: Tensor,
    correlation: Correlation,
    span: Tensor,
    near: Neighbourhood,
    tile: Tile,
) -> list[Tensor]:
    """The core of a tile of (N, H, W) `noisy` denoised, its predicted variance, and in a
    series the weight that its neighbours had."""
    kinds = [partial(of_neighbours, neighbours=along) for along in near.axes]
    kinds += [partial(of_other_colours, colours=near.colours)] * any(near.colours)
    wide, images = noisy[:, *tile.weighed], noisy[:, *tile.denoised]
    weighed = [denoiser.weigh(wide, *kind(wide, place=tile.weighed), correlation) for kind in kinds]
    evidence = reduce(add, weighed).part(*within(tile.denoised, tile.weighed)) if kinds else None
    rgb = [
        in_colour(image, span, near.sample, others, tile.denoised)
        for image, others in zip(images, near.colours, strict=True)
        if denoiser.row.samples > 1
    ]
    holes = missing[:, *tile.denoised] if has_any(missing[:, *tile.denoised]) else None
    outputs = [*denoiser.estimate(images, correlation, span, evidence, rgb, holes)]
    if near.axes:
        weights = reduce(add, (one.weights[:, 0] for one in weighed[: len(near.axes)]))
        weights = repeated(weights[:, 0])
        outputs.append(weights[:, *within(tile.denoised, tile.weighed)])
    return [output[:, *within(tile.core, tile.denoised)] for output in outputs]
