"""Where layers came from, and so which of them are channels of one acquisition."""

import re
from collections.abc import Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image

from napari_noise2vst.gui.layers.snapshot import (
    METADATA_KEY,
    SPLIT_SUFFIX,
    Snapshot,
    file_behind,
    full_resolution,
)

_COPY_SUFFIX = re.compile(r"(?: \[\d+\])?$")


def _owner(layer: Image) -> object:
    data = full_resolution(layer)
    return data.base if isinstance(data, np.ndarray) and data.base is not None else data


class Origins:
    """Split Stack drops a layer's file and leaves only its name, which the user may then change."""

    def __init__(self) -> None:
        self._files_by_name: dict[str, Path] = {}
        self._split_from: WeakKeyDictionary[Image, tuple[str, Path | None]] = WeakKeyDictionary()

    def notice(self, layer: Image) -> None:
        if file := file_behind(layer):
            self._files_by_name[layer.name] = file
        elif layer not in self._split_from and SPLIT_SUFFIX.search(layer.name):
            whole = SPLIT_SUFFIX.sub("", layer.name)
            self._split_from[layer] = whole, self._files_by_name.get(whole)

    def snapshot(self, layer: Image) -> Snapshot:
        # The file is only a guess: its pixels are compared before its header is believed.
        return Snapshot.of(layer, self._split_from.get(layer, ("", None))[1])

    def _are_channels(self, one: Image, other: Image) -> bool:
        if one in self._split_from:
            return self._split_from[one] == self._split_from.get(other)
        if file_behind(one) != file_behind(other):
            return False
        if file_behind(one) or (one.source.sample is not None and one.source == other.source):
            # Opening the same thing again gives the same names, numbered.
            numbers = {_COPY_SUFFIX.findall(layer.name)[0] for layer in (one, other)}
            return len(numbers) == 1 or _owner(one) is _owner(other)
        return "additive" in (one.blending, other.blending) and _owner(one) is _owner(other)

    def siblings(self, layer: Image, among: Sequence[Image]) -> list[Image]:
        """`layer` and its fellow channels, or nothing if it has none."""
        if layer.rgb or METADATA_KEY in layer.metadata:
            return []
        alike = [
            other
            for other in among
            if METADATA_KEY not in other.metadata
            and full_resolution(other).shape == full_resolution(layer).shape
            and (other is layer or self._are_channels(layer, other))
        ]
        return alike if len(alike) > 1 else []
