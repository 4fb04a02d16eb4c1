"""Checking that an earlier fit suits a stack."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import FitMismatchError, InputError
from napari_noise2vst.image.patches import draw_patches, glance_places
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.support.progress import Progress, finish
from napari_noise2vst.vst import suitability
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Transform

_REFIT = "Fit this image afresh, or choose a fit made with the same channels and detector settings."


def check_channels(vst: VST, stack: Stack, channels: Sequence[int]) -> None:
    if not isinstance(vst, VST):
        raise InputError(
            f"vst={vst!r:.60} is not a fit. Pass what fit() or VST.load() returns; "
            "axes are given by name, as in axes='CYX'."
        )
    if len(vst.transforms) != stack.channel_count:
        raise FitMismatchError(
            f"The fit has {len(vst.transforms)} channels and the image, with axes {stack.axes} "
            f"and shape {tuple(stack.data.shape)}, has {stack.channel_count}. {_REFIT}"
        )
    if unfitted := [channel for channel in channels if channel not in vst.fitted]:
        raise FitMismatchError(f"The fit has no transform for channels {unfitted}. {_REFIT}")
    names = tuple(map(stack.channel_name, range(stack.channel_count)))
    # The same names in another order would give each channel another's transform.
    if (
        stack.metadata.channel_names
        and names != vst.channel_names
        and set(names) == set(vst.channel_names)
    ):
        raise FitMismatchError(
            f"The fit's channels are in the order {vst.channel_names} and the image's in the "
            f"order {names}. {_REFIT}"
        )


def check_noise(
    transform: Transform, stack: Stack, channel: int, glance: Sequence[NDArray[Any]]
) -> None:
    """Refuse `transform` if the channel's noise is not the noise that it was fitted to.

    `glance` holds the pixels at `glance_places`. It is enough to pass a fit; a refusal
    needs the patches that a new fit would use.
    """
    if suitability.suits(transform, np.stack([stack.oriented(patch) for patch in glance])):
        return
    patches = finish(draw_patches(stack, channel))
    if reason := suitability.mismatch(transform, patches):
        raise FitMismatchError(
            f"The fit does not match {stack.channel_name(channel)}: {reason}. {_REFIT}"
        )


def check_fit(vst: VST, stack: Stack, channels: Sequence[int]) -> Generator[Progress, None, None]:
    check_channels(vst, stack, channels)
    for done, channel in enumerate(channels):
        yield Progress("Checking the fit", done, len(channels))
        glance = [np.asarray(stack.data[key]) for key in glance_places(stack, channel)]
        check_noise(vst.fitted[channel], stack, channel, glance)
