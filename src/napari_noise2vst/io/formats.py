"""The one table of file formats. A reader is imported only when a file needs it."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from napari_noise2vst.errors import InputError


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    module: str  # In `readers`. It has `open_images`, and `read_record` if we write the format.

    @property
    def reader(self) -> ModuleType:
        try:
            return import_module(f"{__package__}.readers.{self.module}")
        except ModuleNotFoundError as error:
            raise InputError(
                f"{self.name} files need one more package: pip install "
                f"{str(error.name).split('.')[0]}"
            ) from error


FORMATS = (
    Format("TIFF", (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm"), "tiff"),
    Format("Nikon", (".nd2",), "nikon"),
    Format("Zeiss", (".czi",), "zeiss"),
    Format("Leica", (".lif",), "leica"),
    Format("Olympus", (".oib", ".oif"), "olympus"),
    Format("DeltaVision", (".dv",), "deltavision"),
    Format("PNG, JPEG and BMP", (".png", ".jpg", ".jpeg", ".bmp"), "picture"),
    Format("NumPy", (".npy",), "npy"),
    Format("OME-Zarr", (".zarr",), "zarr_store"),
)
SUFFIXES = tuple(suffix for row in FORMATS for suffix in row.suffixes)
# Taken as inputs, so that they are refused by name instead of being passed over.
UNREADABLE = {
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "HDF5, which has no common layout for images"),
    ".ims": "an Imaris file",
    **dict.fromkeys((".oir", ".vsi"), "one of Olympus's newer formats"),
    **dict.fromkeys((".lof", ".xlef"), "one of Leica's newer formats"),
    ".zvi": "an AxioVision file",
    **dict.fromkeys((".svs", ".ndpi", ".scn", ".mrxs"), "a slide scanner's format"),
    **dict.fromkeys(
        (".mrc", ".nii", ".nrrd", ".ics", ".ids", ".pic", ".dcm", ".fits"), "a volume format"
    ),
    **dict.fromkeys((".sif", ".spe", ".dcimg", ".sbx", ".ptu"), "a detector's own format"),
}
# Pictures and films for showing, which seldom hold measurements.
FOR_SHOW = (".gif", ".avi", ".mp4", ".mov", ".webp", ".jp2", ".psd", ".pgm", ".ppm", ".tga")


def format_of(path: Path) -> Format | None:
    return next((row for row in FORMATS if path.suffix.lower() in row.suffixes), None)
