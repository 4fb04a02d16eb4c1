"""The one table of file formats. A reader is imported only when a file needs it."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    module: str  # In `readers`. It has `open_images`, and `read_record` if we write the format.
    spans_files: bool = False  # One file's header may claim others beside it.

    @property
    def reader(self) -> ModuleType:
        return import_module(f"{__package__}.readers.{self.module}")


FORMATS = (
    Format("TIFF", (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm"), "tiff", spans_files=True),
    Format("PNG", (".png",), "picture"),
    Format("NumPy", (".npy",), "npy"),
    Format("OME-Zarr", (".zarr",), "zarr_store"),
)
SUFFIXES = tuple(suffix for row in FORMATS for suffix in row.suffixes)
# Unreadable, but taken as inputs so that they are reported instead of passed over.
UNREADABLE = (".czi", ".dv", ".ims", ".lif", ".nd2", ".oib", ".oif", ".oir", ".vsi", ".zvi")


def format_of(path: Path) -> Format | None:
    return next((row for row in FORMATS if path.suffix.lower() in row.suffixes), None)
