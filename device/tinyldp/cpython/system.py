"""Files and locks on CPython."""

import os
import sys
import time

if sys.platform == "win32":
    import msvcrt

    def _open_lock(path: str) -> int:
        # A directory cannot be opened here, so a file within stands for it.
        name = f"{path}/.lock" if os.path.isdir(path) else path
        return os.open(name, os.O_RDWR | os.O_CREAT, 0o600)

    def _lock(descriptor: int, blocking: bool) -> bool:
        while True:  # The blocking mode of `locking` gives up after ten seconds.
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                return True
            except PermissionError:
                if not blocking:
                    return False
            time.sleep(0.01)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def _sync_rename(target: str) -> None:
        with open(target, "r+b") as file:  # A directory cannot be flushed here.
            os.fsync(file.fileno())

else:
    import fcntl

    def _open_lock(path: str) -> int:
        return os.open(path, os.O_RDONLY | (0 if os.path.isdir(path) else os.O_CREAT), 0o600)

    def _lock(descriptor: int, blocking: bool) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def _sync_rename(target: str) -> None:
        descriptor = os.open(os.path.dirname(target), os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Lock:
    """Keeps other threads and processes out of whatever `path`, a file or directory, stands for.

    Make one for each use. It opens `path` anew, and so shares nothing with a forked parent.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def acquire(self, blocking: bool = True) -> bool:
        self._descriptor = _open_lock(self._path)
        held = False
        try:
            held = _lock(self._descriptor, blocking)
        finally:
            if not held:
                os.close(self._descriptor)
        return held

    def release(self) -> None:
        # Closing alone would leave the lock with any child that was forked meanwhile.
        _unlock(self._descriptor)
        os.close(self._descriptor)


class Deadline:
    """A moment `seconds` from now, whatever happens to the wall clock."""

    def __init__(self, seconds: float) -> None:
        self._moment = time.monotonic() + seconds

    def left(self) -> float:
        return max(0, self._moment - time.monotonic())


def resolve(path: "str | os.PathLike[str]") -> str:
    """One name for the file, so that neither a symlink nor a chdir splits a budget in two."""
    return os.path.realpath(path).replace(os.sep, "/")


def names(directory: str) -> list[str]:
    return os.listdir(directory)


def write(path: str, content: bytes) -> None:
    """Write a file that only its owner can read, and wait until it is on the disk."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)


def rename(source: str, target: str) -> None:
    """Replace `target`, and wait until its directory says so on the disk."""
    os.replace(source, target)
    _sync_rename(target)


def chip_id() -> bytes:
    """Nothing: an operating system's own entropy tells clones apart."""
    return b""
