"""Writes a file whole or not at all."""

import os
import secrets
from pathlib import Path

DRAFT = ".draft"


def write_atomically(path: Path, *pieces: bytes | memoryview, durable: bool = True) -> None:
    """Readers, and a process that comes after a kill, see the old content or the new.

    Parameters
    ----------
    durable
        Wait for the disk, so that this holds after a power cut too. Content that carries a
        checksum and can be made again has no need of it.
    """
    draft = path.with_name(f".{secrets.token_hex(8)}{DRAFT}")
    try:
        with open(draft, "xb") as file:
            file.writelines(pieces)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
