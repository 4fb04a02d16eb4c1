"""Finding a batch's inputs, and giving each an output name of its own."""

import glob
import os
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_noise2vst.batch.request import Request
from napari_noise2vst.errors import InputError
from napari_noise2vst.io.export import split_name
from napari_noise2vst.io.formats import SUFFIXES, UNREADABLE, format_of
from napari_noise2vst.io.reading import open_stacks
from napari_noise2vst.io.writers.layout import positions
from napari_noise2vst.support.progress import Progress


@dataclass(frozen=True)
class Task:
    input: Path
    name: str  # The input's path below the batch's root.
    output: Path


@dataclass(frozen=True)
class Found:
    tasks: list[Task]
    originals: frozenset[Path]  # Every input, with the other files of its series, resolved.
    is_folder: bool  # Whether the request's output is a folder of results.


def _is_image(path: Path) -> bool:
    # Hidden files include the "._" twins that macOS leaves on shared disks.
    return path.suffix.lower() in SUFFIXES + UNREADABLE and not path.name.startswith(".")


def _walk(folder: Path, output: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if folder.resolve() in above:
        return  # A link back to a folder that is being walked.
    for entry in sorted(folder.iterdir()):
        if entry.resolve() == output or entry.name.startswith("."):
            continue
        if _is_image(entry) or (entry.is_dir() and not os.access(entry, os.R_OK | os.X_OK)):
            yield entry
        elif entry.is_dir():
            yield from _walk(entry, output, above | {folder.resolve()})


def _expand(word: str, output: Path) -> tuple[Path, list[Path]]:
    """The folder that an argument's tree is mirrored from, and the images in it."""
    path = Path(os.path.abspath(os.path.expanduser(word)))
    if not path.exists() and glob.has_magic(word):
        root = next(parent for parent in path.parents if parent.exists())
        pattern = os.path.join(glob.escape(str(root)), path.relative_to(root))
        images: list[Path] = []
        for match in map(Path, sorted(glob.glob(pattern, recursive=True))):
            is_in_store = any(part.endswith(".zarr") for part in match.relative_to(root).parts[:-1])
            if not is_in_store and not match.resolve().is_relative_to(output):
                images += (
                    [match] if _is_image(match) else _walk(match, output) if match.is_dir() else []
                )
        return root, images
    if path.is_dir() and not _is_image(path):
        if path.resolve() == output:
            raise InputError(f"{word} is both input and output. Give the results their own folder.")
        return path, list(_walk(path, output))
    return path.parent, [path]


def _survey(paths: list[Path]) -> Generator[Progress, None, tuple[dict[Path, bool], set[Path]]]:
    """One file of each series, with whether it needs OME-TIFF; and all the series' files."""
    heads: dict[Path, bool] = {}
    covered: set[Path] = set()
    for done, path in enumerate(paths):
        yield Progress("Reading headers", done, len(paths))
        if path.resolve() in covered:
            continue
        heads[path] = ".ome." in path.name.lower()
        files = {path.resolve()}
        if (format := format_of(path)) and format.spans_files:
            # A bad file is reported when its turn comes.
            with suppress(InputError), open_stacks(path) as stacks:
                files |= {file.resolve() for stack in stacks for file in stack.files}
                heads[path] |= sum(len(list(positions(stack))) for stack in stacks) > 1
        if files & covered:  # Its parts came before the file that describes the whole series.
            heads = {
                head: ome
                for head, ome in heads.items()
                if head == path or head.resolve() not in files
            }
        covered |= files
    return heads, covered


def _stem(path: Path) -> str:
    stem, suffix = split_name(path.name)
    return stem if suffix else path.stem


def find(request: Request) -> Generator[Progress, None, Found]:
    expanded = [_expand(word, request.output.resolve()) for word in request.inputs]
    for word, (_, images) in zip(request.inputs, expanded, strict=True):
        if not images:
            raise InputError(f"{word} holds no image. Give files ending in {', '.join(SUFFIXES)}.")
    heads, originals = yield from _survey([path for _, images in expanded for path in images])
    if split_name(request.output.name)[1]:
        if len(heads) > 1:
            raise InputError(
                f"There are {len(heads)} inputs and {request.output} is one file. Give a folder."
            )
        (path,) = heads
        return Found([Task(path, path.name, request.output)], frozenset(originals), False)
    if request.output.is_file() or request.output.suffix.lower() in (*SUFFIXES, ".jpg", ".jpeg"):
        raise InputError(
            f"Results cannot be written as {request.output.name}. Give a folder, or a name "
            "ending in .tif, .ome.tif or .ome.zarr."
        )
    root = Path(os.path.commonpath([root for root, _ in expanded]))
    # Names are compared without case, as Windows and macOS compare them.
    stems = Counter(str(path.with_name(_stem(path) or "_")).lower() for path in heads)
    tasks, taken = [], set()
    for path, needs_ome in heads.items():
        stem = _stem(path)
        if stems[str(path.with_name(stem or "_")).lower()] > 1:
            stem = path.name.replace(".", "_")
        folder = request.output / path.parent.relative_to(root)
        while str(folder / stem).lower() in taken:
            stem += "_"
        taken.add(str(folder / stem).lower())
        suffixes = {"imagej": ".tif", "ome": ".ome.tif", "zarr": ".ome.zarr"}
        suffix = suffixes.get(request.export.format, ".ome.tif" if needs_ome else ".tif")
        tasks.append(Task(path, path.relative_to(root).as_posix(), folder / (stem + suffix)))
    return Found(tasks, frozenset(originals), True)
