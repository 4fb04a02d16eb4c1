"""The red, green and blue planes of one image, as the networks take them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_noise2vst.networks.contract import pad_to_grid
from napari_noise2vst.networks.gate import OTHER_SAMPLES, as_candidates, finer_than_colour


@dataclass(frozen=True)
class Fellow:
    """Another sample of a plane's image, stabilised and the same way up, over the whole window."""

    noisy: Tensor
    present: Tensor | None  # 1 or 0 for each pixel; None if all are.
    span: Tensor


def of_fellows(
    images: Tensor, fellows: Sequence[Sequence[Fellow]], place: tuple[slice, slice]
) -> tuple[Tensor, Tensor]:
    """The gate's candidates for (N, H, W) `images`: the rectangle at `place` of their fellows."""
    differences, present = images.new_zeros(2, len(images), OTHER_SAMPLES, *images.shape[1:])
    for number, own in enumerate(fellows):
        for slot, fellow in enumerate(own):
            differences[number, slot] = fellow.noisy[place] - images[number]
            present[number, slot] = 1 if fellow.present is None else fellow.present[place]
    return as_candidates(finer_than_colour(pad_to_grid(differences)), pad_to_grid(present))


def as_rgb(
    image: Tensor, span: Tensor, sample: int, fellows: Sequence[Fellow], place: tuple[slice, slice]
) -> tuple[Tensor, Tensor]:
    """`image` in its place among its two `fellows`, and the span of all three."""
    planes = [fellow.noisy[place] for fellow in fellows]
    planes.insert(sample, image)
    return torch.stack(planes), torch.stack(
        torch.cat([span, *(one.span for one in fellows)]).aminmax()
    )
