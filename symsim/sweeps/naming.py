"""Users' names as those of a store's folders. They are escaped as in a URL."""

import re
import sys
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from codegen.atomic import draft_name

_NEVER = r'[\x00-\x1f/\\:*?"<>|%]|^\.'
_DOUBTFUL = r"[^a-z0-9_. -]|^.|[. ]$"
_TAKEN_BY_WINDOWS = re.compile(r"(?is)(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\..*)?|.*[. ]")


def escaped(name: str, awkward: Collection[str] = ()) -> str:
    """`awkward` is what `awkward_names` gave when the store was made."""
    return re.sub(
        _DOUBTFUL if name in awkward else _NEVER,
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()),
        name,
    )


def awkward_names(names: Iterable[str], folder: Path) -> list[str]:
    """Those that this disk cannot take, or cannot tell from another. Small letters go first."""
    seen: set[str] = set()
    found = []
    for name in sorted(names, reverse=True):
        folded = unicodedata.normalize("NFD", name).casefold()
        if (
            folded == "zarr.json"
            or (_is_windows() and _TAKEN_BY_WINDOWS.fullmatch(name))
            or (folded in seen and _ignores_case(folder))
        ):
            found.append(name)
        seen.add(folded)
    return found


def _is_windows() -> bool:
    return sys.platform == "win32"


def _ignores_case(folder: Path) -> bool:
    (probe := folder / draft_name()).touch()
    try:
        return probe.with_name(probe.name.upper()).exists()
    finally:
        probe.unlink()
