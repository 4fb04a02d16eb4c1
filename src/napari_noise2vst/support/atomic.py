"""Writing so that a file is either whole or absent."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from napari_noise2vst.support.progress import Progress


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def _draft_prefix(target: Path) -> str:
    # A digest, because the target's name may already be as long as names can be.
    return f".noise2vst-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"


def _draft_name(target: Path) -> Path:
    return target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(4)}.partial")


def _publish(draft: Path, target: Path) -> None:
    if draft.is_dir() and target.exists():
        # A folder cannot be renamed over another, so the old one steps aside first.
        old = target.replace(_draft_name(target))
        draft.replace(target)
        _remove(old)
    else:
        draft.replace(target)


def remove_drafts(target: Path) -> None:
    """Delete what a killed process left while it was writing `target`."""
    for draft in target.parent.glob(f"{_draft_prefix(target)}*.partial"):
        _remove(draft)


@contextmanager
def replacing(*targets: Path) -> Iterator[list[Path]]:
    """Temporary names beside `targets`, which replace them only if the block finishes."""
    drafts = [_draft_name(target) for target in targets]
    try:
        yield drafts
        for draft in filter(Path.is_file, drafts):
            # Without this a power cut can leave the final name on an empty file.
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        for draft, target in zip(drafts, targets, strict=True):
            _publish(draft, target)
    finally:
        for draft in drafts:
            _remove(draft)


def _acquired(path: Path, seconds: float) -> FileLock:
    while True:
        path.touch()
        lock = FileLock(path)
        # Its last holder may have deleted the file meanwhile; a lock on that one would be no lock.
        with suppress(FileNotFoundError):
            before = path.stat()
            lock.acquire(seconds)
            if os.path.samestat(before, path.stat()):
                return lock
        lock.release()


@contextmanager
def alone_with(target: Path, seconds: float = -1) -> Iterator[None]:
    """Keep every other writer of ours from `target`; raises TimeoutError after `seconds`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.with_name(f"{_draft_prefix(target)}lock")
    lock = _acquired(path, seconds)
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there the library deletes it.
            path.unlink()
        lock.release()


def waiting_for(target: Path, resources: ExitStack) -> Generator[Progress, None, None]:
    """The same until `resources` closes, with a wait that can be cancelled."""
    while True:
        with suppress(TimeoutError):
            return resources.enter_context(alone_with(target, 0.2))
        yield Progress(f"Waiting for another run that is writing {target.name}", 0, 1)
