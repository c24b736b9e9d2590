"""The plain numbers of a struct or a record, under their fields' names."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from symsim.documents import as_array, numbers, require
from symsim.runtime.roles import Role, carried


def _names(kind: type) -> list[str]:
    return [name for name, role in carried(kind).items() if role is Role.STATE]


def describe(holder: Any, kind: type) -> dict[str, Any]:
    return {name: numbers(getattr(holder, name)) for name in _names(kind)}


def fill(holder: Any, kind: type, saved: Mapping[str, Any]) -> None:
    """A field that is newer than the file keeps the value that it has at the start of a run."""
    require_known(saved, carried(kind))
    for name in saved.keys() & _names(kind):
        dtype = np.asarray(getattr(holder, name)).dtype
        setattr(holder, name, as_array(saved[name], dtype, ())[()])


def require_known(saved: Mapping[str, Any], known: Iterable[str]) -> None:
    unknown = saved.keys() - set(known)
    require(not unknown, f"it has {min(unknown, default='')!r}, and the model has not")
