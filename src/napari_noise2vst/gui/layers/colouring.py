"""A layer with a channel slider, as one coloured layer for each channel."""

import itertools
from typing import Any

import numpy as np
from napari.layers import Image

from napari_noise2vst.image.display import display_range, typical_values
from napari_noise2vst.image.metadata import WHITE
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.image.views import sliced

MOST_LAYERS = 8  # More channels, as in a spectrum, keep their slider.
_COLOURS = ("cyan", "green", "magenta", "yellow", "red", "blue", "bop orange", "bop purple")


def channel_of(array: Any, axis: int, channel: int) -> Any:
    return sliced(array, (*[slice(None)] * axis, channel))


def split_into_colours(whole: Image, stack: Stack) -> list[Image]:
    """They show the same pixels, which are not copied."""
    axis, parts = stack.axes.index("C"), []
    kept = [n for n in range(len(stack.axes)) if n != axis]
    geometry: dict[str, Any] = {
        name: [values[n] if n < whole.ndim else default for n in kept]
        for name, default in (("scale", 1), ("translate", 0), ("units", "pixel"))
        for values in [getattr(whole, name)]
    }
    if whole.ndim == len(stack.axes):
        geometry["affine"] = whole.affine.affine_matrix[np.ix_([*kept, -1], [*kept, -1])]
        geometry["rotate"] = np.asarray(whole.rotate)[np.ix_(kept, kept)]
    for channel, spare in zip(range(stack.size("C")), itertools.cycle(_COLOURS), strict=False):
        levels = [
            channel_of(one, axis, channel)
            for one in (whole.data if whole.multiscale else [whole.data])
        ]
        colour = stack.colour(channel) or WHITE
        parts.append(
            Image(
                levels if whole.multiscale else levels[0],
                multiscale=whole.multiscale,
                rgb=False,
                name=f"{whole.name} {stack.channel_name(channel)}",
                colormap=spare if colour == WHITE else f"#{bytes(colour).hex()}",
                contrast_limits=display_range(typical_values(stack, channel)),
                blending="additive",
                axis_labels=[stack.axes[n].lower() for n in kept],
                **geometry,
            )
        )
    return parts
