"""Where layers came from, and so which of them are channels of one acquisition."""

import gc
import glob
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image
from napari.utils.history import get_open_history

from napari_noise2vst.gui.layers.snapshot import (
    FILE_KEY,
    METADATA_KEY,
    ORIGIN_KEY,
    SPLIT_SUFFIX,
    Snapshot,
    file_behind,
    full_resolution,
)

_COPY_SUFFIX = re.compile(r"(?: \[\d+\])?$")
_DERIVED_SUFFIX = re.compile(r"(?: \w+-proj|[ _]crop(?:ped)?)(?: \[\d+\])*$", re.IGNORECASE)


def _owner(layer: Image) -> object:
    data = full_resolution(layer)
    return data.base if isinstance(data, np.ndarray) and data.base is not None else data


def _files_named(name: str) -> list[Path]:
    """For a stack that was split before we could see it: napari keeps nothing but its name."""
    # Its layer may not have been collected yet; else it may be where napari last opened files.
    gone = [one for one in gc.get_referrers(Image) if type(one) is Image and one.name == name]
    stem = glob.escape(_COPY_SUFFIX.sub("", name))
    nearby = (
        file
        for folder in (*get_open_history(), ".")
        for file in glob.glob(f"{glob.escape(folder)}/{stem}.*")
    )
    return [*filter(None, map(file_behind, gone)), *map(Path, nearby)]


class Origins:
    """napari drops the file of a layer that is split, cropped or projected, and users rename it."""

    def __init__(self) -> None:
        self._files_by_name: dict[str, list[Path]] = {}
        self._files: WeakKeyDictionary[Image, list[Path]] = WeakKeyDictionary()
        self._split_from: WeakKeyDictionary[Image, str] = WeakKeyDictionary()
        self._parents: WeakKeyDictionary[Image, Image] = WeakKeyDictionary()

    def notice(self, layers: Sequence[Image]) -> None:
        for layer in (layer for layer in layers if METADATA_KEY not in layer.metadata):
            if file := file_behind(layer):
                self._files[layer] = [file]
            elif layer not in self._files:
                self._trace(layer, layers)
            self._files_by_name[layer.name] = self._files[layer]

    def _trace(self, layer: Image, among: Sequence[Image]) -> None:
        sharing = (self._files.get(other) for other in among if _owner(other) is _owner(layer))
        files = next(filter(None, sharing), [])
        if SPLIT_SUFFIX.search(layer.name):
            self._split_from[layer] = whole = SPLIT_SUFFIX.sub("", layer.name)
            if whole not in self._files_by_name:
                self._files_by_name[whole] = _files_named(whole)
            files = files or self._files_by_name[whole]
        name = _DERIVED_SUFFIX.sub("", layer.name)
        if parent := next((one for one in among if one.name == name and one is not layer), None):
            self._parents[layer] = parent
        self._files[layer] = files

    def adopt(self, parts: Sequence[Image], whole: Image | None = None) -> None:
        """The channels that the dock made, or split off a `whole`."""
        group = secrets.token_hex(8)
        for part in parts:
            self._split_from[part] = group
            self._files[part] = [] if whole is None else self._files.get(whole, [])

    def snapshot(self, layer: Image) -> Snapshot:
        taken, parent = Snapshot.of(layer), self._parents.get(layer)
        files = taken.files or tuple(self._files.get(layer, ()))
        return replace(taken, files=files, parent=parent and self.snapshot(parent))

    def _are_channels(self, one: Image, other: Image) -> bool | None:
        """None where only their file can tell."""
        if one in self._split_from:
            return (
                self._split_from[one] == self._split_from.get(other)
                and self._files[one] == self._files[other]
            )
        origins = [
            (layer.source.path or layer.metadata.get(FILE_KEY), layer.metadata.get(ORIGIN_KEY))
            for layer in (one, other)
        ]
        if origins[0] != origins[1]:
            return False
        if origins[0][0] or (one.source.sample is not None and one.source == other.source):
            # Opening the same thing again gives the same names, numbered; but so do some readers.
            numbers = {_COPY_SUFFIX.findall(layer.name)[0] for layer in (one, other)}
            return len(numbers) == 1 or _owner(one) is _owner(other) or None
        return "additive" in (one.blending, other.blending) and _owner(one) is _owner(other)

    def candidates(self, layer: Image, among: Sequence[Image]) -> dict[Image, bool]:
        """`layer` and those that may be its colour channels, with whether they look it."""
        if layer.rgb or METADATA_KEY in layer.metadata:
            return {layer: True}
        verdicts = {
            other: other is layer or self._are_channels(layer, other)
            for other in among
            if METADATA_KEY not in other.metadata
            and full_resolution(other).shape == full_resolution(layer).shape
        }
        return {other: bool(verdict) for other, verdict in verdicts.items() if verdict is not False}
