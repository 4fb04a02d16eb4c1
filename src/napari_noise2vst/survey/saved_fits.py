"""Checking that an earlier fit suits a stack."""

from collections.abc import Generator, Sequence
from typing import Any

from numpy.typing import NDArray

from napari_noise2vst.errors import FitMismatchError, InputError
from napari_noise2vst.image.patches import planes_throughout, probes_of
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.support.progress import Progress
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
    # A name in another place would give its channel another's transform.
    if stack.metadata.channel_names and any(
        ours != theirs and ours in vst.channel_names
        for ours, theirs in zip(names, vst.channel_names, strict=False)
    ):
        raise FitMismatchError(
            f"The fit's channels are in the order {vst.channel_names} and the image's in the "
            f"order {names}. {_REFIT}"
        )


def check_noise(transform: Transform, name: str, planes: Sequence[NDArray[Any]]) -> None:
    """Refuse `transform` unless the probes of `planes` show the noise that it was fitted to."""
    with free_cores():
        reason = suitability.mismatch(transform, planes)
    if reason:
        raise FitMismatchError(f"The fit does not match {name}: {reason}. {_REFIT}")


def check_fit(vst: VST, stack: Stack, channels: Sequence[int]) -> Generator[Progress, None, None]:
    check_channels(vst, stack, channels)
    for done, channel in enumerate(channels):
        yield Progress("Checking the fit", done, len(channels))
        planes = [probes_of(stack, plane) for plane in planes_throughout(stack, channel)]
        check_noise(vst.fitted[channel], stack.channel_name(channel), planes)
