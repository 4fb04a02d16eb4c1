"""Exporting: the one path behind the dock's button, napari's menu and the command."""

import itertools
import re
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_noise2vst.errors import InputError
from napari_noise2vst.image.limits import check_disk, readable_size
from napari_noise2vst.image.pieces import Piece, Produced
from napari_noise2vst.image.stack import Stack
from napari_noise2vst.io.writers import imagej, ome_tiff, tiff, zarr_store
from napari_noise2vst.io.writers.intensity import calibrated
from napari_noise2vst.io.writers.layout import Layout, axes_for, positions
from napari_noise2vst.settings import ExportOptions
from napari_noise2vst.support.atomic import remove_drafts, replacing
from napari_noise2vst.support.progress import Progress

_WRITERS = {"imagej": imagej, "ome": ome_tiff, "zarr": zarr_store}
_SUFFIX = re.compile(r"(\.ome)?\.(tiff?|btf|tf8|zarr)$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """A stack to export. `pieces` yields its pixels, which need not exist before that."""

    stack: Stack
    input_dtype: np.dtype[Any]
    pieces: Callable[[], Iterable[Produced]]
    record: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Exported:
    paths: list[Path]
    format: str
    clipped: int | None  # Pixels outside an integer type's range; None for floats.

    def __str__(self) -> str:
        kind = {"imagej": "ImageJ TIFF", "ome": "OME-TIFF", "zarr": "OME-Zarr"}[self.format]
        more = f" and {len(self.paths) - 1} more beside it" if len(self.paths) > 1 else ""
        clipped = "" if self.clipped is None else f"; {self.clipped:,} pixels were clipped"
        return f"Wrote {self.paths[0]}{more} as {kind}{clipped}"


def split_name(name: str) -> tuple[str, str]:
    """A file's name without and with its suffix, which may be two: ".ome.tif"."""
    found = _SUFFIX.search(name)
    return (name[: found.start()], found[0]) if found else (name, "")


def _layouts(source: Source, format: str, options: ExportOptions) -> list[Layout]:
    stack, count = source.stack, source.stack.channel_count
    groups = [range(n, n + 1) for n in range(count)] if options.per_channel else [range(count)]
    kept = np.dtype("float32" if options.dtype == "float32" else source.input_dtype.name)
    outputs = {"result": kept} | (
        {"uncertainty": np.dtype("float32")} if options.uncertainty else {}
    )
    return [
        Layout(
            stack,
            position,
            channels,
            axes_for(format, stack, channels, dtype),
            dtype,
            {**source.record, "export": vars(options)},
            output,
            source.input_dtype,
        )
        for position in positions(stack)
        for channels in groups
        for output, dtype in outputs.items()
    ]


def _obstacle(format: str, layouts: Sequence[Layout]) -> str | None:
    types = getattr(_WRITERS[format], "TYPES", None)
    for layout in layouts:
        if types and layout.dtype.name not in types:
            return f"it cannot hold {layout.dtype.name}. Export as float32 or in another format"
        size = tiff.file_size([layout])
        if format == "imagej" and size > tiff.CLASSIC_LIMIT:
            return f"{readable_size(size)} is past its limit of 4 GB. Export as OME-TIFF"
    return None


def _format(sources: Sequence[Source], path: Path, options: ExportOptions) -> str:
    if options.format != "auto":
        return options.format
    suffix = split_name(path.name)[1].lower()
    if suffix.endswith(".zarr"):
        return "zarr"
    images = sum(len(list(positions(source.stack))) for source in sources)
    if suffix.startswith(".ome") or images > 1:
        return "ome"
    return "ome" if _obstacle("imagej", _layouts(sources[0], "imagej", options)) else "imagej"


def plan(
    sources: Sequence[Source], path: Path, options: ExportOptions
) -> tuple[str, dict[Path, list[Layout]]]:
    """The format, and the images in each file. Only OME-TIFF holds several images in one."""
    format = _format(sources, path, options)
    layouts = [layout for source in sources for layout in _layouts(source, format, options)]
    if obstacle := _obstacle(format, layouts):
        raise InputError(f"{path.name} cannot be written in the {format} format: {obstacle}.")
    stem, suffix = split_name(path.name)
    if not suffix or suffix.lower().endswith(".zarr") != (format == "zarr"):
        wanted = ".ome.zarr" if format == "zarr" else ".tif or .ome.tif"
        raise InputError(f"{path.name} is no name for the {format} format. End it in {wanted}.")
    begins = [int(layout.channels.start == 0 and layout.output == "result") for layout in layouts]
    images = sum(begins)
    files: dict[Path, list[Layout]] = {}
    for layout, image in zip(layouts, itertools.accumulate(begins), strict=True):
        name = stem + (f"_s{image}" if images > 1 and format != "ome" else "")
        if len(layout.channels) < layout.stack.channel_count:
            name += f"_c{layout.channels.start}"
        name += "" if layout.output == "result" else f"_{layout.output}"
        files.setdefault(path.with_name(name + suffix), []).append(layout)
    return format, files


def protect(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse any output that is an input, under whatever name, or lies within or around one."""
    present = [path.resolve() for path in inputs if path.exists()]
    for output in outputs:
        target = output.resolve()
        for original in present:
            is_same = target.exists() and target.samefile(original)
            if is_same or original in target.parents or target in original.parents:
                raise InputError(
                    f"Writing {output} would overwrite the source {original}. Choose another name."
                )


def check_targets(sources: Sequence[Source], files: Mapping[Path, list[Layout]]) -> None:
    """Refuse files that would destroy something, or for which there is no room."""
    protect((file for source in sources for file in source.stack.files), files)
    for target in files:
        is_store = any((target / name).exists() for name in (".zgroup", ".zarray", "zarr.json"))
        if target.is_dir() and not is_store:
            raise InputError(f"{target} is a folder, not an earlier result. Choose another name.")
        remove_drafts(target)
    check_disk(next(iter(files)).parent, sum(map(tiff.file_size, files.values())))


def _converted(pixels: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], int]:
    if dtype.kind == "f" or pixels.dtype == dtype:
        return pixels.astype(dtype, copy=False), 0
    limits = np.iinfo(dtype)
    rounded = np.rint(pixels, dtype=np.float64)
    # The largest 64-bit integers are no floats, and would round up and wrap.
    kept = np.nan_to_num(rounded).clip(
        limits.min, min(limits.max, np.nextafter(limits.max + 1.0, 0))
    )
    return kept.astype(dtype), int(np.count_nonzero(kept != rounded))


def _as_measured(piece: Piece, raw: NDArray[Any], layout: Layout) -> NDArray[Any]:
    if not layout.is_calibrated_here:
        return piece.pixels
    intensity = layout.stack.metadata.intensity
    if layout.output == "result":
        return calibrated(piece.pixels, intensity)
    above, below = (calibrated(raw + sign * piece.pixels, intensity) for sign in (1, -1))
    return np.asarray(np.abs(above - below) / 2)


def export(
    sources: Sequence[Source], path: Path, options: ExportOptions, keep: Collection[Path] = ()
) -> Generator[Progress, None, Exported]:
    """Write every planned file but those in `keep`. None appears until all are whole."""
    format, planned = plan(sources, path, options)
    files = {target: layouts for target, layouts in planned.items() if target not in keep}
    check_targets(sources, files)
    clipped = 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(*files) as drafts:
            images = {
                (
                    image.layout.stack,
                    *image.layout.position.values(),
                    channel,
                    image.layout.output,
                ): image
                for draft, layouts in zip(drafts, files.values(), strict=True)
                for image in _WRITERS[format].create(draft, layouts)
                for channel in image.layout.channels
            }
            for source in sources:
                stack, split_by = source.stack, list(next(positions(source.stack)))
                for produced in source.pieces():
                    for output, piece in produced.outputs.items():
                        position = stack.position(piece.plane)
                        key = (
                            stack,
                            *map(position.get, split_by),
                            stack.channel_of(piece.plane),
                            output,
                        )
                        if image := images.get(key):
                            pixels = _as_measured(piece, produced.raw, image.layout)
                            pixels, outside = _converted(pixels, image.layout.dtype)
                            image.put(replace(piece, pixels=pixels))
                            clipped += outside
                    yield produced
    except OSError as error:
        if error.strerror is None:
            raise
        raise OSError(
            f"{path} could not be written: {error.strerror}. Any earlier file is intact. "
            "Make room, or choose a folder that you may write to."
        ) from error
    is_integer = any(image.layout.dtype.kind != "f" for image in images.values())
    return Exported(list(files), format, clipped if is_integer else None)
