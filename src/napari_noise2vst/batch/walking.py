"""The files that a batch's arguments stand for, and those that it passes over."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from napari_noise2vst.errors import InputError
from napari_noise2vst.io.formats import NO_PIXELS, SUFFIXES, UNREADABLE

Entry = tuple[Path, str | None]  # A file, and the reason if it is passed over.


def real(path: Path) -> Path:
    """`Path.resolve` raises on a link that loops."""
    return Path(os.path.realpath(path))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, *UNREADABLE)


def _entries(path: Path, output: Path, above: frozenset[Path], is_hidden: bool) -> Iterator[Entry]:
    # macOS leaves a "._" twin of every file on a shared disk; it holds no pixels.
    if (
        real(path) == output
        or path.name.startswith(("._", ".noise2vst-"))
        or path.name.endswith(".oif.files")
    ):
        return
    is_hidden |= path.name.startswith(".")
    if path.is_symlink() and not os.path.exists(path):
        yield path, "it is a link that leads nowhere"
    elif real(path) in above:
        yield path, "it is a link back to a folder that holds it"
    elif _is_image(path) or (path.is_dir() and not os.access(path, os.R_OK | os.X_OK)):
        yield path, "it is hidden" if is_hidden else None
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            yield from _entries(entry, output, above | {real(path)}, is_hidden)
    elif path.suffix.lower() not in NO_PIXELS and not is_hidden:
        kind = f"{path.suffix} files" if path.suffix else "files without a suffix"
        yield path, f"{kind} are not read; if it is an image, save it as TIFF"


def expand(word: str, output: Path) -> tuple[Path, list[Entry]]:
    """The folder that an argument's tree is mirrored from, and the images in it."""
    path = Path(os.path.abspath(os.path.expanduser(word)))
    if not os.path.exists(path) and glob.has_magic(word):
        root = next(parent for parent in path.parents if parent.exists())
        pattern = os.path.join(glob.escape(str(root)), path.relative_to(root))
        matches = [
            match
            for match in map(Path, sorted(glob.glob(pattern, recursive=True)))
            if not any(
                part.endswith((".zarr", ".oif.files"))
                for part in match.relative_to(root).parts[:-1]
            )
            and not real(match).is_relative_to(output)
        ]
    elif os.path.isdir(path) and not _is_image(path):
        if real(path) == output:
            raise InputError(f"{word} is both input and output. Give the results their own folder.")
        root, matches = path, sorted(path.iterdir())
    else:
        return path.parent, [(path, None)]
    return root, [
        entry
        for match in matches
        for entry in _entries(match, output, frozenset([real(root)]), False)
    ]
