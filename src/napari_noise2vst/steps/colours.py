"""The red, green and blue planes of one image, as the networks take them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_noise2vst.image.stack import Rectangle
from napari_noise2vst.networks.contract import InColour, pad_to_grid
from napari_noise2vst.networks.gate import OTHER_SAMPLES, as_candidates, finer_than_colour


@dataclass(frozen=True)
class OtherColour:
    """Another sample of a plane's image, stabilised and the same way up, over the whole window."""

    noisy: Tensor
    present: Tensor | None  # 1 or 0 for each pixel; None if all are.
    span: Tensor


def of_other_colours(
    images: Tensor, colours: Sequence[Sequence[OtherColour]], place: Rectangle
) -> tuple[Tensor, Tensor]:
    """The gate's candidates for (N, H, W) `images`: the rectangle at `place` of their colours."""
    differences, present = images.new_zeros(2, len(images), OTHER_SAMPLES, *images.shape[1:])
    for number, own in enumerate(colours):
        for slot, colour in enumerate(own):
            differences[number, slot] = colour.noisy[place] - images[number]
            present[number, slot] = 1 if colour.present is None else colour.present[place]
    return as_candidates(finer_than_colour(pad_to_grid(differences)), pad_to_grid(present))


def in_colour(
    image: Tensor,
    span: Tensor,
    sample: int,
    colours: Sequence[OtherColour],
    place: Rectangle,
) -> InColour:
    """`image` in its place among its two `colours`, and the span of all three."""
    planes = [colour.noisy[place] for colour in colours]
    planes.insert(sample, image)
    ends = torch.cat([span, *(one.span for one in colours)]).aminmax()
    return InColour(torch.stack(planes), torch.stack(ends), sample)
