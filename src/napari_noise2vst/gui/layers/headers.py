"""What is known of a layer from outside it: the header of its file, or the run that made it."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.layers.snapshot import SPLIT_SUFFIX, Snapshot
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Array, Stack
from napari_noise2vst.io.formats import SUFFIXES
from napari_noise2vst.io.reading import open_stacks


@dataclass(frozen=True)
class Header:
    axes: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    files: tuple[Path, ...] = ()
    channel: int | None = None  # Which of the file's channels the layer is, if only one.
    remark: str = ""  # What the layer lacks of its file.

    @classmethod
    def of(cls, stack: Stack) -> "Header":
        return cls(stack.axes, stack.metadata, stack.files)

    def without(self, axis: str, index: int | None) -> "Header":
        """The header of a layer that holds one `index` along `axis`, which may be unknown."""
        header = replace(self, axes=self.axes.replace(axis, ""))
        if axis != "C":
            return header
        metadata = self.metadata.of_channels([] if index is None else [index])
        return replace(header, metadata=metadata, channel=index)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"files": list(map(str, self.files))}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Header":
        metadata, files = Metadata.from_dict(stored["metadata"]), tuple(map(Path, stored["files"]))
        return replace(cls(**stored), metadata=metadata, files=files)


def _holds(data: Array, stack: Stack, axis: str = "", index: int = 0) -> bool:
    """Whether `data` is the stack, or its `index` along `axis`, judged by a patch of one plane."""
    kept = [i for i, letter in enumerate(stack.axes) if letter != axis]
    if tuple(data.shape) != tuple(stack.data.shape[i] for i in kept):
        return False
    last = stack.plane(stack.channel_count - 1, stack.planes_per_channel - 1)
    middle = (slice(max(0, size // 2 - 64), size // 2 + 64) for size in stack.plane_shape)
    key = [
        index if letter == axis else at
        for letter, at in zip(stack.axes, stack.key(last, *middle), strict=True)
    ]
    own = np.asarray(data[tuple(key[i] for i in kept)])
    return np.array_equal(own, stack.data[tuple(key)], equal_nan=True)


def _matching(layer: Snapshot, stack: Stack, split_index: int | None) -> Header | None:
    header = Header.of(stack)
    if _holds(layer.data, stack):
        return header
    if "C" in stack.axes:
        channels = [n for n in range(stack.size("C")) if _holds(layer.data, stack, "C", n)]
        if channels:
            return header.without("C", channels[0] if len(channels) == 1 else None)
    first = stack.axes[0]  # Split Stack cuts along it, whatever it is.
    if (
        split_index is not None
        and split_index < stack.size(first)
        and _holds(layer.data, stack, first, split_index)
    ):
        return header.without(first, split_index)
    return None


def header_of(layer: Snapshot) -> Header:
    was_split = SPLIT_SUFFIX.search(layer.name)
    split_index = int(was_split[1]) if was_split else None
    if made_shape := layer.made.get("shape"):
        stored = Header.from_dict(layer.made["header"])
        if made_shape == list(layer.data.shape):
            return stored
        if made_shape[1:] == list(layer.data.shape):
            return stored.without(stored.axes[0], split_index)
    if layer.file is None:
        return Header()
    # napari opens kinds of file that this plugin does not; the layer is then all there is to go by.
    if layer.file.suffix.lower() not in SUFFIXES:
        return Header(files=(layer.file,))
    try:
        with open_stacks(layer.file) as stacks:
            for stack in stacks:
                if header := _matching(layer, stack, split_index):
                    remark = f"One of the file's {len(stacks)} series; Run on folder does them all."
                    return replace(header, remark=remark) if len(stacks) > 1 else header
    except InputError as error:
        remark = f"The file's axes and pixel size are not used. {error}"
        return Header(files=(layer.file,), remark=remark)
    return Header(files=(layer.file,))
