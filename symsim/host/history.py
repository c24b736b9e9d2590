"""The memory of the delays."""

from collections.abc import Callable

import numpy as np

from codegen.native.memory import Rows
from symsim.compiler.graph import Graph
from symsim.runtime import state
from symsim.runtime.events.pieces import FIXED, MODEL_TIME, PIECE_ROWS

FIRST_HISTORY = 512


def make_history(graph: Graph, width: int, lanes: Callable[[], np.ndarray]) -> state.History:
    """`lanes` gives an array with an integer for each lane."""
    delays = len(graph.delays)
    capacity = FIRST_HISTORY if delays else 0
    numbers = {variable: number for number, variable in enumerate(graph.delays)}
    clocks = [
        numbers.get(graph.clocks_of_delays[v], MODEL_TIME) if v in graph.clocks_of_delays else FIXED
        for v in graph.delays
    ]
    return state.History(
        width,
        delays=delays,
        capacity=capacity,
        clocks=np.array(clocks, np.int64),
        lags=Rows.zeros(delays, width),
        spans=Rows.zeros(2 * capacity, width),
        pieces=Rows.zeros(PIECE_ROWS * delays * capacity, width),
        taps=state.Tap.zeros(delays * width),
        **{name: lanes() for name in ("oldest", "newest", "step_start")},
    )
