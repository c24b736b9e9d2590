"""The runs of a sweep that have been laid out, as threads and clusters take them."""

from typing import NamedTuple

import numpy as np

from symsim.sweeps.design import Design
from symsim.sweeps.job import Job, Outcome, Tally
from symsim.sweeps.memory import MemorySink
from symsim.sweeps.store import StoreSink


class Work(NamedTuple):
    job: Job
    design: Design
    first_seed: int
    sink: MemorySink | StoreSink
    doubts: np.ndarray  # By state and kind, summed over the runs so far.

    def keep(self, chunk: range, outcome: Outcome, tally: Tally) -> None:
        """Called by one thread at a time."""
        self.sink.keep(chunk, outcome, tally.stiff_runs)
        if tally.doubts is not None:
            self.doubts[:] += tally.doubts

    def inputs(self, chunk: range) -> tuple[np.ndarray, np.ndarray]:
        """The swept parameters' values, and the seeds."""
        values, replicas = self.design.chunk(chunk.start, chunk.stop)
        return values, replicas + self.first_seed
