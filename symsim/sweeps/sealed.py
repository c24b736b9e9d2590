"""The blocks of a store. A seal ties each to its study, its runs and its release."""

import json
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from codegen.atomic import write_atomically
from symsim.sweeps import chunked
from symsim.sweeps.chunked import Blocks, Content
from symsim.sweeps.folder import Folder
from symsim.sweeps.job import STATUS_NAMES

STATUS_TEXTS = STATUS_NAMES.astype("<U20")  # The width is part of the format.


@lru_cache(maxsize=4)
def _statuses(codes: bytes) -> Content:
    """Most blocks have the same."""
    return chunked.content_of(STATUS_TEXTS[np.frombuffer(codes, np.uint8)])


class Part(NamedTuple):
    """One block of every variable. Statuses are numbers."""

    columns: dict[str, np.ndarray]
    checksums: dict[str, int]
    release: str | None  # None for a block of format 1, which has no seal.


class SealedBlocks:
    """`folders` has each variable's folder, and `like` one block of it."""

    def __init__(
        self,
        folder: Folder,
        blocks: Blocks,
        folders: Mapping[str, Path],
        like: Mapping[str, np.ndarray],
    ) -> None:
        self._folder, self._blocks, self._folders, self._like = folder, blocks, folders, like
        self._may_be_former = folder.has_former_files

    def write(self, block: int, columns: dict[str, np.ndarray], release: str) -> Part:
        """The statuses go last, so that xarray shows a run as done only if it is."""
        contents = {
            name: _statuses(values.tobytes()) if name == "status" else chunked.content_of(values)
            for name, values in columns.items()
        }
        check, checksums = self._folder.check, {k: each.checksum for k, each in contents.items()}
        seal = json.dumps(
            self._place(block) | {"release": release, "checksums": checksums}
        ).encode()
        steps = [
            partial(chunked.write_block, self._file(name, block), content, check)
            for name, content in contents.items()
        ]
        # A block of format 1 has its statuses already, and is sealed once they are converted.
        place = len(steps) if self._may_be_former else -1
        file = self._seal_file(block)
        steps.insert(place, partial(write_atomically, file, seal, durable=False, check=check))
        for step in steps:
            step()
        return Part(columns, checksums, release)

    def read(self, block: int) -> Part | None:
        """None unless all its files are whole, and are those that were sealed in this place."""
        seal = self._seal(block)
        if seal is None and not self._may_be_former:
            return None
        if seal is not None and any(seal.get(k) != v for k, v in self._place(block).items()):
            return None
        columns, checksums = {}, {}
        for name in self._like:
            content = chunked.read_block(self._file(name, block), self._may_be_former)
            if content is None or (seal and seal["checksums"].get(name) != content.checksum):
                return None
            if (values := self._values(name, content)) is None:
                return None
            columns[name], checksums[name] = values, content.checksum
        return Part(columns, checksums, str(seal.get("release")) if seal else None)

    def _values(self, name: str, content: Content) -> np.ndarray | None:
        like = self._like[name]
        if name != "status":
            return content.numbers(like)
        if content.is_former:
            codes = content.numbers(like)  # They count from 1.
            return None if codes is None else codes - 1
        try:
            texts = content.texts(STATUS_TEXTS.dtype).reshape(like.shape)
        except (RuntimeError, ValueError):
            return None
        codes, left = like.copy(), np.arange(len(like))
        for code, text in enumerate(STATUS_TEXTS):
            is_so = texts == text
            codes[left[is_so]] = code
            texts, left = texts[~is_so], left[~is_so]
        return None if len(left) else codes

    def _place(self, block: int) -> dict[str, Any]:
        runs = self._blocks.runs(block)
        return {"study": self._folder.study, "runs": [runs.start, runs.stop]}

    def _seal(self, block: int) -> dict[str, Any] | None:
        """None if there is none, and empty if it is damaged."""
        try:
            seal = json.loads(self._seal_file(block).read_bytes())
            return {**seal, "checksums": {**seal["checksums"]}}
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError, RecursionError):
            return {}

    def _file(self, name: str, block: int) -> Path:
        return self._folders[name] / self._blocks.key(block, self._like[name].ndim - 1)

    def _seal_file(self, block: int) -> Path:
        return self._folders["status"] / f"seal.{self._blocks.key(block, 0)}.json"
