"""The runs of a sweep that have been laid out, as threads and clusters take them."""

from typing import NamedTuple

import numpy as np

from symsim.sweeps.design import Design
from symsim.sweeps.job import Job
from symsim.sweeps.memory import MemorySink
from symsim.sweeps.store import StoreSink


class Work(NamedTuple):
    job: Job
    design: Design
    first_seed: int
    sink: MemorySink | StoreSink

    def inputs(self, chunk: range) -> tuple[np.ndarray, np.ndarray]:
        """The swept parameters' values, and the seeds."""
        values, replicas = self.design.chunk(chunk.start, chunk.stop)
        return values, replicas + self.first_seed
