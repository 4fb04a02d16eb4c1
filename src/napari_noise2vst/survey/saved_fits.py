"""Checking that an earlier fit suits a stack."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import FitMismatchError, InputError
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.networks.threads import free_cores
from napari_noise2vst.noise.estimate import estimate_noise
from napari_noise2vst.noise.model import Masks
from napari_noise2vst.noise.profile import fine_profile
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.survey.comparing import at_a_glance, other_correlation
from napari_noise2vst.survey.surveying import Survey
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Transform

_GLANCE = 96  # Pixels.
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


def _other_kind(transform: Transform, patches: NDArray[Any]) -> str | None:
    if fine_profile(patches, Masks()) is None or (found := estimate_noise(patches)) is None:
        return None
    if transform.noiseless:
        return "it has noise, and the fit was made on a channel without"
    is_told = transform.is_guarded and not found.model.is_doubtful
    return other_correlation(found.model, transform.noise) if is_told else None


def _mismatch(transform: Transform, planes: Sequence[NDArray[Any]]) -> str | None:
    """How the probes of `planes` show other noise than the fit's; blank or tiny ones do not."""
    found = [ratios for probe in planes if (ratios := at_a_glance(transform, probe))]
    if reasons := [why for one in found if (why := one.mismatch(transform.noise.frame_range))]:
        where = f"in {len(reasons)} of the {len(found)} planes examined, " * (len(found) > 1)
        return where + reasons[len(reasons) // 2]
    # A corner of each plane is usually enough to pass; a refusal needs every plane to agree.
    few = np.concatenate(planes)[:, :_GLANCE, :_GLANCE]
    if not transform.noiseless and _other_kind(transform, few) is None:
        return None
    reasons = [_other_kind(transform, probe) or "" for probe in planes]
    return (max if transform.noiseless else min)(reasons) or None


def check_noise(transform: Transform, survey: Survey, channel: int) -> None:
    """Refuse `transform` unless planes throughout the channel show the noise it was fitted to."""
    with free_cores():
        reason = _mismatch(transform, list(survey.throughout(channel).values()))
    if reason:
        name = survey.stack.channel_name(channel)
        raise FitMismatchError(f"The fit does not match {name}: {reason}. {_REFIT}")


def check_fit(vst: VST, survey: Survey, channels: Sequence[int]) -> Generator[Progress, None, None]:
    check_channels(vst, survey.stack, channels)
    for done, channel in enumerate(channels):
        yield Progress("Checking the fit", done, len(channels))
        check_noise(vst.fitted[channel], survey, channel)
