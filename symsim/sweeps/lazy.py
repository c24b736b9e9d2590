"""A signal that stays in its store until it is indexed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from symsim.errors import fault
from symsim.sweeps import chunked
from symsim.sweeps.chunked import Blocks


class StoredSignal(BackendArray):
    """It gives what the sweep stored or an error, whatever has become of the folder.

    `checksums` are those of the blocks that are done, and `own` is the shape of one run's values.
    """

    def __init__(
        self,
        folder: Path,
        blocks: Blocks,
        checksums: Mapping[int, int],
        shape: tuple[int, ...],
        own: tuple[int, ...],
    ) -> None:
        self._folder, self._blocks, self._checksums = folder, blocks, checksums
        self._design, self._own = shape, own
        self.shape, self.dtype = (*shape, *own), np.dtype("<f8")

    def lazily(self) -> Any:
        lazy: Any = indexing.LazilyIndexedArray(self)
        return indexing.CopyOnWriteArray(lazy)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._take)

    def _take(self, key: tuple[Any, ...]) -> np.ndarray:
        chosen = [np.arange(size)[each] for size, each in zip(self.shape, key, strict=True)]
        axes, count = [np.atleast_1d(each) for each in chosen], len(self._design)
        runs = np.ravel_multi_index(np.ix_(*axes[:count]), self._design).ravel()
        found = np.full((len(runs), *map(len, axes[count:])), np.nan)
        order = np.argsort(runs)
        blocks, starts = np.unique(self._blocks.of(runs[order]), return_index=True)
        for block, places in zip(blocks.tolist(), np.split(order, starts[1:]), strict=False):
            if block in self._checksums:
                rows = runs[places] - self._blocks.runs(block).start
                found[places] = self._read(block)[np.ix_(rows, *axes[count:])]
        return found.reshape([len(each) for each in chosen if each.ndim])

    def _read(self, block: int) -> np.ndarray:
        file = self._folder / self._blocks.key(block, len(self._own))
        content = chunked.read_block(file, may_be_former=True)
        if content is None or content.checksum != self._checksums[block]:
            what = f"The store {str(self._folder.parent)!r} no longer has this dataset's signals"
            mend = "It has been deleted, replaced or damaged. Repeat the sweep."
            raise fault(what, mend)
        return content.payload.view(self.dtype).reshape(self._blocks.size, *self._own)
