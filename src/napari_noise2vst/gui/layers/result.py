"""One run's result in the viewer: its layers while they fill, and afterwards."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import QTimer

from napari_noise2vst.gui.layers.headers import Header
from napari_noise2vst.gui.layers.snapshot import METADATA_KEY, full_resolution
from napari_noise2vst.gui.tasks import Finished, PlaneDone, Prepared
from napari_noise2vst.image.stack import Plane, Stack
from napari_noise2vst.image.views import Difference
from napari_noise2vst.io.record import record_of
from napari_noise2vst.run.events import Learning
from napari_noise2vst.settings import Settings
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.vst.transform import Transform

_MILLISECONDS_TO_DRAW = 30
_GEOMETRY = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
_LOOK = (
    "colormap",
    "contrast_limits",
    "gamma",
    "blending",
    "opacity",
    "interpolation2d",
    "rendering",
)


def _like(source: Image, names: Sequence[str]) -> dict[str, Any]:
    copied = {name: getattr(source, name) for name in names}
    if "affine" in copied:
        copied["affine"] = source.affine.affine_matrix.copy()
    return copied


class Result:
    def __init__(
        self, viewer: Viewer, sources: list[Image], settings: Settings, earlier: list[Image]
    ) -> None:
        """`earlier` are layers made from the same sources, which would hide or tint this result."""
        self.viewer, self.sources, self.settings = viewer, sources, settings
        self.layers: list[Image] = []
        self.prepared: Prepared | None = None
        self.finished: Finished | None = None
        self.transforms: dict[int, Transform] = {}
        self.losses: dict[int, tuple[float, ...]] = {}
        self._raw = [full_resolution(source) for source in sources]
        self.rivals = earlier
        self._was_visible = {layer: layer.visible for layer in (*sources, *earlier)}
        self._appearing, self._is_discarded = self._appear(), False
        self._done: set[Plane] = set()
        self._index: tuple[int, ...] = ()
        self.follow_view()

    def follow_view(self) -> None:
        source = self.sources[0]
        point = np.nan_to_num(source.world_to_data(self.viewer.dims.point))
        self._index = tuple(
            int(np.clip(round(at), 0, n - 1))
            for at, n in zip(point, self._raw[0].shape, strict=False)
        )

    def on_screen(self, stack: Stack) -> list[Plane]:
        """The planes that the sliders show. Safe to call from the worker's thread."""
        are_joined = len(self.sources) > 1
        sliders = dict(zip(stack.axes[are_joined:], self._index, strict=False))
        # Layers' channels and RGB samples have no slider: all are on screen at once.
        shown = ([sliders[a]] if a in sliders else range(stack.size(a)) for a in stack.plane_axes)
        return list(itertools.product(*shown))

    def channel_on_screen(self) -> int | None:
        """None where several are shown and none is selected."""
        if self.prepared is None:
            return None
        planes = self.on_screen(self.prepared.stack)
        if len(planes) == 1:
            return self.prepared.stack.channel_of(planes[0])
        active = self.viewer.layers.selection.active
        groups = [group for group in (self.sources, self.layers) if active in group]
        return groups[0].index(active) if groups and len(self.sources) > 1 else None

    @property
    def is_waiting(self) -> bool:
        """Whether the view is of a plane that has no result yet."""
        return self.prepared is None or not self._done.issuperset(
            self.on_screen(self.prepared.stack)
        )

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
        is_first = not self._done
        self._done |= arrived
        if self.prepared is None or not arrived:
            return
        if is_first:
            QTimer.singleShot(_MILLISECONDS_TO_DRAW, self._appear_in_turns)
        elif not arrived.isdisjoint(self.on_screen(self.prepared.stack)):
            for layer in self.layers:
                layer.refresh(extent=False)

    def _appear_in_turns(self) -> None:
        """Making, adding and first drawing a layer are slow, so the window gets a turn between."""
        if not self._is_discarded and next(self._appearing, False):
            QTimer.singleShot(_MILLISECONDS_TO_DRAW, self._appear_in_turns)

    def _appear(self) -> Iterator[bool]:
        assert self.prepared is not None
        for source, array in zip(self.sources, self.prepared.storage.arrays, strict=True):
            layer = Image(
                array,
                name=f"{source.name} (unfinished)",
                rgb=source.rgb,
                multiscale=False,
                visible=False,
                metadata={METADATA_KEY: {"finished": False}},
                **_like(source, _GEOMETRY + _LOOK),
            )
            layer.contrast_limits_range = source.contrast_limits_range
            yield True
            self.layers.append(layer)
            self.viewer.add_layer(layer)
            yield True
        # Unfinished planes are transparent, and the raw image must not pass for them.
        self.show_raw(False)
        yield True
        self.prepared.shown.set()

    def finish(self, finished: Finished) -> None:
        assert self.prepared is not None
        all(self._appearing)  # Whatever turns are left.
        self.finished, stack = finished, self.prepared.stack
        header, folder = Header.of(stack), self.prepared.storage.folder
        name = stack.files[0].name if stack.files else stack.metadata.name
        record = record_of(name, stack.axes, self.settings.denoiser, finished.vst)
        for index, (source, layer) in enumerate(zip(self.sources, self.layers, strict=True)):
            layer.metadata[METADATA_KEY] = {
                "finished": True,
                "record": record,
                "shape": list(layer.data.shape),
                "header": (
                    header.without("C", index) if len(self.layers) > 1 else header
                ).to_dict(),
                "input_dtype": np.dtype(self._raw[index].dtype).name,
                "stored_in": folder and str(folder),
            }
            layer.name = f"{source.name} denoised"
            layer.refresh(extent=False)
            # A source that shows through, as additive channels do, would add its noise back.
            is_covered = (
                len(self.layers) == 1 and layer.blending != "additive" and layer.opacity == 1
            )
            source.visible = self._was_visible[source] and is_covered

    def discard(self) -> None:
        self._is_discarded = True
        for layer in self.layers:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        if self.layers:
            for layer, was_visible in self._was_visible.items():
                layer.visible = was_visible

    @property
    def shows_raw(self) -> bool:
        return bool(self.layers) and not any(layer.visible for layer in self.layers)

    def show_raw(self, raw: bool) -> None:
        for layers, is_shown in ((self.rivals, False), (self.sources, raw), (self.layers, not raw)):
            for layer in layers:
                if layer.visible != is_shown:  # Setting it redraws even when nothing changes.
                    layer.visible = is_shown

    def add_removed_noise(self) -> None:
        assert self.finished is not None and self.prepared is not None
        deviations = [report.noise_removed or 1.0 for report in self.finished.reports]
        for index, (source, layer) in enumerate(zip(self.sources, self.layers, strict=True)):
            limit = 3 * (deviations[index] if len(self.layers) > 1 else max(deviations))
            axes = self.prepared.stack.axes[-layer.data.ndim :]
            noise = da.from_array(
                Difference(self._raw[index], layer.data),
                chunks=tuple(
                    -1 if axis in "YX" or at >= layer.ndim else 1 for at, axis in enumerate(axes)
                ),
                name=False,
                fancy=False,
                meta=np.empty((0,) * len(axes), np.float32),
            )
            added = self.viewer.add_image(
                noise[..., :3] if source.rgb else noise,
                name=f"{source.name} removed noise",
                rgb=source.rgb,
                contrast_limits=(-limit, limit),
                metadata={
                    METADATA_KEY: layer.metadata[METADATA_KEY]
                    | {"record": {}, "input_dtype": "float32"}
                },
                **_like(source, _GEOMETRY),
            )
            self.rivals.append(added)
