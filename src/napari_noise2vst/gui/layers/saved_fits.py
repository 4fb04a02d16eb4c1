"""Giving each layer the saved transform of its own channel."""

from napari_noise2vst.gui.layers.stacks import LayerStack
from napari_noise2vst.vst.fit import VST


def for_layers(vst: VST, described: LayerStack) -> VST:
    """`vst`, or the part of it for layers that are only some of the channels that it knows."""
    names, headers = described.stack.metadata.channel_names, described.headers
    if described.has_own_channels or described.stack.size("S") > 1:
        return vst
    if all(one.channel is not None and one.channel_count == len(vst.transforms) for one in headers):
        subset = vst.subset([one.channel or 0 for one in headers])
        if not (names and set(names) & set(vst.channel_names)) or subset.channel_names == names:
            return subset
    if names and all(vst.channel_names.count(name) == 1 for name in names):
        return vst.subset([vst.channel_names.index(name) for name in names])
    return vst
