"""Streaming through a stack, a plane at a time, to the table of its regions."""

import itertools
from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.noise.model import Floats
from napari_noise2vst.photometry import table
from napari_noise2vst.photometry.footprints import Footprints
from napari_noise2vst.photometry.regions import Regions
from napari_noise2vst.photometry.summing import sums_of
from napari_noise2vst.run.job import Job
from napari_noise2vst.steps.pipeline import Pipeline
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.survey.surveying import Survey
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Transform

_STEADY = 1.3  # If the fitted frames' noise differed by more, each frame's is looked at.
_IN_DOUBT = (
    "The noise of {} could hardly be told from its detail, so its errors may be far off. Several "
    "frames as one stack would tell."
)


class _Channel:
    def __init__(self, survey: Survey, channel: int, transform: Transform) -> None:
        self._survey, self._transform, self._scale = survey, transform, None
        stack, (quietest, noisiest) = survey.stack, transform.noise.frame_range
        self._is_steady = noisiest < _STEADY * quietest or stack.planes_per_channel == 1
        if transform.noise.varies_across_field or transform.noise.bayer:
            middle = stack.read(stack.plane(channel, stack.planes_per_channel // 2))
            pipeline = Pipeline(replace(transform, recipe="fast"), torch.device("cpu"))
            self._scale = pipeline.stabilise(middle[None]).levelling[0, ..., 0].numpy()

    def sums(
        self, plane: Plane, prints: Footprints, denoised: Stack | None
    ) -> tuple[Floats, float]:
        """And the gain."""
        survey, transform = self._survey, self._transform
        if not self._is_steady:
            transform = (
                survey.frames.own_transform(plane, survey.probe(plane), transform) or transform
            )
        stack, smooth = survey.stack, None
        if denoised is not None:  # An export may have its axes in another order.
            at = stack.position(plane) | denoised.along_channels(stack.channel_of(plane))
            smooth = denoised.read(tuple(at.get(a, 0) for a in denoised.plane_axes), *prints.box)
        raw = stack.read(plane, *prints.box)
        scale = None if self._scale is None else self._scale[prints.box]
        z = stack.position(plane).get("Z", 0)
        return sums_of(raw, smooth, prints, transform, scale, z), transform.noise.gain or np.nan


def _sizes(stack: Stack) -> dict[str, int]:
    own = {
        axis: stack.size(axis) for axis in stack.axes if axis not in "CS" and stack.size(axis) > 1
    }
    return own | {"C": stack.channel_count}


def _of_objects(parts: list[tuple[Any, Floats]]) -> tuple[Any, Floats]:
    """The labels and the sums of several slices, as those of whole objects."""
    if len(parts) == 1:
        return parts[0]
    labels = np.unique(np.concatenate([own for own, _ in parts]))
    total = np.zeros((*parts[0][1].shape[:2], len(labels)))
    for own, sums in parts:
        total[..., np.searchsorted(labels, own)] += sums
    return labels, total


def _frame(
    keys: Mapping[str, Any], columns: Mapping[str, Any], stack: Stack, regions: Regions
) -> pd.DataFrame:
    names: dict[str, Any] = {"label": keys["label"]}
    if regions.names:
        names["name"] = pd.Series(keys["label"]).map(regions.names).astype("category")
    names["channel"] = keys["channel"]
    if stack.metadata.channel_names or stack.size("S") > 1:
        known = pd.Categorical(list(map(stack.channel_name, range(stack.channel_count))))
        names["channel_name"] = known[keys["channel"]]
    times = table.seconds(keys["t"], stack.metadata.calibration)
    return pd.DataFrame({**names, **keys, **times, **columns}, copy=False)


def measure(
    survey: Survey,
    regions: Regions,
    transforms: Mapping[int, Transform],
    denoised: Stack | None = None,
) -> Generator[Progress, None, pd.DataFrame]:
    """A row for each region, channel and plane. Its `attrs` hold any "remarks"."""
    stack = survey.stack
    if denoised is not None and _sizes(denoised) != _sizes(stack):
        raise InputError(
            f"The result has axes {denoised.axes} and shape {tuple(denoised.data.shape)}, and the "
            f"image {stack.axes} and {tuple(stack.data.shape)}. Give this image's own result, and "
            "the axes that it was denoised with."
        )
    channels = {n: _Channel(survey, n, transform) for n, transform in sorted(transforms.items())}
    axes = "TZ"[: 2 - regions.run_through_z] + "".join(
        a for a in stack.plane_axes if a not in "TZCS"
    )
    depths = [{"Z": z} for z in range(stack.size("Z"))] if regions.run_through_z else [{}]
    places = list(np.ndindex(*map(stack.size, axes)))
    found, steps = [], itertools.count()
    for place in places:
        parts: dict[int, list[tuple[Any, Floats]]] = {number: [] for number in channels}
        gains = {}
        for position in (dict(zip(axes, place, strict=True)) | depth for depth in depths):
            yield Progress("Measuring", next(steps), len(places) * len(depths))
            for number, channel in channels.items() if (prints := regions.at(position)) else ():
                assert prints is not None
                plane = tuple(
                    map((position | stack.along_channels(number)).__getitem__, stack.plane_axes)
                )
                sums, gains[number] = channel.sums(plane, prints, denoised)
                parts[number].append((prints.labels, sums.reshape(len(sums), 2, -1)))
        for number, gain in gains.items():
            labels, sums = _of_objects(parts[number])
            is_volume = regions.run_through_z
            columns = table.columns_of(
                sums, stack.metadata.calibration, is_volume, gain, bool(denoised)
            )
            found.append(((number, *place), {"label": labels} | columns))
    if not found:
        raise InputError(" ".join([*regions.remarks, "No region lies on the image. Draw one."]))
    lengths = [len(columns["label"]) for _, columns in found]
    numbers = np.array([key for key, _ in found], np.int32).T
    keys = {
        name: np.repeat(along, lengths)
        for name, along in zip(["channel", *axes.lower()], numbers, strict=True)
    }
    # Column by column, so that the table is never held twice.
    columns = {
        name: np.concatenate([one.pop(name) for _, one in found]) for name in list(found[0][1])
    }
    if all(one.noise.gain is None for one in transforms.values()):
        del columns["photons"], columns["photons_error"]
    result = _frame(keys | {"label": columns.pop("label")}, columns, stack, regions)
    doubts = (stack.channel_name(n) for n, one in transforms.items() if one.noise.is_doubtful)
    result.attrs["remarks"] = [*regions.remarks, *map(_IN_DOUBT.format, doubts)]
    return result


def fit_and_measure(
    job: Job, vst: VST | None, regions: Regions, denoised: Stack | None
) -> Generator[Progress, None, pd.DataFrame]:
    yield from job.prepare(vst)
    yield from job.fit()
    return (yield from measure(job.survey, regions, job.transforms, denoised))
