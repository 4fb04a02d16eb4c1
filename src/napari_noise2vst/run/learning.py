"""Learning the transforms of a stack's channels."""

import hashlib
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.patches import (
    Drawn,
    check_enough,
    draw_patches,
    draw_planes,
)
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.contract import Denoiser
from napari_noise2vst.networks.devices import repeatable
from napari_noise2vst.networks.loading import load_denoiser
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise.estimate import estimate_noise
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress, relay, within
from napari_noise2vst.survey.comparing import at_a_glance
from napari_noise2vst.survey.surveying import Survey
from napari_noise2vst.vst.fast import fit_fast
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.paper import fit_paper
from napari_noise2vst.vst.transform import FitStep, Learning, Transform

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
    stack: Stack,
    channel: int,
    drawn: Drawn,
    settings: Settings,
    memory: FitMemory,
    takes_steps: bool,
) -> Generator[Progress, None, Transform]:
    (patches, next_frames), through = drawn, settings.fitting_denoiser(stack.is_rgb)
    learn: Callable[[Denoiser, int], Generator[FitStep, None, Transform]]
    if settings.recipe == "paper":
        planes, extent = yield from draw_planes(stack, stack.with_its_samples(channel))
        learn, given = partial(fit_paper, planes, extent), [planes, np.array(extent)]
    else:
        # Steps through the built-in network would cost a colour network up to 0.2 dB.
        takes_steps &= not stack.is_rgb or settings.denoiser == through
        learn = partial(fit_fast, patches, next_frames=next_frames, takes_steps=takes_steps)
        given = [part for part in (*drawn, np.array(takes_steps)) if part is not None]
    digests = (hashlib.sha256(np.ascontiguousarray(part).data).digest() for part in given)
    key = (*digests, patches.dtype, settings.recipe, settings.seed, through)
    if key not in memory:
        denoiser = yield from load_denoiser(
            through, settings.device, settings.weights, stack.is_rgb
        )
        activity = f"Learning the noise of {stack.channel_name(channel)}"
        memory[key] = yield from relay(
            within(learn(denoiser, settings.seed), free_cores, lambda: repeatable(denoiser.device)),
            lambda step: Learning(activity, len(step.losses), step.total, channel, step),
        )
    return memory[key]


def fit_channel(
    survey: Survey, channel: int, settings: Settings, memory: FitMemory, takes_steps: bool = True
) -> Generator[Progress, None, Transform]:
    """The noise model is the same without any steps."""
    stack = survey.stack
    throughout = survey.throughout(channel)
    patches, _ = drawn = yield from draw_patches(stack, channel, survey.usual(throughout))
    check_enough(stack, patches)
    if stack.is_rgb and patches.min() == patches.max():  # The paper's shared spline would fill it.
        return Transform.unchanged(float(patches.min()), float(patches.max()))
    transform = yield from _learn(stack, channel, drawn, settings, memory, takes_steps)
    if not transform.is_guarded and (estimate := estimate_noise(*drawn)):
        transform = replace(transform, noise=estimate.model)
    ratios = [1.0]
    for glance in filter(None, (at_a_glance(transform, probe) for probe in throughout.values())):
        # Whatever its planes show, a fit suits the image that it came from.
        ratios += glance.ratios.tolist() if glance.mismatch((1, 1)) else [glance.typical]
    return replace(
        transform, noise=replace(transform.noise, frame_range=(min(ratios), max(ratios)))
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
    transforms, memory, survey = {}, FitMemory(), Survey(stack)
    for channel in chosen_channels(stack, channels):
        transforms[channel] = yield from fit_channel(survey, channel, settings, memory)
    return as_vst(stack, transforms, settings)
