"""The public functions: arrays in, arrays out."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_noise2vst.check.judging import reports_of
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.check.tally import Tally
from napari_noise2vst.errors import InputError
from napari_noise2vst.image.calibration import typed_steps
from napari_noise2vst.image.pieces import stored_pieces
from napari_noise2vst.image.repeats import may_be_time, with_time_recognised
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.run import learning
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import finish
from napari_noise2vst.survey import saved_fits
from napari_noise2vst.vst.fit import VST

if TYPE_CHECKING:
    from pandas import DataFrame


def _stack(image: Any, axes: str | None, vst: VST | None, channels: Sequence[int] | None) -> Stack:
    """Z and T are denoised alike, so no pixel need be read to tell those apart."""
    return with_time_recognised(Stack.of(image, axes), may_be_time(channels, vst).replace("Z", ""))


def fit(
    image: Any,
    *,
    axes: str | None = None,
    recipe: str = "fast",
    denoiser: str = "builtin",
    device: str = "auto",
    seed: int = 0,
    channels: Sequence[int] | None = None,
) -> VST:
    """Learn one variance-stabilising transform per channel from the noisy image itself.

    Parameters
    ----------
    image : array of integers or floats, two dimensions or more
        Anything with a shape, a dtype and slicing. The fast recipe reads only a few planes.
    axes : str, optional
        One letter per dimension: Y and X for the plane, C for channels, S for RGB samples, and
        T, Z or any other for planes that share a transform. By default they are an xarray's `dims`;
        else the last two long axes are the plane and the shortest of 8 or fewer is C,
        unless its planes are repeated captures of one scene.
    recipe : {"fast", "paper"}
    denoiser : {"builtin", "ffdnet", "drunet"}
        The network to fit through. Any may denoise with the result.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"}
    seed : int
        The same seed gives the same fit on the same CPU or CUDA device, but not on MPS.
    channels : sequence of int, optional
        Fit only these channels, counted from 0.

    Returns
    -------
    VST
    """
    settings = Settings(denoiser, recipe, str(device), seed, fit_through=denoiser)
    return finish(learning.fit_stack(_stack(image, axes, None, channels), settings, channels))


def denoise(
    image: Any,
    vst: VST | None = None,
    *,
    axes: str | None = None,
    denoiser: str = "builtin",
    device: str = "auto",
    recipe: str = "fast",
    seed: int = 0,
    channels: Sequence[int] | None = None,
    neighbours: bool = True,
    strength: float = 1.0,
    repair: bool = True,
) -> Any:
    """Remove the noise from every plane of an image.

    Parameters
    ----------
    image, axes, device
        As for `fit`. The image is never changed.
    vst : VST, optional
        An earlier fit. Without one the image is fitted first, through `denoiser`;
        for "drunet", through the built-in network, or "ffdnet" under the paper's recipe.
    denoiser : {"builtin", "ffdnet", "drunet"}
    recipe, seed
        As for `fit`; used only without `vst`.
    channels : sequence of int, optional
        Denoise only these channels; the others are copied.
    neighbours : bool
        Let the planes before and after along T and Z help, as far as they agree with a plane,
        and all the frames of a long recording.
        Only the built-in denoiser can.
    strength : float
        From 0, the raw image, to 1.
    repair : bool
        Remove the camera's offsets of rows and columns, and in a series its faulty pixels.

    Returns
    -------
    array of float32, in the image's shape and units
        A lazy dask array if `image` is one, else a NumPy array.

    Raises
    ------
    FitMismatchError
        If `vst` was fitted to other channels or other noise.
    """
    settings = Settings(
        denoiser, recipe, str(device), seed, neighbours=neighbours, strength=strength, repair=repair
    )
    return _output("result", _stack(image, axes, vst, channels), vst, settings, channels)


def uncertainty(
    image: Any,
    vst: VST | None = None,
    *,
    axes: str | None = None,
    denoiser: str = "builtin",
    device: str = "auto",
    recipe: str = "fast",
    seed: int = 0,
    channels: Sequence[int] | None = None,
    neighbours: bool = True,
    strength: float = 1.0,
    repair: bool = True,
) -> Any:
    """The expected error of each pixel of `denoise` with the same arguments.

    Returns
    -------
    array of float32, in the image's shape and units
        A standard deviation. It is NaN in a channel that was not chosen, or where no noise was
        found. Neighbouring pixels err together, so it does not shrink with a region's size as
        independent errors would.
    """
    settings = Settings(
        denoiser, recipe, str(device), seed, neighbours=neighbours, strength=strength, repair=repair
    )
    return _output("uncertainty", _stack(image, axes, vst, channels), vst, settings, channels)


def _output(
    name: str, stack: Stack, vst: VST | None, settings: Settings, channels: Sequence[int] | None
) -> Any:
    job = Job(stack, settings, channels, outputs=(name,))
    if "dask.array" in sys.modules and isinstance(stack.data, sys.modules["dask.array"].Array):
        from napari_noise2vst.run.on_dask import denoise_lazily

        return denoise_lazily(job, vst)
    finish(job.prepare(vst))
    finish(job.fit())
    result = np.empty(stack.data.shape, np.float32)
    for produced in job.produce():
        produced.piece.place(stack, result)
    return result


def _result_of(stack: Stack, denoised: Any) -> Stack:
    if tuple(denoised.shape) != tuple(stack.data.shape):
        raise InputError(
            f"The result has shape {tuple(denoised.shape)} and the image "
            f"{tuple(stack.data.shape)}. Pass the result of denoising this image."
        )
    return replace(stack, data=Stack.of(denoised).data)


def report(
    image: Any,
    denoised: Any,
    vst: VST,
    *,
    axes: str | None = None,
    denoiser: str = "builtin",
    device: str = "auto",
    neighbours: bool = True,
    strength: float = 1.0,
    repair: bool = True,
) -> list[ChannelReport]:
    """Say what denoising did to each fitted channel, as the dock's Check tab does.

    Parameters
    ----------
    image, axes
        As for `fit`.
    denoised : array of the image's shape
    vst : VST
        The fit that `denoised` was made with.
    denoiser, device, neighbours, strength, repair
        What `denoise` was given.

    Returns
    -------
    list of ChannelReport
        Print one for plain words, or read its `concerns` and its figures.
    """
    stack = _stack(image, axes, vst, None)
    result = _result_of(stack, denoised)
    saved_fits.check_channels(vst, stack, [])
    tally = Tally(stack)
    for stored in stored_pieces(result):
        piece = stored.piece
        tally.add(replace(stored, raw=stack.read(piece.plane, piece.rows, piece.columns)))
    job = Job(
        stack,
        Settings(
            denoiser, device=str(device), neighbours=neighbours, strength=strength, repair=repair
        ),
    )
    job.transforms.update(vst.fitted)
    return finish(reports_of(tally, job))


def measure(
    image: Any,
    regions: Any,
    vst: VST | None = None,
    *,
    axes: str | None = None,
    denoised: Any = None,
    pixel_size: float | None = None,
    z_step: float | None = None,
    interval: float | None = None,
) -> "DataFrame":
    """Measure regions on the raw image, with errors from its noise model.

    The errors are standard deviations, and cover the noise only: not the variation between cells,
    nor the choice of the region.

    Parameters
    ----------
    image, axes
        As for `fit`. It is read a plane at a time.
    regions : array of integer labels, 0 for none; or the path of one, or of ImageJ's ROIs
        With the plane's shape, they are measured in every plane. With the shape of a volume, or
        the image's less its channels, a label is one object through Z.
    vst : VST, optional
        An earlier fit, whose channels are measured. Without one the noise is learned first.
    denoised : array of the image's shape, optional
        A result, whose values are given beside the raw ones.
    pixel_size, z_step, interval : float, optional
        In µm and seconds, for the columns of size and time.

    Returns
    -------
    pandas.DataFrame
        A row for each `label`, `channel` and `t`, and `z` for planar labels, with `pixels`, `mean`,
        `mean_error`, `background`, `net`, `net_error` and the columns that the manual lists.
    """
    from napari_noise2vst.photometry import measuring
    from napari_noise2vst.photometry.region_files import open_regions
    from napari_noise2vst.photometry.regions import from_labels

    stack = Stack.of(image, axes).with_steps(typed_steps(pixel_size, z_step, interval))
    stack = with_time_recognised(stack, may_be_time(None, vst))
    result = None if denoised is None else _result_of(stack, denoised)
    is_file = isinstance(regions, str | os.PathLike)
    with (
        open_regions(Path(regions), stack)
        if is_file
        else nullcontext(from_labels(regions, stack)) as found
    ):
        job = Job(stack, Settings(), list(vst.fitted) if isinstance(vst, VST) else None, outputs=())
        return finish(measuring.fit_and_measure(job, vst, found, result))
