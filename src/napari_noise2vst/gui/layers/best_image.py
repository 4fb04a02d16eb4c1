"""The mean of a still series as layers, from which its one best image is made."""

from dataclasses import replace

from napari.layers import Image

from napari_noise2vst.gui.layers.colouring import MOST_LAYERS, split_into_colours
from napari_noise2vst.gui.layers.linking import LOOK, like
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.image.stack import Stack

MEAN_KEY = "noise2vst_mean_of"  # In such a layer's metadata: the number of frames.


def layers_of_a_mean(result: Result, mean: Stack) -> tuple[list[Image], str]:
    """One for each channel, where the series' `result` is; and the axes of each."""
    assert result.prepared is not None
    are_joined, layers = len(result.sources) > 1, []
    frames = len(result.prepared.part.get("T", range(result.prepared.stack.size("T"))))
    axes = mean.axes[are_joined:]
    first = int(axes[0] == "T")  # Without it, napari shows the mean at every frame.
    for number, channel in enumerate(result.channels):
        beside = next(iter(channel.layers), channel.source)
        place = like(beside, ("scale", "translate", "units", "axis_labels"))
        pixels = mean.data[number] if are_joined else mean.data
        layers.append(
            Image(
                pixels[0] if first else pixels,
                name=f"{channel.source.name} mean of {frames}",
                rgb=beside.rgb,
                **{name: values[first:] for name, values in place.items()},
                **like(beside, LOOK),
            )
        )
    axes = axes[first:]
    if not are_joined and 1 < mean.size("C") <= MOST_LAYERS and mean.size("S") == 1:
        layers = split_into_colours(layers[0], replace(mean, data=layers[0].data, axes=axes))
        axes = axes.replace("C", "")
    for layer in layers:
        layer.metadata[MEAN_KEY] = frames
    return layers, axes
