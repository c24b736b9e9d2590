"""Runs one job of a task on symbols."""

from symsim.compiler.graph import Graph
from symsim.compiler.tasks.symbolic.job import Job, Opaque


def job_of(graph: Graph, number: int) -> Job | Opaque:
    """The equations of ``graph.realtime.tasks[number]``, with new variables at each call."""
    raise NotImplementedError
