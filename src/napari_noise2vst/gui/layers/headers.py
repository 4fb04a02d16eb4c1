"""What is known of a layer from outside it: the header of its file, or the run that made it."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import tifffile

from napari_noise2vst.errors import InputError
from napari_noise2vst.gui.layers.recognising import Place, place_in
from napari_noise2vst.gui.layers.snapshot import SPLIT_SUFFIX, Snapshot
from napari_noise2vst.image.axes import in_words
from napari_noise2vst.image.metadata import Metadata
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.formats import format_of
from napari_noise2vst.io.reading import open_stacks


@dataclass(frozen=True)
class Header:
    axes: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    files: tuple[Path, ...] = ()
    series: int | None = None
    channel: int | None = None  # Which of the file's channels the layer is, if only one,
    channel_count: int = 0  # and how many there are.
    tagged_size: float | None = None  # In µm: what a TIFF's resolution tag says, right or not.
    remark: str = ""  # What the user should know of the file.
    is_misread: bool = False  # napari's own reader left planes out, or mixed them up.
    are_axes_guessed: bool = False

    @classmethod
    def of(cls, stack: Stack) -> "Header":
        return cls(
            stack.axes,
            stack.metadata,
            stack.files,
            channel_count=stack.size("C"),
            are_axes_guessed=stack.are_axes_guessed,
        )

    def at(self, place: Place) -> "Header":
        """The header of a layer that holds only `place`; an index of -1 is unknown."""
        header = replace(
            self, axes="".join(a for a in self.axes if not isinstance(place.get(a), int))
        )
        if isinstance(channels := place.get("C"), int):
            known = [channels] * (channels >= 0)
            return replace(
                header, metadata=self.metadata.of_channels(known), channel=next(iter(known), None)
            )
        return (
            header
            if channels is None
            else replace(header, metadata=self.metadata.of_channels(channels))
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"files": list(map(str, self.files))}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Header":
        metadata, files = Metadata.from_dict(stored["metadata"]), tuple(map(Path, stored["files"]))
        return replace(cls(**stored), metadata=metadata, files=files)


def _tagged_size(file: Path) -> float | None:
    with suppress(tifffile.TiffFileError, OSError), tifffile.TiffFile(file) as tiff:
        per_micrometre = tiff.pages.first.get_resolution("micrometer")[0]
        return 1 / per_micrometre if per_micrometre else None
    return None


def _is_misread(layer: Snapshot, file: Path, stack: Stack) -> bool:
    """Such as ScanImage's pages in one row, or the first frame of a movie written bit by bit."""
    own, true = ([n for n in one.data.shape if n > 1] for one in (layer, stack))
    if own == true or not layer.is_file_certain or layer.is_from_a_plugin:
        return False
    with suppress(tifffile.TiffFileError, OSError), tifffile.TiffFile(file) as tiff:
        return bool(tuple(layer.data.shape) == tiff.series[0].shape)
    return False


def _from_file(layer: Snapshot, file: Path, split_index: int | None) -> Header | None:
    with open_stacks(file) as stacks:
        if _is_misread(layer, file, stacks[0]):
            content = in_words(stacks[0].axes, stacks[0].data.shape)
            remark = (
                f"napari misread this file, which holds {content}. It will be opened again when "
                "you go on."
            )
            return Header(files=stacks[0].files, remark=remark, is_misread=True)
        for number in sorted(range(len(stacks)), key=lambda number: number != layer.series):
            stack = stacks[number]
            if (place := place_in(stack, layer.data, split_index)) is not None:
                others = f"One of the file's {len(stacks)} series; Run on folder does them all."
                remark = " ".join([*stack.remarks, *[others] * (len(stacks) > 1)])
                header = replace(
                    Header.of(stack), series=number, tagged_size=_tagged_size(file), remark=remark
                )
                return header.at(place)
    return None


def _derived(header: Header, dimensions: int, split_index: int | None) -> Header:
    """For a layer cut from one with `header`. napari splits and projects along the first axis."""
    if len(header.axes) == dimensions + 1:
        return header.at({header.axes[0]: -1 if split_index is None else split_index})
    return header if len(header.axes) == dimensions else Header(files=header.files)


def header_of(layer: Snapshot) -> Header:
    was_split = SPLIT_SUFFIX.search(layer.name)
    split_index = int(was_split[1]) if was_split else None
    if "header" in layer.made:
        return _derived(Header.from_dict(layer.made["header"]), len(layer.data.shape), split_index)
    unknown = Header(files=layer.files * layer.is_file_certain)
    # napari opens kinds of file that this plugin does not; the layer is then all there is to go by.
    for file in filter(format_of, layer.files):
        try:
            if header := _from_file(layer, file, split_index):
                return header
        except InputError as error:
            if layer.is_file_certain:
                unknown = replace(
                    unknown, remark=f"The file's axes and pixel size are not used. {error}"
                )
    return (
        _derived(header_of(layer.parent), len(layer.data.shape), None) if layer.parent else unknown
    )
