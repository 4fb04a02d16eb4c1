"""Asking the user where things go. Each returns None if the dialog is cancelled."""

import re
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_noise2vst.gui.layers.snapshot import Snapshot

_IMAGEJ, _OME = "ImageJ TIFF (*.tif)", "OME-TIFF (*.ome.tif)"
_FITS = "Noise profile (*.json)"
_TABLE, _FIGURE = "Table (*.csv)", "Figure (*.png)"


def suggestion(layer: Snapshot) -> str:
    """A path without suffix for what was made from `layer`: its file's, if it has one."""
    files = [*map(Path, layer.made.get("header", {}).get("files", ())), *layer.files]
    if files:
        return str(files[0].with_name(files[0].stem.removesuffix(".ome")))
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", layer.name.removesuffix(" denoised"))


def _to_save(parent: QWidget | None, title: str, start: str, kinds: dict[str, str]) -> Path | None:
    """`kinds` maps each filter to its suffix, which is added where the user typed none."""
    name, kind = QFileDialog.getSaveFileName(parent, title, start, ";;".join(kinds))
    if not name:
        return None
    path, suffix = Path(name), kinds.get(kind, next(iter(kinds.values())))
    if name.lower().endswith((*kinds.values(), ".tiff")):
        return path
    completed = Path(name + suffix)
    # The dialog asked about replacing the name as typed, so it must ask again about this one.
    return _to_save(parent, title, str(completed), kinds) if completed.exists() else completed


def export_target(parent: QWidget | None, start: str) -> Path | None:
    return _to_save(parent, "Export TIFF", f"{start}_denoised", {_IMAGEJ: ".tif", _OME: ".ome.tif"})


def fit_target(parent: QWidget | None, start: str) -> Path | None:
    return _to_save(parent, "Save the noise profile", f"{start}.vst.json", {_FITS: ".json"})


def curve_target(parent: QWidget | None, start: str) -> Path | None:
    return _to_save(parent, "Export curve", f"{start}_curve", {_TABLE: ".csv", _FIGURE: ".png"})


def figure_target(parent: QWidget | None, start: str) -> Path | None:
    return _to_save(parent, "Save a figure", f"{start}_figure", {_FIGURE: ".png"})


def table_target(parent: QWidget | None, start: str) -> Path | None:
    return _to_save(parent, "Save the table", f"{start}_measured", {_TABLE: ".csv"})


def page_target(parent: QWidget | None, start: str) -> Path | None:
    return _to_save(parent, "Save as a web page", start, {"Web page (*.html)": ".html"})


def _to_open(parent: QWidget | None, title: str, kinds: str) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, "", kinds)
    return Path(name) if name else None


def fit_source(parent: QWidget | None) -> Path | None:
    return _to_open(parent, "Load a noise profile", _FITS)


def result_source(parent: QWidget | None) -> Path | None:
    """An OME-Zarr is chosen by its .zattrs, since the dialog takes no folder."""
    path = _to_open(parent, "Use settings from a result", "Result (*.tif *.tiff *.zattrs)")
    return path.parent if path and path.name == ".zattrs" else path


def rois_source(parent: QWidget | None) -> Path | None:
    return _to_open(parent, "Open ImageJ's ROIs", "ROIs (*.zip *.roi)")


def folder(parent: QWidget | None, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None
