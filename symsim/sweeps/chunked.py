"""Arrays on disk in the format Zarr 2, a file for each block of consecutive runs.

The zarr package reads them. They are written here, since that takes half as long as through zarr
(0.7 ms against 1.3 for 16,384 runs).
"""

import json
import math
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from codegen.atomic import write_atomically


def escaped(name: str) -> str:
    """A user's name as that of a folder, on any system."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]|^\.', lambda match: f"%{ord(match[0]):02X}", name)


class Blocks:
    """Cuts an array of runs into boxes of at most `most` runs, each of them consecutive."""

    def __init__(self, shape: tuple[int, ...], most: int) -> None:
        axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= most)
        inner = math.prod(shape[axis + 1 :])
        self._cuts = -(-shape[axis] // (most // inner))
        length = -(-shape[axis] // self._cuts)
        self._outer, self._row = shape[:axis], shape[axis] * inner
        self.box = (*[1] * axis, length, *shape[axis + 1 :])
        self.size, self.count = length * inner, math.prod(self._outer) * self._cuts

    def runs(self, block: int) -> range:
        row, cut = divmod(block, self._cuts)
        start = row * self._row + cut * self.size
        return range(start, min(start + self.size, (row + 1) * self._row))

    def of(self, run: int) -> int:
        row, place = divmod(run, self._row)
        return row * self._cuts + place // self.size

    def key(self, block: int, own_axes: int) -> str:
        """The name of its file, for a variable with that many axes beside the design's."""
        position = np.unravel_index(block, (*self._outer, self._cuts))
        return ".".join(map(str, [*position, *[0] * (len(self.box) - len(position) + own_axes)]))


def description(
    name: str, dims: list[str], shape: Any, box: Any, dtype: str, **more: Any
) -> dict[str, Any]:
    """The metadata of an array, by file."""
    array = {
        "zarr_format": 2,
        "shape": list(shape),
        "chunks": list(box),
        "dtype": dtype,
        "order": "C",
        "fill_value": None,
        "filters": None,
        "compressor": {"id": "crc32"},
    }
    return {
        f"{escaped(name)}/.zarray": array | more,
        f"{escaped(name)}/.zattrs": {"_ARRAY_DIMENSIONS": [escaped(dim) for dim in dims]},
    }


def write_json(path: Path, content: Any, durable: bool = False) -> None:
    """Leaves a file alone that is right, so that a finished store needs no right to write."""
    text = json.dumps(content, indent=1).encode()
    if not path.is_file() or path.read_bytes() != text:
        write_atomically(path, text, durable=durable)


def write_block(path: Path, values: np.ndarray) -> None:
    content = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
    write_atomically(path, zlib.crc32(content).to_bytes(4, "little"), content, durable=False)


def read_block(path: Path, like: np.ndarray) -> np.ndarray | None:
    """An array of that shape and type, or None if the file is missing or damaged."""
    try:
        stored = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    if len(stored) != 4 + like.nbytes or zlib.crc32(stored[4:]) != int.from_bytes(
        stored[:4], "little"
    ):
        return None
    return np.frombuffer(stored[4:], like.dtype).reshape(like.shape)
