"""The classes of numbers that compiled code tells apart."""

from typing import Any

import numpy as np

PYTHON = (bool, int, float, complex)
KINDS: tuple[Any, ...] = (
    *PYTHON,
    *(np.bool_, np.int8, np.int16, np.int32, np.int64),
    *(np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float32, np.float64, np.complex64, np.complex128),
)


def spelling(kind: Any) -> str:
    return kind.__name__ if kind in PYTHON else f"np.{np.dtype(kind).name}".replace("bool", "bool_")


def family(kind: Any) -> str:
    """One of "b", "i", "u", "f" and "c", as in numpy."""
    return str(np.dtype(kind).kind)


SPELLINGS = [spelling(kind) for kind in KINDS]
