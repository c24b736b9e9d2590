"""A progress bar that appears only when the work turns out to be long."""

import time
import warnings
from typing import Any

PATIENCE = 1.0  # Seconds.


class Progress:
    def __init__(self, label: str, total: float, unit: str, shown: bool) -> None:
        self._label, self._total, self._unit = label, total, unit
        self._due = time.monotonic() + PATIENCE if shown else float("inf")
        self._bar: Any = None

    def reach(self, done: float) -> None:
        if self._bar is None and time.monotonic() > self._due:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Without widgets a notebook gets the plain bar.
                from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=done,
                unit=self._unit,
                unit_scale=True,
                leave=False,
            )
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
