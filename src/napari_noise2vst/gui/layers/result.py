"""One run's result in the viewer: its layers while they fill, and afterwards."""

import secrets
import shutil
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image
from napari.viewer import Viewer
from numpy.typing import NDArray

from napari_noise2vst.gui.layers.channels import Channel
from napari_noise2vst.gui.layers.colouring import channel_of
from napari_noise2vst.gui.layers.filling import View, in_turns
from napari_noise2vst.gui.layers.headers import Header
from napari_noise2vst.gui.layers.snapshot import (
    METADATA_KEY,
    SPLIT_SUFFIX,
    Snapshot,
    full_resolution,
)
from napari_noise2vst.gui.plots import Learned
from napari_noise2vst.gui.tasks import Finished, PlaneDone, Prepared, Sampled
from napari_noise2vst.image.stack import Array, Plane, Stack
from napari_noise2vst.image.views import joined
from napari_noise2vst.io.record import record_of
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.fit import VST
from napari_noise2vst.vst.transform import Learning


class Result:
    def __init__(
        self,
        viewer: Viewer,
        sources: list[Image],
        settings: Settings,
        earlier: list[Image],
        words: Sequence[str],
    ) -> None:
        """`earlier` are layers made from the same sources, which would hide or tint this result.

        `words` say in its name what is unusual about it.
        """
        self.viewer, self.sources, self.settings, self.rivals = viewer, sources, settings, earlier
        self.view, self.channels, self._words = View(viewer, sources), list[Channel](), words
        self.prepared: Prepared | None = None
        self.finished: Finished | None = None
        self.learned: dict[int, Learned] = {}
        self.notes: dict[str, Any] = {}  # What the dock adds to the record.
        self.trials: Mapping[tuple[Settings, str, float], str] = {}  # Of its image.
        self._was_visible = {layer: layer.visible for layer in (*sources, *earlier)}
        self._appearing, self._is_discarded = self._appear(), False
        self._done: dict[Plane, bool] = {}  # With whether it is final.
        self._values: dict[int, NDArray[Any]] = {}
        self._waiting: set[int] | None = None
        self._name, self._scratch = secrets.token_hex(8), list[Callable[[], object]]()

    @property
    def name(self) -> str:
        return ", ".join(layer.name for layer in self.layers)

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
    def caveat(self) -> str:
        """For the status line, while what is on screen is not the result."""
        states = {self._done.get(plane) for plane in self._on_screen()} if self.layers else set()
        if None in states:
            return ". The plane on screen is still raw."
        return ". The plane on screen is a preview, and will improve." * (False in states)

    def follow_view(self) -> None:
        """While it fills, a plane without a result shows its raw pixels."""
        self.view.follow()
        if self.finished or self._waiting is None or self.prepared is None:
            return
        stack, are_joined = self.prepared.stack, len(self.sources) > 1
        waiting = {
            stack.channel_of(one) * are_joined for one in self._on_screen() if one not in self._done
        }
        if waiting != self._waiting:
            self._waiting = waiting
            self.show_only([*self.layers, *self.unticked, *(self.sources[n] for n in waiting)])

    def take(self, steps: Sequence[Progress]) -> None:
        arrived = {}
        for step in steps:
            if isinstance(step, Prepared):
                self.prepared = step
            elif isinstance(step, Sampled):
                self._values[step.channel] = step.values
            elif isinstance(step, Learning):
                values = self._values[step.channel]
                self.learned[step.channel] = Learned(step.step.transform, values, step.step.losses)
            elif isinstance(step, PlaneDone):
                arrived[step.plane] = step.is_final
                known = self.learned.get(step.channel)
                if step.transform and (known is None or known.transform is not step.transform):
                    values, losses = self._values[step.channel], known.losses if known else ()
                    self.learned[step.channel] = Learned(step.transform, values, losses)
        if arrived and not self._done:
            in_turns(self._appearing, lambda: self._is_discarded)
        elif not arrived.keys().isdisjoint(self._on_screen()):
            for layer in self.layers:
                layer.refresh(extent=False)
        self._done |= arrived
        self.follow_view()

    def _appear(self) -> Iterator[bool]:
        assert self.prepared is not None
        for source, array in zip(self.sources, self.prepared.arrays, strict=True):
            channel = Channel(source, array, self.prepared.key)
            yield True
            self.channels.append(channel)
            for layer in channel.layers:
                self.viewer.add_layer(layer)
                yield True
        self._waiting = {-1}
        self.follow_view()
        yield True
        self.prepared.shown.set()

    def finish(self, finished: Finished) -> None:
        assert self.prepared is not None
        all(self._appearing)  # Whatever turns are left.
        self.finished = finished
        self.describe(self.prepared.stack)
        self.show_raw(False)
        if self.settings.strength < 1:
            self.set_strength(self.settings.strength)
        suffix = f" denoised ({', '.join(self._words)})" if self._words else " denoised"
        for channel in self.channels:
            for layer in channel.layers:
                layer.name = channel.source.name + suffix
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
        record = record_of(
            name, stack.axes, self.settings, self.finished.vst, self.finished.account
        )
        ranges = ", ".join(f"{axis} {core.start} to {core.stop - 1}" for axis, core in part.items())
        tried = " ".join(text for (used, *_), text in self.trials.items() if used == self.settings)
        optional = {"part": ranges, "trial": tried}
        return record | self.notes | {key: text for key, text in optional.items() if text}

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

    def for_measuring(self) -> tuple[Array | None, VST | None]:
        """Its pixels, unless they are only a part, and its fit."""
        assert self.prepared is not None and self.finished is not None
        pixels = joined([channel.result for channel in self.channels])
        return None if self.prepared.part else pixels, self.finished.vst

    def for_channels(self, parts: list[Image]) -> "Result":
        """The same result, for the layers that its one source was split into."""
        assert self.prepared is not None and self.finished is not None
        before, (whole,) = self.prepared.stack, self.prepared.arrays
        axis, made = before.axes.index("C"), self.finished.vst.fitted
        pixels = joined(list(map(full_resolution, parts)))
        stack = replace(before, data=pixels, axes="C" + before.axes.replace("C", ""))
        arrays = [channel_of(whole, axis, n) if n in made else None for n in range(len(parts))]
        other = Result(self.viewer, parts, self.settings, [], self._words)
        other.prepared = replace(self.prepared, stack=stack, arrays=arrays, channels=list(made))
        other.learned, other.trials = self.learned, self.trials
        other.notes = self.notes | {"axes": before.axes}
        other._was_visible = dict.fromkeys(parts, True)
        other.finish(self.finished)
        return other

    def keep_scratch(self, folder: Path) -> None:
        """It is deleted with the result's last layer, or when napari ends."""
        self._scratch.append(weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True))

    def delete_scratch(self) -> None:
        for delete in self._scratch:
            delete()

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
