"""Arrays on disk in the format Zarr 3, a file for each block of consecutive runs.

The zarr package reads them. They are written here, since that takes half as long as through zarr
(0.7 ms against 1.3 for 16,384 runs).
"""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from codegen.atomic import write_atomically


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

    def of(self, run: Any) -> Any:
        """The block of a run, or of each in an array."""
        row, place = divmod(run, self._row)
        return row * self._cuts + place // self.size

    def key(self, block: int, own_axes: int) -> str:
        """The name of its file, for a variable with that many axes beside the design's."""
        position = np.unravel_index(block, (*self._outer, self._cuts))
        return ".".join(map(str, [*position, *[0] * (len(self.box) - len(position) + own_axes)]))


class Content(NamedTuple):
    """Of a block's file."""

    payload: np.ndarray  # Bytes.
    checksum: int
    is_former: bool = False  # Whether the file is as format 1 had it.

    def numbers(self, like: np.ndarray) -> np.ndarray | None:
        """As an array of that shape and type, or None if they are not as many."""
        fits = self.payload.size == like.nbytes
        return self.payload.view(like.dtype).reshape(like.shape) if fits else None

    def texts(self, dtype: np.dtype) -> np.ndarray:
        from numcodecs import Zstd

        return np.frombuffer(Zstd().decode(self.payload), dtype)


def description(dims: list[str], shape: Any, box: Any, dtype: np.dtype) -> dict[str, Any]:
    """The metadata of an array."""
    kind: Any = dtype.name
    codecs: list[Any] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    if dtype.kind == "U":
        # Not Zarr's "string", with which xarray's `where` fails. Compression removes the padding.
        kind = {"name": "fixed_length_utf32", "configuration": {"length_bytes": dtype.itemsize}}
        codecs.append({"name": "zstd", "configuration": {"level": 1, "checksum": False}})
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": kind,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(box)}},
        "chunk_key_encoding": {"name": "v2", "configuration": {"separator": "."}},
        "fill_value": {"U": "", "f": "NaN", "b": False}.get(dtype.kind, 0),
        "codecs": [*codecs, {"name": "crc32c"}],
        "dimension_names": dims,
        "attributes": {},
    }


def _checksum(payload: np.ndarray) -> int:
    import google_crc32c

    return int(google_crc32c.value(payload))


def content_of(values: np.ndarray) -> Content:
    ordered = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    payload = ordered.reshape(-1).view(np.uint8)
    if values.dtype.kind == "U":
        from numcodecs import Zstd

        payload = np.frombuffer(Zstd(1).encode(payload), np.uint8)
    return Content(payload, _checksum(payload))


def write_block(path: Path, content: Content, check: Callable[[], None]) -> None:
    ending = content.checksum.to_bytes(4, "little")
    write_atomically(path, content.payload.data, ending, durable=False, check=check)


def read_block(path: Path, may_be_former: bool = False) -> Content | None:
    """None if the file is missing or damaged."""
    try:
        stored = np.frombuffer(path.read_bytes(), np.uint8)
    except FileNotFoundError:
        return None
    if len(stored) <= 4:
        return None
    if (checksum := _checksum(stored[:-4])) == int.from_bytes(stored[-4:].tobytes(), "little"):
        return Content(stored[:-4], checksum)
    if may_be_former and zlib.crc32(stored[4:].data) == int.from_bytes(
        stored[:4].tobytes(), "little"
    ):
        return Content(stored[4:], _checksum(stored[4:]), is_former=True)
    return None
