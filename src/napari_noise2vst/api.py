"""The public functions: arrays in, arrays out."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_noise2vst.check.judging import reports_of
from napari_noise2vst.check.report import ChannelReport
from napari_noise2vst.check.tally import Tally
from napari_noise2vst.errors import InputError
from napari_noise2vst.image.pieces import stored_pieces
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.run import learning
from napari_noise2vst.run.job import Job
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import finish
from napari_noise2vst.survey import saved_fits
from napari_noise2vst.vst.fit import VST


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
        else the last two long axes are the plane and the shortest of 8 or fewer is C.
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
    return finish(learning.fit_stack(Stack.of(image, axes), settings, channels))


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
        Let the planes before and after along T and Z help, as far as they agree with a plane.
        Only the built-in denoiser can.
    strength : float
        From 0, the raw image, to 1.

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
        denoiser, recipe, str(device), seed, neighbours=neighbours, strength=strength
    )
    return _output("result", Stack.of(image, axes), vst, settings, channels)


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
        denoiser, recipe, str(device), seed, neighbours=neighbours, strength=strength
    )
    return _output("uncertainty", Stack.of(image, axes), vst, settings, channels)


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
) -> list[ChannelReport]:
    """Say what denoising did to each fitted channel, as the dock's Check tab does.

    Parameters
    ----------
    image, axes
        As for `fit`.
    denoised : array of the image's shape
    vst : VST
        The fit that `denoised` was made with.
    denoiser, device, neighbours, strength
        What `denoise` was given.

    Returns
    -------
    list of ChannelReport
        Print one for plain words, or read its `concerns` and its figures.
    """
    stack = Stack.of(image, axes)
    if tuple(denoised.shape) != tuple(stack.data.shape):
        raise InputError(
            f"The result has shape {tuple(denoised.shape)} and the image "
            f"{tuple(stack.data.shape)}. Pass the result of denoising this image."
        )
    saved_fits.check_channels(vst, stack, [])
    tally = Tally(stack)
    for stored in stored_pieces(replace(stack, data=Stack.of(denoised).data)):
        piece = stored.piece
        tally.add(replace(stored, raw=stack.read(piece.plane, piece.rows, piece.columns)))
    job = Job(
        stack, Settings(denoiser, device=str(device), neighbours=neighbours, strength=strength)
    )
    job.transforms.update(vst.fitted)
    return finish(reports_of(tally, job))
