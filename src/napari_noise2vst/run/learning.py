"""Learning the transforms of a stack's channels."""

import hashlib
from collections.abc import Generator, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.patches import (
    check_enough,
    draw_patches,
    draw_planes,
    planes_throughout,
    probes_of,
)
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.devices import repeatable
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise import blocks
from napari_noise2vst.noise.patches import prepare
from napari_noise2vst.noise.variance import finest_profile
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress, relay, within
from napari_noise2vst.vst.fast import fit_fast
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.paper import fit_paper
from napari_noise2vst.vst.suitability import with_levels
from napari_noise2vst.vst.transform import Learning, Transform

# Fits by the very pixels that they were learned from, so that no name can confuse two images.
FitMemory = dict[Hashable, Transform]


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


def _learn(
    stack: Stack, channel: int, patches: NDArray[Any], settings: Settings, memory: FitMemory
) -> Generator[Progress, None, Transform]:
    learned_from, extent, through = patches, (0.0, 0.0), settings.fitting_denoiser(stack.is_rgb)
    if settings.recipe == "paper":
        learned_from, extent = yield from draw_planes(stack, stack.with_its_samples(channel))
    digest = hashlib.sha256(np.ascontiguousarray(learned_from).data).digest()
    # Steps through the built-in network would cost a colour network up to 0.2 dB.
    takes_steps = not stack.is_rgb or settings.denoiser == through
    key = (digest, learned_from.dtype, extent, settings.recipe, settings.seed, through, takes_steps)
    if key not in memory:
        denoiser = yield from load_denoiser(
            through, settings.device, settings.weights, stack.is_rgb
        )
        if settings.recipe == "paper":
            steps = fit_paper(learned_from, extent, denoiser, settings.seed)
        else:
            steps = fit_fast(patches, denoiser, settings.seed, takes_steps=takes_steps)
        activity = f"Learning the noise of {stack.channel_name(channel)}"
        memory[key] = yield from relay(
            within(steps, free_cores, lambda: repeatable(denoiser.device)),
            lambda step: Learning(activity, len(step.losses), step.total, channel, step),
        )
    return memory[key]


def fit_channel(
    stack: Stack, channel: int, settings: Settings, memory: FitMemory
) -> Generator[Progress, None, Transform]:
    patches = yield from draw_patches(stack, channel)
    check_enough(stack, patches)
    if stack.is_rgb and patches.min() == patches.max():  # The paper's shared spline would fill it.
        return Transform.unchanged(float(patches.min()), float(patches.max()))
    transform = yield from _learn(stack, channel, patches, settings, memory)
    if transform.profile is None and (sample := prepare(patches)) is not None:
        transform = replace(transform, profile=finest_profile(sample, blocks.split(sample)))
    if transform.noiseless:
        return transform
    return with_levels(
        transform, (probes_of(stack, one) for one in planes_throughout(stack, channel))
    )


def as_vst(stack: Stack, transforms: Mapping[int, Transform], settings: Settings) -> VST:
    channels = range(stack.channel_count)
    names = tuple(map(stack.channel_name, channels)) if stack.metadata.channel_names else ()
    fitted = tuple(map(transforms.get, channels))
    return VST(
        fitted, names, settings.recipe, settings.fitting_denoiser(stack.is_rgb), settings.seed
    )


def fit_stack(
    stack: Stack, settings: Settings, channels: Sequence[int] | None = None
) -> Generator[Progress, None, VST]:
    transforms, memory = {}, FitMemory()
    for channel in chosen_channels(stack, channels):
        transforms[channel] = yield from fit_channel(stack, channel, settings, memory)
    return as_vst(stack, transforms, settings)
