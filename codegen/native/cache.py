"""Machine code on disk, keyed by content. The cache is only ever a shortcut."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import sys
from pathlib import Path
from typing import BinaryIO

import platformdirs

from codegen.atomic import remove_drafts, write_atomically
from codegen.native.target import checks_bounds, this_machine

SIZE_LIMIT = 500 * 2**20
DIGEST_SIZE = hashlib.sha256().digest_size

_unweighed: dict[Path, int] = {}  # The bytes written to a folder since its size was checked.
_claims: dict[str, BinaryIO] = {}


@functools.cache
def folder_digest(folder: Path) -> str:
    """A digest of all the Python source below a folder."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*.py")):
        digest.update(path.relative_to(folder).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


@functools.cache
def toolchain() -> tuple[object, ...]:
    """What shapes machine code, apart from our own source."""
    versions = [importlib.metadata.version(package) for package in ("numba", "llvmlite")]
    return versions, sys.version, this_machine(), checks_bounds()


def folder() -> Path:
    return Path(os.environ.get("SYMSIM_CACHE") or platformdirs.user_cache_path("symsim"))


def read(key: str) -> bytes | None:
    """The entry, or None if it is missing, unreadable or damaged."""
    path = folder() / f"{key}.code"
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    code = stored[DIGEST_SIZE:]
    if stored[:DIGEST_SIZE] != _seal(key, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Eviction goes by last use.
    return code


def write(key: str, code: bytes) -> None:
    """Store an entry whole or not at all. A folder that cannot be written is no error."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(folder() / f"{key}.code", _seal(key, code), code, durable=False)
        # Weighing a large cache takes longer than compiling a small model.
        _unweighed[folder()] = _unweighed.get(folder(), SIZE_LIMIT) + len(code)
        if _unweighed[folder()] > SIZE_LIMIT / 100:
            _unweighed[folder()] = 0
            _evict()


def has(key: str) -> bool:
    return os.path.exists(folder() / f"{key}.code")


def claim(key: str) -> bool:
    """Tell other processes that this one makes the entry. False if another is at it.

    The claim is a lock, which ends with its process. Where there are none, everybody makes it.
    """
    if sys.platform != "win32":
        import fcntl

        with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            file = closing.enter_context(open(folder() / f"{key}.claim", "ab"))
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            _claims[key] = file
            closing.pop_all()
    return True


def release(key: str) -> None:
    if file := _claims.pop(key, None):
        with file, contextlib.suppress(OSError):
            os.unlink(file.name)


def forget_claims() -> None:
    """For a forked process, which would otherwise keep its parent's claims alive."""
    while _claims:
        _claims.popitem()[1].close()


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _evict() -> None:
    remove_drafts(folder())
    entries = [(path.stat(), path) for path in folder().glob("*.code")]
    excess = sum(status.st_size for status, _ in entries) - SIZE_LIMIT
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size
