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
    is_container: bool = False  # Its images need not belong together, so the user names one.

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
    Format("MRC", (".mrc", ".mrcs", ".st", ".ali", ".rec"), "mrc_file"),
    Format("HDF5 and NWB", (".h5", ".hdf5", ".hdf", ".nwb"), "hdf5", is_container=True),
    Format("PNG, JPEG and BMP", (".png", ".jpg", ".jpeg", ".bmp"), "picture"),
    Format("NumPy", (".npy",), "npy"),
    Format("OME-Zarr", (".zarr",), "zarr_store"),
)
SUFFIXES = tuple(suffix for row in FORMATS for suffix in row.suffixes)
# Taken as inputs, so that they are refused by name instead of being passed over.
UNREADABLE = {
    **dict.fromkeys((".dm3", ".dm4", ".emd", ".ser", ".eer"), "an electron microscope's format"),
    ".ims": "an Imaris file",
    **dict.fromkeys((".oir", ".vsi"), "one of Olympus's newer formats"),
    **dict.fromkeys((".lof", ".xlef"), "one of Leica's newer formats"),
    ".zvi": "an AxioVision file",
    **dict.fromkeys((".svs", ".ndpi", ".scn", ".mrxs"), "a slide scanner's format"),
    **dict.fromkeys((".nii", ".nrrd", ".ics", ".ids", ".pic", ".dcm", ".fits"), "a volume format"),
    **dict.fromkeys(
        (".sif", ".spe", ".dcimg", ".sbx", ".ptu", ".sdt", ".isxd"), "a detector's own format"
    ),
}
# These hold no pixels. Any other file in a folder might, so it is named if it is not read.
_DOCUMENTS = (
    "txt md rtf log csv tsv xls xlsx doc docx ppt pptx pdf htm html json xml yaml yml toml ini cfg "
    "env py ipynb r m ijm sh bat db roi ome index lifext xlif nd htd pos pty lut"
)
NO_PIXELS = tuple(f".{suffix}" for suffix in _DOCUMENTS.split())


def format_of(path: Path) -> Format | None:
    return next((row for row in FORMATS if path.suffix.lower() in row.suffixes), None)
