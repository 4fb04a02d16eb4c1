"""What the docks know of one viewer. They share it, and it outlives them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from napari.layers import Image
from napari.viewer import Viewer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_noise2vst.gui.layers.origins import Origins
from napari_noise2vst.gui.layers.stacks import Told
from napari_noise2vst.settings import Settings
from napari_noise2vst.vst.fit import VST

if TYPE_CHECKING:
    from napari_noise2vst.gui.layers.result import Result

_ATTRIBUTE = "_noise2vst_workspace"


class Workspace(QObject):
    told_changed = Signal()

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer, self.origins = viewer, Origins()
        self.told: WeakKeyDictionary[Image, Told] = WeakKeyDictionary()
        self.told_of_all = Told()  # From an earlier result, for layers of which nothing was said.
        self.results: list[Result] = []
        self.loaded: tuple[Path, VST] | None = None
        self.fit_memory: dict[Any, Any] = {}
        self.trials: WeakKeyDictionary[Image, dict[tuple[Settings, str, float], str]] = (
            WeakKeyDictionary()
        )
        self._last_shown: Result | None = None
        viewer.layers.events.inserted.connect(self._adopt)
        viewer.layers.events.removed.connect(self._forget)

    @classmethod
    def of(cls, viewer: Viewer) -> "Workspace":
        # Kept on the layer list, so that it goes when the viewer does.
        if (found := getattr(viewer.layers, _ATTRIBUTE, None)) is None:
            setattr(viewer.layers, _ATTRIBUTE, found := cls(viewer))
        return found

    def made(self, layer: object) -> "Result | None":
        return next((one for one in self.results if layer in (*one.layers, *one.extras)), None)

    def results_of(self, source: Image | None) -> list["Result"]:
        """Or those beside the selected result, if its source was deleted."""
        selected = self.made(self.viewer.layers.selection.active)
        if selected and selected.sources[0] not in self.viewer.layers:
            source = selected.sources[0]
        return [one for one in self.results if source in one.sources and one.layers]

    def shown(self, source: Image | None) -> "Result | None":
        """Of its results the one on screen; with none there, the one that last was."""
        own = self.results_of(source)
        on_top = (self.made(layer) for layer in reversed(self.viewer.layers) if layer.visible)
        found = next((one for one in (*on_top, self._last_shown, *own[::-1]) if one in own), None)
        self._last_shown = found or self._last_shown
        return found

    def _adopt(self, event: Any) -> None:
        for result in self.results:
            result.adopt(event.value)

    def _forget(self, event: Any) -> None:
        for result in self.results:
            result.forget(event.value)
        # Split Stack adds the parts only after it has removed the whole.
        QTimer.singleShot(0, self._drop_the_deleted)

    def _drop_the_deleted(self) -> None:
        for result in self.results:
            if not result.layers and not result.extras:
                result.delete_scratch()
        self.results = [result for result in self.results if result.layers or result.extras]
        self._last_shown = self._last_shown if self._last_shown in self.results else None
