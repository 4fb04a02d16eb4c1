"""One run's result in the viewer: its layers while they fill, and afterwards."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image
from napari.viewer import Viewer

from napari_noise2vst.gui.layers.channels import Channel
from napari_noise2vst.gui.layers.filling import View, in_turns
from napari_noise2vst.gui.layers.headers import Header
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, SPLIT_SUFFIX, Snapshot
from napari_noise2vst.gui.tasks import Finished, PlaneDone, Prepared
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.io.record import record_of
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.transform import Learning, Transform


class Result:
    def __init__(
        self, viewer: Viewer, sources: list[Image], settings: Settings, earlier: list[Image]
    ) -> None:
        """`earlier` are layers made from the same sources, which would hide or tint this result."""
        self.viewer, self.sources, self.settings, self.rivals = viewer, sources, settings, earlier
        self.view, self.channels = View(viewer, sources), list[Channel]()
        self.prepared: Prepared | None = None
        self.finished: Finished | None = None
        self.transforms: dict[int, Transform] = {}
        self.losses: dict[int, tuple[float, ...]] = {}
        self._was_visible = {layer: layer.visible for layer in (*sources, *earlier)}
        self._appearing, self._is_discarded = self._appear(), False
        self._done: set[Plane] = set()
        self._name = secrets.token_hex(8)

    @property
    def layers(self) -> list[Image]:
        return [layer for channel in self.channels for layer in channel.layers]

    @property
    def extras(self) -> list[Image]:
        """The removed noise and the uncertainty."""
        return [layer for channel in self.channels for layer in channel.extras.values()]

    def channel_on_screen(self) -> int | None:
        """None where several are shown and none is selected."""
        if self.prepared is None:
            return None
        active, planes = self.viewer.layers.selection.active, self.view.planes(self.prepared.stack)
        for number, channel in enumerate(self.channels):
            if (
                (index := channel.layers.get(active))
                and self.prepared.stack.axes[0] == "C"
                and len(self.channels) == 1
            ):
                return index[0]
            if len(self.channels) > 1 and active in (
                channel.source,
                *channel.layers,
                *channel.extras.values(),
            ):
                return number
        return self.prepared.stack.channel_of(planes[0]) if len(planes) == 1 else None

    def _on_screen(self) -> list[Plane]:
        return self.prepared.among(self.view.planes(self.prepared.stack)) if self.prepared else []

    @property
    def is_waiting(self) -> bool:
        """Whether the view is of a plane that has no result yet."""
        return not self._done.issuperset(self._on_screen())

    def take(self, steps: Sequence[Progress]) -> None:
        arrived = set()
        for step in steps:
            if isinstance(step, Prepared):
                self.prepared = step
            elif isinstance(step, Learning):
                self.transforms[step.channel] = step.step.transform
                self.losses[step.channel] = step.step.losses
            elif isinstance(step, PlaneDone):
                arrived.add(step.plane)
                if step.transform is not None:
                    self.transforms[step.channel] = step.transform
        if arrived and not self._done:
            in_turns(self._appearing, lambda: self._is_discarded)
        elif not arrived.isdisjoint(self._on_screen()):
            for layer in self.layers:
                layer.refresh(extent=False)
        self._done |= arrived

    def _appear(self) -> Iterator[bool]:
        assert self.prepared is not None
        for source, array in zip(self.sources, self.prepared.arrays, strict=True):
            channel = Channel(source, array, self.prepared.key)
            yield True
            self.channels.append(channel)
            for layer in channel.layers:
                self.viewer.add_layer(layer)
                yield True
        # Unfinished planes are transparent, and the raw image must not pass for them.
        self.show_raw(False)
        yield True
        self.prepared.shown.set()

    def finish(self, finished: Finished) -> None:
        assert self.prepared is not None
        all(self._appearing)  # Whatever turns are left.
        self.finished = finished
        self.describe(self.prepared.stack)
        for channel in self.channels:
            for layer in channel.layers:
                layer.name = f"{channel.source.name} denoised" + " (part)" * bool(
                    self.prepared.part
                )
                layer.refresh(extent=False)
                # A source that shows through, as additive channels do, would add its noise back.
                is_covered = (
                    len(self.sources) == 1 and layer.blending != "additive" and layer.opacity == 1
                )
                channel.source.visible = self._was_visible[channel.source] and is_covered

    @property
    def record(self) -> dict[str, Any]:
        assert self.prepared is not None and self.finished is not None
        stack, part = self.prepared.stack, self.prepared.part
        name = stack.files[0].name if stack.files else stack.metadata.name
        finished = self.finished
        apart = {report.channel: report.frames_apart for report in finished.reports}
        record = record_of(
            name, stack.axes, self.settings, finished.neighbour_axes, finished.vst, apart
        )
        ranges = ", ".join(f"{axis} {core.start} to {core.stop - 1}" for axis, core in part.items())
        return record | ({"part": ranges} if part else {})

    def describe(self, stack: Stack) -> None:
        """Store in the layers what an export needs, as `stack` now has it."""
        assert self.prepared is not None
        self._described, header, folder = stack, Header.of(stack), self.prepared.folder
        shared = {"finished": True, "record": self.record, "stored_in": folder and str(folder)}
        for number, channel in enumerate(self.channels):
            own = header.at({"C": number}) if len(self.channels) > 1 else header
            dtype = np.dtype(channel.raw.dtype).name
            channel.store(
                shared
                | {"header": own.to_dict(), "input_dtype": dtype, "run": (self._name, number)}
            )

    def set_strength(self, strength: float) -> None:
        self.settings = replace(self.settings, strength=strength)
        for channel in self.channels:
            channel.set_strength(strength)
        self.describe(self._described)

    def adopt(self, layer: Image) -> None:
        """Split Stack replaces a layer by its parts, which then stand for it."""
        name, number = getattr(layer, "metadata", {}).get(METADATA_KEY, {}).get("run", ("", 0))
        if name == self._name and (was_split := SPLIT_SUFFIX.search(layer.name)):
            self.channels[number].adopt(layer, int(was_split[1]))

    def forget(self, layer: Image) -> None:
        for channel in self.channels:
            channel.forget(layer)

    def snapshots(self) -> list[Snapshot]:
        """Every channel for an export, the unticked ones as they are."""
        return [channel.snapshot() for channel in self.channels]

    def discard(self) -> None:
        self._is_discarded, had_layers = True, bool(self.layers)
        for layer in self.layers:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        for layer, was_visible in self._was_visible.items() if had_layers else ():
            layer.visible = was_visible

    @property
    def shows_raw(self) -> bool:
        return not any(layer.visible for layer in self.layers) and any(
            one.visible for one in self.sources
        )

    def show_only(self, shown: Sequence[Image]) -> None:
        """Of the sources and all that was made from them."""
        for layer in dict.fromkeys([*self.rivals, *self.sources, *self.layers, *self.extras]):
            if layer.visible != (layer in shown):  # Setting it redraws even when nothing changes.
                layer.visible = layer in shown

    @property
    def unticked(self) -> list[Image]:
        return [
            one.source
            for one in self.channels
            if one.full is None and self._was_visible[one.source]
        ]

    def show_raw(self, raw: bool) -> None:
        self.show_only(self.sources if raw else [*self.layers, *self.unticked])
