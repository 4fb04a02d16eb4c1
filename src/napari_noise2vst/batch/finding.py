"""Finding a batch's inputs, and giving each an output name of its own."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePath

from napari_noise2vst.batch.request import Request
from napari_noise2vst.batch.walking import expand, real
from napari_noise2vst.errors import InputError
from napari_noise2vst.io import numbering
from napari_noise2vst.io.export import split_name
from napari_noise2vst.io.formats import SUFFIXES
from napari_noise2vst.io.reading import open_stacks
from napari_noise2vst.io.record import is_a_result
from napari_noise2vst.io.writers.layout import positions
from napari_noise2vst.support.progress import Progress
from napari_noise2vst.support.text import readable

_MANY_NUMBERED = 20  # Fewer files with a bare counter are more likely unrelated images.


@dataclass(frozen=True)
class Task:
    input: Path | numbering.Numbered
    name: str  # The input's path below the batch's root.
    output: Path


@dataclass(frozen=True)
class Found:
    tasks: list[Task]
    originals: frozenset[Path]  # Every input, with the other files of its series, resolved.
    is_folder: bool  # Whether the request's output is a folder of results.
    passed_over: dict[str, str]  # The reason, by name.
    remark: str  # On joining.


@dataclass
class _Survey:
    heads: dict[Path, bool] = field(default_factory=dict)  # One file a series; does it need OME?
    covered: set[Path] = field(default_factory=set)
    axes: dict[Path, str] = field(default_factory=dict)  # Of the files that hold one whole image.
    unwanted: dict[Path, str] = field(default_factory=dict)

    def add(self, path: Path) -> None:
        self.heads[path], files = ".ome." in path.name.lower(), {real(path)}
        # A bad file is reported when its turn comes.
        with suppress(InputError), open_stacks(path) as stacks:
            files |= {real(file) for stack in stacks for file in stack.files}
            self.heads[path] |= sum(len(list(positions(stack))) for stack in stacks) > 1
            if len(stacks) == 1 and len(stacks[0].files) == 1:
                self.axes[path] = stacks[0].axes
            if stacks[0].is_thumbnail:
                self.unwanted[path] = "it is a thumbnail"
            elif is_a_result(stacks[0].metadata.notes):
                self.unwanted[path] = "it was denoised already; to do so again, give it alone"
        if files & self.covered:  # Its parts came before the file that describes the whole series.
            self.heads = {
                head: ome
                for head, ome in self.heads.items()
                if head == path or real(head) not in files
            }
        self.covered |= files


def _stem(path: PurePath) -> str:
    stem, suffix = split_name(path.name)
    return stem if suffix else path.stem


def below(path: PurePath, roots: Sequence[PurePath]) -> PurePath:
    """`path` from the folder that holds all `roots`. If none does, drives are folders."""
    shared = len(
        list(
            takewhile(
                lambda parts: len(set(parts)) == 1,
                zip(*(root.parts for root in roots), strict=False),
            )
        )
    )
    drive = [] if shared else ["".join(filter(str.isalnum, path.anchor))]
    return type(path)(*drive, *path.parts[max(shared, 1) :])


def _outputs(request: Request, heads: dict[Path, bool], roots: Sequence[Path]) -> dict[Path, Path]:
    if split_name(request.output.name)[1]:
        if len(heads) > 1:
            raise InputError(
                f"There are {len(heads)} inputs and {request.output} is one file. Give a folder."
            )
        return dict.fromkeys(heads, request.output)
    if request.output.is_file() or request.output.suffix.lower() in SUFFIXES:
        raise InputError(
            f"Results cannot be written as {request.output.name}. Give a folder, or a name "
            "ending in .tif, .ome.tif or .ome.zarr."
        )
    # Names are compared without case, as Windows and macOS compare them.
    stems = Counter(str(path.with_name(_stem(path) or "_")).lower() for path in heads)
    outputs, taken = {}, set()
    for path, needs_ome in heads.items():
        stem = _stem(path)
        if stems[str(path.with_name(stem or "_")).lower()] > 1:
            stem = path.name.replace(".", "_")
        folder = request.output / below(path, roots).parent
        while str(folder / stem).lower() in taken:
            stem += "_"
        taken.add(str(folder / stem).lower())
        suffixes = {"imagej": ".tif", "ome": ".ome.tif", "zarr": ".ome.zarr"}
        suffix = suffixes.get(request.export.format, ".ome.tif" if needs_ome else ".tif")
        outputs[path] = folder / (stem + suffix)
    return outputs


def _on_joining(request: Request, groups: list[numbering.Numbered]) -> str:
    if request.join:
        return (
            "Nothing was joined: no files differ only in a number for time, depth or channel, "
            "as a_t01.tif and a_t02.tif do."
        ) * (not groups)
    for group in groups:
        if group.is_labelled or len(group.files) >= _MANY_NUMBERED:
            return (
                f"Files such as {readable(min(group.files.values()).name)} look like the parts of "
                "one stack. To let them share a fit and help each other, add --join, or tick Join "
                "numbered files in the dock."
            )
    return ""


def find(request: Request) -> Generator[Progress, None, Found]:
    roots, found = zip(
        *(expand(word, real(request.output)) for word in request.inputs), strict=True
    )
    for word, entries in zip(request.inputs, found, strict=True):
        if all(reason for _, reason in entries):
            others = "".join(
                f" {path.name} was passed over: {reason}." for path, reason in entries[:3]
            )
            raise InputError(
                f"{word} holds no image.{others} Give files ending in {', '.join(SUFFIXES)}."
            )
    passed_over = {path: reason for entries in found for path, reason in entries if reason}
    paths, survey = [path for entries in found for path, reason in entries if not reason], _Survey()
    for done, path in enumerate(paths):
        yield Progress("Reading headers", done, len(paths))
        if real(path) not in survey.covered:
            survey.add(path)
    is_given_alone = [Path(word).name for word in request.inputs] == [paths[0].name]
    if not is_given_alone:
        passed_over |= survey.unwanted
    heads = {path: ome for path, ome in survey.heads.items() if path not in passed_over}
    groups = numbering.groups({path: survey.axes[path] for path in heads if path in survey.axes})
    joined = {}
    for group in groups if request.join else ():
        for member in group.files.values():
            del heads[member]
        name = group.name
        while name in heads:
            name = name.with_name(f"{group.axes}_{name.name}")
        heads[name], joined[name] = ".ome." in name.name.lower(), group
    tasks = [
        Task(joined.get(path, path), readable(below(path, roots).as_posix()), output)
        for path, output in _outputs(request, heads, roots).items()
    ]
    reasons = {
        readable(below(path, roots).as_posix()): reason for path, reason in passed_over.items()
    }
    is_folder = not split_name(request.output.name)[1]
    return Found(tasks, frozenset(survey.covered), is_folder, reasons, _on_joining(request, groups))
