"""Files and locks on CPython, for POSIX systems."""

import fcntl
import os
import time


class Lock:
    """Keeps other threads and processes out of whatever `path`, a file or directory, stands for.

    Make one for each use. It opens `path` anew, and so shares nothing with a forked parent.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def acquire(self, blocking: bool = True) -> bool:
        create = 0 if os.path.isdir(self._path) else os.O_CREAT
        self._descriptor = os.open(self._path, os.O_RDONLY | create, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
        except BaseException as error:
            os.close(self._descriptor)
            if isinstance(error, BlockingIOError):
                return False
            raise
        return True

    def release(self) -> None:
        # Closing alone would leave the lock with any child that was forked meanwhile.
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)


class Deadline:
    """A moment `seconds` from now, whatever happens to the wall clock."""

    def __init__(self, seconds: float) -> None:
        self._moment = time.monotonic() + seconds

    def left(self) -> float:
        return max(0, self._moment - time.monotonic())


def resolve(path: "str | os.PathLike[str]") -> str:
    """One name for the file, so that neither a symlink nor a chdir splits a budget in two."""
    return os.path.realpath(path)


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
    directory = os.open(os.path.dirname(target), os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def chip_id() -> bytes:
    """Nothing: an operating system's own entropy tells clones apart."""
    return b""
