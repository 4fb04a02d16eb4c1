"""The one best image of a still series, as layers beside the series' result."""

from napari.viewer import Viewer

from napari_noise2vst.gui.layers.headers import Header
from napari_noise2vst.gui.layers.linking import LOOK, like
from napari_noise2vst.gui.layers.result import Result
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY
from napari_noise2vst.gui.tasks import Best


def add_best_image(viewer: Viewer, result: Result, best: Best) -> None:
    """They are selected, so that Export writes them."""
    assert result.prepared is not None
    header, are_joined, added = Header.of(best.stack), len(result.sources) > 1, []
    time = best.stack.axes.index("T") - are_joined
    for number, channel in enumerate(result.channels):
        beside = next(iter(channel.layers), channel.source)
        place = like(beside, ("scale", "translate", "units", "axis_labels"))
        pixels = best.stack.data[number] if are_joined else best.stack.data
        own = header.at({"C": number}) if are_joined else header
        if time == 0:  # napari then shows it at every frame.
            pixels, own = pixels[0], own.at({"T": 0})
            place = {name: values[1:] for name, values in place.items()}
        made = {"finished": True, "record": best.record, "header": own.to_dict()}
        added.append(
            viewer.add_image(
                pixels,
                name=f"{channel.source.name} best image",
                rgb=beside.rgb,
                metadata={METADATA_KEY: made},
                **place,
                **like(beside, LOOK),
            )
        )
    result.rivals += added
    viewer.layers.selection = added
