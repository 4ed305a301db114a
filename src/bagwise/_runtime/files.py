"""Write a file, or standard output, whole or not at all."""

import os
import platform
import re
import shutil
import signal
import sys
import threading
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from bagwise._runtime.messages import warn

_DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}(?:\.(?P<machine>\d+)\.(?P<process>\d{1,9}))?\.part")
_ABANDONED_AFTER_SECONDS = 24 * 3600
_RECHECK_AFTER_SECONDS = 10.0
_last_cleared: dict[Path, float] = {}


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot become a file, so that long work is not done for nothing."""
    target = Path(path)
    if target.is_dir():
        raise ValueError(f"Cannot write {target}: it is a folder.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {target}: there is no folder {target.parent}.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise ValueError(f"Cannot write {target}: permission denied.")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only when the block ends without an error."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or device cannot be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    _clear_abandoned_drafts(target.parent)
    draft = target.with_name(f".{uuid.uuid4().hex}.{_machine()}.{os.getpid()}.part")
    with _unwinding_on_termination():
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for other processes that read `path` in order to replace it, and make them wait."""
    from filelock import SoftFileLock, Timeout  # unlike FileLock, it leaves no file behind

    target = path.resolve()
    lock = SoftFileLock(target.with_name(f".{target.name}.lock"))
    with _unwinding_on_termination():
        try:
            held = lock.acquire(timeout=2)
        except Timeout:
            warn(
                f"Waiting for another update of {path}. If there is none, delete {lock.lock_file}."
            )
            held = lock.acquire()
        with held:
            yield


def write_stream(stream: TextIO, content: bytes) -> None:
    """Write all of `content` or raise. A reader that has left, as ``head`` does, is no error."""
    if not hasattr(stream, "buffer"):  # a notebook's stream, or a StringIO
        stream.write(content.decode(stream.encoding or "utf-8"))
        return
    rest = memoryview(content)
    try:
        stream.flush()
        while rest:  # an unbuffered stream may take only a part, and say so by its count alone
            rest = rest[stream.buffer.write(rest) or 0 :]
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _clear_abandoned_drafts(folder: Path) -> None:
    """Delete the half-written files that a killed process or a power cut left in `folder`."""
    now = time.time()
    if now - _last_cleared.get(folder, 0) < _RECHECK_AFTER_SECONDS:
        return  # or writing many files to one folder would take quadratic time
    _last_cleared[folder] = now
    for draft in folder.glob(".*.part"):
        if name := _DRAFT_NAME.fullmatch(draft.name):
            from psutil import pid_exists

            is_orphan = name["machine"] == _machine() and not pid_exists(int(name["process"]))
            with suppress(OSError):  # it is another user's, or has just been finished
                if is_orphan or now - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    draft.unlink()


def _machine() -> str:
    """Tell apart the machines that share a network folder."""
    return str(zlib.crc32(platform.node().encode()))


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Make SIGTERM run the ``finally`` blocks inside, unless the program handles it itself."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
