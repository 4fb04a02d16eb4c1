"""Taking stabilised planes through the network, tile by tile and with what may help them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import torch
from torch import Tensor

from napari_noise2vst.image.stack import Rectangle
from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.correlation import Correlation
from napari_noise2vst.networks.filters import CELL
from napari_noise2vst.noise.bad_pixels import has_any
from napari_noise2vst.steps.colours import OtherColour, in_colour, of_other_colours
from napari_noise2vst.steps.neighbours import Neighbour, of_neighbours
from napari_noise2vst.steps.parts import in_cells, within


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


@dataclass(frozen=True)
class Estimates:
    """Of (N, H, W) planes, in noise deviations."""

    denoised: Tensor
    variance: Tensor  # As predicted.
    weight: Tensor  # That the neighbours had, in each cell.

    @classmethod
    def like(cls, planes: Tensor) -> "Estimates":
        cells = planes[:, ::CELL, ::CELL]
        return cls(*(one.new_empty(one.shape) for one in (planes, planes, cells)))

    def __getitem__(self, place: Rectangle) -> "Estimates":
        weight = self.weight[:, *in_cells(place)]
        return Estimates(self.denoised[:, *place], self.variance[:, *place], weight)

    def __setitem__(self, place: Rectangle, other: "Estimates") -> None:
        for target, part in zip(vars(self[place]).values(), vars(other).values(), strict=True):
            target.copy_(part)


def estimate(
    denoiser: Denoiser,
    noisy: Tensor,
    missing: Tensor,
    correlation: Correlation,
    span: Tensor,
    near: Neighbourhood,
    tile: Tile,
) -> Estimates:
    """For the core of a tile of (N, H, W) `noisy`."""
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
    denoised, variance = denoiser.estimate(images, correlation, span, evidence, rgb, holes)
    place = in_cells(within(tile.denoised, tile.weighed))
    weights = (one.weights[:, 0, 0, *place] for one in weighed[: len(near.axes)])
    weight = sum(weights, torch.zeros_like(denoised[:, ::CELL, ::CELL]))
    return Estimates(denoised, variance, weight)[within(tile.core, tile.denoised)]
