"""Which files are the parts of one stack, by the numbers in their names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

Number = int | str  # A channel may go by a word.
_MAKERS = (
    r"img_(?P<T>\d{9})_(?P<C>.+)_(?P<Z>\d{3})",  # Micro-Manager 1.4.
    r"(?P<C>Chan[A-D])_\d+_\d+_(?P<Z>\d+)_(?P<T>\d+)",  # Thorlabs.
    r"r\d+c\d+f\d+p(?P<Z>\d+)-ch(?P<C>\d+)sk(?P<T>\d+)fk\d+fl\d+",  # Operetta.
    r"ZSeries.*_Ch(?P<C>\d+)_(?P<Z>\d+)",  # Bruker.
    r"\d{3}_(?P<C>[0-2])",  # W2S.
)
_WORDS = {"T": "time|frame|cycle|tp|t", "Z": "slice|z", "C": "channel|chan|ch|c"}
# A letter that ends a word, as in exportz1t01, counts only if another such number follows.
_LABELLED = re.compile(
    r"(?i)(?:(?<![a-z])|(?=[tzc]\d+[tzc]\d))(?:"
    + "|".join(rf"(?:{words})(?P<{axis}>\d+)" for axis, words in _WORDS.items())
    + ")"
)
_COUNTER = re.compile(r"(?i)(?:(?<![a-z\d])|(?<!\d)(?=\d{4}))(?P<N>\d+)$")
_POSITION = re.compile(r"(?i)(?:pos|position|xy|series|field|tile|well|site)[-_ ]?\d+$")


@dataclass(frozen=True)
class Numbered:
    name: Path  # The files' name without the numbers that differ.
    axes: str
    files: dict[tuple[Number, ...], Path]  # By their numbers along `axes`.
    is_labelled: bool  # The names say what they count; else they may be unrelated images.


def _fields(stem: str) -> Iterator[tuple[str, Number, tuple[int, int]]]:
    """Each axis, or N for a bare counter at the end, with its number and its place in the name."""
    if found := next(filter(None, (re.fullmatch(one, stem) for one in _MAKERS)), None):
        for axis, text in found.groupdict().items():
            yield axis, int(text) if text.isdigit() else text, found.span(axis)
        return
    matches = list(_LABELLED.finditer(stem))
    is_open = not (matches and matches[-1].end() == len(stem)) and not _POSITION.search(stem)
    for one in filter(None, [*matches, _COUNTER.search(stem) if is_open else None]):
        yield str(one.lastgroup), int(one[str(one.lastgroup)]), one.span()


def _parsed(path: Path) -> tuple[Path, dict[str, Number]]:
    """The name without its numbers, and those."""
    stem, suffix = re.fullmatch(r"(?is)(.*?)((?:\.ome)?\.[^.]*|)", path.name).groups()  # type: ignore[union-attr]
    fields = sorted(_fields(stem), key=lambda field: field[2], reverse=True)
    for _, _, (start, stop) in fields:
        stem = stem[:start].rstrip("-_ .") + stem[stop:]
    numbers = {axis: number for axis, number, _ in fields}
    name = (stem.strip("-_ .") or path.parent.name or "stack") + suffix
    return path.with_name(name), numbers if len(numbers) == len(fields) else {}


def groups(taken: Mapping[Path, str]) -> list[Numbered]:
    """The files whose names differ only in their numbers, given the axes that each has itself."""
    alike: dict[tuple[Path, str], dict[Path, dict[str, Number]]] = defaultdict(dict)
    for path in taken:
        whole, numbers = _parsed(path)
        alike[whole, "".join(sorted(numbers))][path] = numbers
    found = []
    for (whole, _), members in alike.items():
        fields = {a: a for a in "TZC" if len({one.get(a) for one in members.values()}) > 1}
        own, is_labelled = set("".join(map(taken.__getitem__, members))), bool(fields)
        if len({one.get("N") for one in members.values()}) > 1:
            if own - set("YXS") or {"T", "Z"} <= set(fields):
                continue
            fields["Z" if "T" in fields else "T"] = "N"
        axes = "".join(axis for axis in "TZC" if axis in fields)
        files = {tuple(one[fields[a]] for a in axes): path for path, one in members.items()}
        if axes and len(files) == len(members) and not own & set(axes):
            found.append(Numbered(whole, axes, files, is_labelled))
    return found
