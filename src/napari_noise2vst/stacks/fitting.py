"""Fitting a stack's channels, and checking that an earlier fit suits them."""

import hashlib
from collections.abc import Generator, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.denoisers.loading import load_denoiser
from napari_noise2vst.errors import FitMismatchError, InputError
from napari_noise2vst.progress import Progress, finish, relay
from napari_noise2vst.settings import Settings
from napari_noise2vst.stacks import sampling
from napari_noise2vst.stacks.events import Learning
from napari_noise2vst.stacks.stack import Stack
from napari_noise2vst.vst import blocks, comparison
from napari_noise2vst.vst.fast import fit_fast
from napari_noise2vst.vst.fitted import VST
from napari_noise2vst.vst.paper import fit_paper
from napari_noise2vst.vst.sample import prepare
from napari_noise2vst.vst.transform import Transform

# Fits by the very pixels that they were learned from, so that no name can confuse two images.
FitMemory = dict[Hashable, Transform]
_REFIT = "Fit this image afresh, or choose a fit made with the same channels and detector settings."


def chosen_channels(stack: Stack, channels: Sequence[int] | None) -> list[int]:
    """The channels to denoise: all but alpha, unless some are named."""
    if channels is None:
        return stack.signal_channels
    if not len(channels) or not set(channels) <= set(stack.signal_channels):
        raise InputError(
            f"channels={list(channels)} cannot be denoised. With axes {stack.axes} and shape "
            f"{tuple(stack.data.shape)}, choose from {stack.signal_channels}."
        )
    return sorted(set(map(int, channels)))


def fit_channel(
    stack: Stack, channel: int, settings: Settings, memory: FitMemory | None = None
) -> Generator[Progress, None, Transform]:
    patches = yield from sampling.draw_patches(stack, channel)
    sampling.check_enough(stack, patches)
    learned_from, extent = patches, (0.0, 0.0)
    if settings.recipe == "paper":
        learned_from, extent = yield from sampling.draw_planes(stack, channel)
    digest = hashlib.sha256(np.ascontiguousarray(learned_from).data).digest()
    key = (
        digest,
        learned_from.dtype,
        extent,
        settings.recipe,
        settings.seed,
        settings.fitting_denoiser,
    )
    memory = {} if memory is None else memory
    if key in memory:
        return memory[key]

    denoiser = yield from load_denoiser(
        settings.fitting_denoiser, settings.device, settings.weights
    )
    if settings.recipe == "paper":
        steps = fit_paper(learned_from, extent, denoiser, settings.seed)
    else:
        steps = fit_fast(patches, denoiser, settings.seed)
    activity = f"Learning the noise of {stack.channel_name(channel)}"
    transform = yield from relay(
        steps, lambda step: Learning(activity, len(step.losses), step.total, channel, step)
    )
    if transform.profile is None and (sample := prepare(patches)) is not None:
        transform = replace(
            transform, profile=comparison.finest_profile(sample, blocks.split(sample))
        )
    memory[key] = transform
    return transform


def as_vst(stack: Stack, transforms: Mapping[int, Transform], settings: Settings) -> VST:
    channels = range(stack.channel_count)
    names = tuple(map(stack.channel_name, channels)) if stack.channel_names else ()
    fitted = tuple(map(transforms.get, channels))
    return VST(fitted, names, settings.recipe, settings.fitting_denoiser, settings.seed)


def fit_stack(
    stack: Stack, settings: Settings, channels: Sequence[int] | None = None
) -> Generator[Progress, None, VST]:
    transforms = {}
    for channel in chosen_channels(stack, channels):
        transforms[channel] = yield from fit_channel(stack, channel, settings)
    return as_vst(stack, transforms, settings)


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
    if stack.channel_names and names != vst.channel_names and set(names) == set(vst.channel_names):
        raise FitMismatchError(
            f"The fit's channels are in the order {vst.channel_names} and the image's in the "
            f"order {names}. {_REFIT}"
        )


def check_noise(
    transform: Transform, stack: Stack, channel: int, glance: Sequence[NDArray[Any]]
) -> None:
    """Refuse `transform` if the channel's noise is not the noise that it was fitted to.

    `glance` holds the pixels at `sampling.glance_places`. It is enough to pass a fit; a refusal
    needs the patches that a new fit would use.
    """
    if comparison.suits(transform, np.stack([stack.oriented(patch) for patch in glance])):
        return
    patches = finish(sampling.draw_patches(stack, channel))
    if reason := comparison.mismatch(transform, patches):
        raise FitMismatchError(
            f"The fit does not match {stack.channel_name(channel)}: {reason}. {_REFIT}"
        )


def check_fit(vst: VST, stack: Stack, channels: Sequence[int]) -> Generator[Progress, None, None]:
    check_channels(vst, stack, channels)
    for done, channel in enumerate(channels):
        yield Progress("Checking the fit", done, len(channels))
        glance = [np.asarray(stack.data[key]) for key in sampling.glance_places(stack, channel)]
        check_noise(vst.fitted[channel], stack, channel, glance)
