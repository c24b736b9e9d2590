"""The records of components."""

from codegen.native.memory import Record
from symsim.runtime.ticks import Clock


class Event(Record):
    tick: int
    component: int
    tag: int  # A record's number, or one of the engine's own reasons to run a component.
    serial: int


class Tag(Record):
    value: float
    cancelled: int  # Events up to this serial number are.
    due_in: int  # The latest call of the component for which it was due.


class Component(Clock):
    """They are numbered in the order in which they run."""

    task: int
    hooks: int  # A bit for each that it has.
    settings: int  # Where its offset and period lie in memory, or NOBODY.
    reads_plant: int
    first_port: int  # Its inputs, then the outputs that components read, then the rest.
    first_output: int
    first_unread: int
    end_port: int

    calls: int
    is_woken: int
    tag_count: int


class Port(Record):
    component: int
    address: int
    words: int
    kind: int
    initial: int  # Where that lies in memory, as floats.
    # For an input, where it is noted that it changed. For an event, that it was written.
    mark: int
    signal: int  # Among the world's inputs or outputs, or NOBODY.
    wakes: int
    next_reader: int  # For an output, its first.
