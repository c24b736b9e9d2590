"""What a leader's scheduler notes for the runs that follow it: all that concerns their data.

A piece of tape tells of one call of the scheduler. Its entries follow its head, and each starts
with its kind. Those of a step come after the step's own: the moves and outputs that a request
caused, and then the request.
"""

from codegen.native.memory import Overlay

STEP, CALL, MOVE, OUTPUT = range(4)


class Piece(Overlay):
    station: int  # NOBODY. Among kept schedules this tells it from a draw.
    words: int  # With its entries.
    wanted: int
    time: float  # The same in seconds.
    # If it is kept: the situation that it leads to, and where the totals that follow it end.
    situation: int
    totals_end: int


class Step(Overlay):
    """The code of a task, from one yield to the next."""

    kind: int
    task: int
    resume: int
    now: int
    local_time: float
    fresh: int
    words: int  # With the entries of its requests.
    outcome: int
    reached: int
    reference: int
    value: float
    has_written: int  # Whether anything has been written by its end.


class Call(Overlay):
    """A request that takes no time, and its answer."""

    kind: int
    request: int
    reference: int
    slot: int
    value: float
    extra: float
    priority: float
    result: float
    stamp: float
    bits: float
    urgency: float


class Move(Overlay):
    """Of words of data. A negative address is the complement of one among the payloads."""

    kind: int
    source: int
    target: int
    words: int


class Output(Overlay):
    """A change to an output that the kernel itself keeps."""

    kind: int
    output: int
    value: float
    is_added: int
    is_urgent: int


PIECE_WORDS, STEP_WORDS, CALL_WORDS, MOVE_WORDS, OUTPUT_WORDS = (
    len(kind.names()) for kind in (Piece, Step, Call, Move, Output)
)
LONGEST_ENTRY = max(STEP_WORDS, CALL_WORDS)
