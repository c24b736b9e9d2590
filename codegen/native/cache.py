"""Machine code on disk, keyed by content. The cache is only ever a shortcut."""

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

from codegen.atomic import write_atomically

SIZE_LIMIT = 500 * 2**20
DIGEST_SIZE = hashlib.sha256().digest_size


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
        _evict()


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _evict() -> None:
    entries = [(path.stat(), path) for path in folder().glob("*.code")]
    excess = sum(status.st_size for status, _ in entries) - SIZE_LIMIT
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size
