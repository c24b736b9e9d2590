"""The runs of a sweep that are yet to be handed out."""

import collections
import threading
from collections.abc import Iterable


class Backlog:
    def __init__(self, missing: Iterable[range]) -> None:
        self._ranges, self._lock = collections.deque(missing), threading.Lock()
        self.total = self.left = sum(map(len, self._ranges))

    def take(self, size: int, width: int) -> range | None:
        """The next runs: `size` of them, rounded up to whole batches, or as far as the next gap."""
        size = max(1, -(-size // width)) * width
        with self._lock:
            if not self._ranges:
                return None
            runs = self._ranges.popleft()
            if len(runs) > size:
                self._ranges.appendleft(runs[size:])
            self.left -= len(runs[:size])
            return runs[:size]
