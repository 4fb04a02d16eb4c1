"""Writing so that a file is either whole or absent, and finished work is never lost."""

import hashlib
import itertools
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

_PAUSES = (0.05, 0.2, 0.5, 1, 2)  # Seconds. A virus scanner holds a new file for a moment.


def _remove(path: Path) -> None:
    with suppress(OSError):  # The next run tries again.
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def hidden_prefix(target: Path) -> str:
    # A digest, because the target's name may already be as long as names can be.
    return f".noise2vst-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"


def draft_name(target: Path) -> Path:
    return target.with_name(f"{hidden_prefix(target)}{secrets.token_hex(4)}.partial")


def _stepped_aside(target: Path) -> Path:
    return target.with_name(f"{hidden_prefix(target)}earlier")


def _rename(source: Path, target: Path, pauses: tuple[float, ...]) -> None:
    for pause in pauses:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def _settle(target: Path) -> None:
    """An earlier store that stepped aside comes back, unless a new one has taken its place."""
    if (earlier := _stepped_aside(target)).exists():
        if target.exists():
            _remove(earlier)
        else:
            _rename(earlier, target, _PAUSES)


def _publish(draft: Path, target: Path, pauses: tuple[float, ...]) -> None:
    try:
        if draft.is_dir() and target.exists():  # A folder cannot be renamed over another.
            _rename(target, _stepped_aside(target), pauses)
        _rename(draft, target, pauses)
    finally:
        _settle(target)


def _kept_beside(draft: Path, target: Path) -> Path:
    suffix = "".join(target.suffixes[-2 if ".ome." in target.name.lower() else -1 :])
    names = (f"{target.name.removesuffix(suffix)} (new {n}){suffix}" for n in itertools.count(1))
    other = next(path for path in map(target.with_name, names) if not path.exists())
    try:
        draft.replace(other)
    except OSError:  # It is the draft that is held, which can still be read.
        copy_store = partial(shutil.copytree, copy_function=shutil.copyfile)
        (copy_store if draft.is_dir() else shutil.copyfile)(draft, other)
    return other


def remove_drafts(target: Path) -> None:
    """Undo what a killed process left while it was writing `target`."""
    _settle(target)
    for draft in target.parent.glob(f"{hidden_prefix(target)}*.partial"):
        _remove(draft)


@contextmanager
def replacing(*targets: Path, is_cheap: bool = False) -> Iterator[list[Path]]:
    """Temporary names beside `targets`, which replace them only if the block finishes.

    Where that is refused the work is kept under another name, unless it `is_cheap` to repeat.
    """
    drafts, refusals = [draft_name(target) for target in targets], []
    try:
        yield drafts
        for draft in filter(Path.is_file, drafts):
            # Without this a power cut can leave the final name on an empty file.
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        for draft, target in zip(drafts, targets, strict=True):
            try:
                _publish(draft, target, () if is_cheap else _PAUSES)
            except OSError as error:
                if is_cheap or not draft.exists():
                    raise
                refusals.append(
                    f"{target} could not be replaced ({error.strerror}), and is as it was. The new "
                    f"result is {_kept_beside(draft, target)}."
                )
    finally:
        for draft in drafts:
            _remove(draft)
    if refusals:
        raise PermissionError(" ".join([*refusals, "Close whatever has it open, then rename."]))
