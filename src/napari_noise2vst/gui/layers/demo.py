"""File > Open Sample."""

from typing import Any

from napari_noise2vst.specimen import CHANNELS, cells, expose


def sample_layers() -> list[tuple[Any, dict[str, Any], str]]:
    """Five slices of three channels, one layer each, as a confocal microscope would give them."""
    noisy, _ = expose(cells(slices=5), photons=12)
    layers = []
    for channel, (name, colour) in enumerate(
        zip(CHANNELS, ("cyan", "green", "magenta"), strict=True)
    ):
        properties = {
            "name": name,
            "colormap": colour,
            "blending": "additive",
            "contrast_limits": (100, 210),
            "axis_labels": ("z", "y", "x"),
            "scale": (0.5, 0.16, 0.16),
            "units": ("µm", "µm", "µm"),
        }
        layers.append((noisy[:, channel], properties, "image"))
    return layers
