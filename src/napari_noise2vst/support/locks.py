"""Keeping two runs from writing the same result."""

import errno
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from napari_noise2vst.errors import InputError
from napari_noise2vst.support.atomic import draft_name, hidden_prefix
from napari_noise2vst.support.progress import Progress

_NO_LOCKS_HERE = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


def _check_writable(target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        (probe := draft_name(target)).touch()
    except OSError as error:
        raise InputError(
            f"Nothing can be written in {target.parent}: {error.strerror}. Choose a folder that "
            "you may write to."
        ) from error
    with suppress(OSError):
        probe.unlink()


def _acquired(path: Path, seconds: float) -> FileLock | None:
    """None on a share without locks. A result is still whole or absent there."""
    while True:
        path.touch()
        lock = FileLock(path, fallback_to_soft=False)
        try:
            before = path.stat()
            lock.acquire(seconds)
            # Its last holder may have deleted the file meanwhile; a lock on that is no lock.
            if os.path.samestat(before, path.stat()):
                return lock
        except OSError as error:
            if error.errno in _NO_LOCKS_HERE:
                return None
            if error.errno != errno.ENOENT:
                raise
        lock.release()


@contextmanager
def alone_with(target: Path, seconds: float = -1) -> Iterator[None]:
    """Keep every other writer of ours from `target`; raises TimeoutError after `seconds`."""
    _check_writable(target)
    path = target.with_name(f"{hidden_prefix(target)}lock")
    lock = _acquired(path, seconds)
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there the library deletes it.
            path.unlink()
        if lock is not None:
            lock.release()


def waiting_for(target: Path, resources: ExitStack) -> Generator[Progress, None, None]:
    """The same until `resources` closes, with a wait that can be cancelled."""
    while True:
        with suppress(TimeoutError):
            return resources.enter_context(alone_with(target, 0.2))
        yield Progress(f"Waiting for another run that is writing {target.name}", 0, 1)
