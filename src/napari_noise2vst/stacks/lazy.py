"""Denoising a dask array lazily, with the same values however it is chunked."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.denoisers.grid import GRID
from napari_noise2vst.progress import finish
from napari_noise2vst.settings import Settings
from napari_noise2vst.stacks import fitting, sampling
from napari_noise2vst.stacks.engine import denoise_blocks, halo
from napari_noise2vst.stacks.job import Job
from napari_noise2vst.stacks.stack import Stack
from napari_noise2vst.vst.fitted import VST
from napari_noise2vst.vst.transform import Transform


def _aligned(chunks: Sequence[int], depth: int) -> tuple[int, ...]:
    """The nearest chunks that start on the networks' grid and are as long as the halo."""
    edges, size = [0], sum(chunks)
    for edge in np.cumsum(chunks[:-1], dtype=int) // GRID * GRID:
        if min(edge - edges[-1], size - edge) >= depth:
            edges.append(int(edge))
    return tuple(np.diff([*edges, size]).tolist())


def _denoise_chunk(
    chunk: NDArray[Any],
    *passed_checks: None,
    axes: str,
    samples: int,
    transforms: dict[int, Transform],
    settings: Settings,
    block_id: tuple[int, ...],
) -> NDArray[np.float32]:
    position = dict(zip(axes, block_id, strict=True))
    transform = transforms.get(position.get("C", 0) * samples + position.get("S", 0))
    if transform is None:
        return chunk.astype(np.float32)
    plane_axes = (axes.index("Y"), axes.index("X"))
    planes = np.moveaxis(chunk, plane_axes, (-2, -1))
    whole = (slice(None), slice(None))
    result = denoise_blocks(planes.reshape(-1, *planes.shape[-2:]), whole, transform, settings)
    return np.moveaxis(result.reshape(planes.shape), (-2, -1), plane_axes)


def _check(held: list[Stack], transform: Transform, channel: int, *glance: NDArray[Any]) -> None:
    fitting.check_noise(transform, held[0], channel, glance)


class _Opaque(list[Stack]):
    """Keeps dask from looking inside an argument and computing the whole array in it."""


def denoise_lazily(job: Job, vst: VST | None) -> da.Array:
    """Without `vst` the fit happens now. With one nothing is read, and its check is a task."""
    stack, settings = job.stack, job.settings
    if vst is None:
        finish(job.fit())
        transforms = job.transforms
    else:
        fitting.check_channels(vst, stack, job.channels)
        transforms = {channel: vst.fitted[channel] for channel in job.channels}
    source: Any = stack.data
    depth = halo(settings.denoiser)
    chunks = [
        _aligned(along, depth) if axis in "YX" else 1 if axis in "CS" else along
        for axis, along in zip(stack.axes, source.chunks, strict=True)
    ]
    aligned = source.rechunk(tuple(chunks))
    depths = {
        index: depth if axis in "YX" and aligned.numblocks[index] > 1 else 0
        for index, axis in enumerate(stack.axes)
    }
    checks = [
        dask.delayed(_check)(  # type: ignore[attr-defined]
            _Opaque([stack]),
            transform,
            channel,
            *(source[key] for key in sampling.glance_places(stack, channel)),
        )
        for channel, transform in transforms.items()
        if vst is not None
    ]
    padded = da.overlap.overlap(aligned, depths, "none", allow_rechunk=False)
    denoised = padded.map_blocks(
        _denoise_chunk,
        *checks,
        axes=stack.axes,
        samples=stack.size("S"),
        transforms=transforms,
        settings=settings,
        meta=np.empty((0,) * source.ndim, np.float32),
    )
    result: da.Array = da.overlap.trim_internal(denoised, depths, "none").rechunk(source.chunks)
    return result
