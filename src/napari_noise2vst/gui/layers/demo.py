"""File > Open Sample."""

from typing import Any

from napari_noise2vst.specimen import CHANNELS, expose, time_lapse


def sample_layers() -> list[tuple[Any, dict[str, Any], str]]:
    """Twelve dim frames of three channels, one layer each: too noisy for any frame alone."""
    noisy, _ = expose(time_lapse(), photons=5)
    layers = []
    for channel, (name, colour) in enumerate(
        zip(CHANNELS, ("cyan", "green", "magenta"), strict=True)
    ):
        properties = {
            "name": name,
            "colormap": colour,
            "blending": "additive",
            "contrast_limits": (100, 150),
            "axis_labels": ("t", "y", "x"),
            "scale": (2, 0.16, 0.16),
            "units": ("s", "µm", "µm"),
        }
        layers.append((noisy[:, channel], properties, "image"))
    return layers
