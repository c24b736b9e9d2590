"""Everything that a run in progress consists of: plain numbers and arrays, a lane per run."""

from collections.abc import Callable
from typing import TypeAlias

from codegen.native.lanes import Lanes, Mask
from codegen.native.memory import Floats, Ints, Pointers, Record, Records, Rows, Struct
from symsim.runtime.kernel.state import World
from symsim.runtime.ticks import Clock


class Frame(Struct):
    """What a model's generated functions can see, beside the continuous state."""

    t: Lanes
    horizon: Lanes  # Times up to this one belong to the present instant.
    time_rate: Lanes  # The part of time in the direction of a derivative.
    seed: Lanes
    atol: float

    parameters: Rows  # Those that users set, then those computed from them.
    held: Rows  # Constant between instants. The first rows are the sides of the guards.
    memory: Rows  # Values from the end of the last step.
    fired: Rows  # 1 for each clock that ticks now.
    delayed: Rows  # Value, slope and curvature of each delayed signal.
    peaks: Rows  # Then the figures of tasks that metrics use.
    noise: Rows  # What rounding and the absolute tolerance amount to in each state.
    arrived: Rows  # The side of each guard as the last step left it.
    before: Rows  # Value, rate and uncertainty of each watched signal before this instant.
    work: Rows
    numbers: Floats  # Tables, and constants that differ between the turns of a loop.
    indices: Ints

    new_x: Rows
    new_held: Rows


ModelFunction: TypeAlias = Callable[[Frame, Rows, Rows], None]
DirectedFunction: TypeAlias = Callable[[Frame, Rows, Rows, Rows], None]


class Equations(Struct):
    """A model's generated functions. Those it does not need stay unset."""

    initialise: ModelFunction
    derivatives: ModelFunction
    linear: DirectedFunction
    tangent: DirectedFunction
    watch: DirectedFunction
    instant: ModelFunction
    remember: ModelFunction
    inputs: ModelFunction
    signals: ModelFunction
    metrics: ModelFunction


class Weight(Record):
    stage: int
    value: float


class Method(Struct):
    """An explicit tableau, as sparse rows of weights: stages, then errors, then dense output."""

    stages: int  # The last one is the derivative at the end of the step.
    dense_stages: int
    estimators: int
    degree: int
    stability_limit: float
    nodes: Floats
    row_starts: Ints
    weights: Records[Weight]
    slopes: Rows


class Stiff(Struct):
    """The Rosenbrock tableau, and its linear systems in band storage."""

    gamma: float
    nodes: Floats
    time_weights: Floats
    state_weights: Floats
    increment_weights: Floats
    dense_weights: Floats

    below: int
    above: int
    order: Ints  # The state at each position of the band matrix.
    matrix: Rows
    swaps: Rows
    increments: Rows
    drift: Rows
    direction: Rows
    response: Rows
    ordered: Rows


class Watch(Struct):
    """Signals followed inside each step: guards, then peaks, then the inputs of delays."""

    guards: int
    peaks: int
    count: int
    stride: Lanes  # The length of time that one cubic is expected to fit.
    left: Rows
    middle: Rows
    right: Rows
    probe: Rows
    rate: Rows

    rebounds: Ints  # The side, or 2 for both, on reaching which an event may turn a guard back.
    origin: Rows
    pending: Rows
    crossed: Rows
    excursion: Rows
    stalls: Rows
    last_progress: Lanes


class Tap(Record):
    """One delay's place in one lane's history."""

    cursor: int
    passed: int  # The piece that starts with the latest jump to have come out.
    searched: int  # No piece after `passed` and before this one starts with a jump.


class History(Struct):
    """A ring of polynomial pieces of the delays' inputs. The newest piece is only a guess."""

    delays: int
    capacity: int
    shortest: Lanes
    longest: Lanes
    stride: Lanes
    retries: Lanes
    lags: Rows
    spans: Rows
    pieces: Rows
    oldest: Ints
    newest: Ints
    step_start: Ints
    taps: Records[Tap]


class Timeline(Struct):
    """What is known in advance about the instants to come."""

    ticks_per_second: float
    slack: float  # Times this close to a tick are that tick.
    clock_count: int
    clocks: Records[Clock]
    next_tick: Ints
    tick_time: Rows
    alarms: Rows
    settles: int  # Whether an update can call for another round at the same instant.
    stop_row: int  # The held value that ends the run, or -1.


class Occurrence(Record):
    t: float
    event: int
    count: int


class Output(Struct):
    """Where results go. The two logs are kept for single runs only."""

    times: Floats
    next_time: Rows
    reported: Ints
    selected: Ints
    signals: Rows
    traces: Floats  # By case, signal and time.
    metric_rows: Rows
    metrics: Floats  # By case and metric.
    statuses: Ints

    event_rows: Ints
    event_counts: Floats
    events: Records[Occurrence]
    events_used: int
    keeps_jumps: int
    jumps: Floats  # A time and the selected signals, for each side of each instant.
    jumps_used: int


class Cases(Struct):
    """The runs to do: a row of parameter values and a seed for each."""

    count: int
    order: Ints  # In which they are run, unless it is empty.
    first: int  # The place of lane 0 in that order.
    in_lane: Ints
    loaded: int
    rows: Ints
    values: Floats
    seeds: Floats
    stiff_count: int
    followers: int  # Those that ran on the schedule of another.


class Figure(Record):
    kernel: int
    task: int
    which: int


class Link(Struct):
    """To the kernels: a world for each lane, or none."""

    worlds: Pointers[World]
    start_world: Callable[[World], None]
    run_world: Callable[[World], None]
    end_world: Callable[[World], None]
    first_setting: int  # The row of `setup` from which values go to a world's memory,
    bound: Ints  # and where each goes.
    output_rows: Ints
    inputs: Rows
    times: Rows  # When each world next needs the plant.
    figures: Records[Figure]
    moves_switches: int  # Whether a write can change a mode or fire an event.
    lacks_room: int
    halted: Mask
    continues: int  # The world was running ahead when the stop time held it back.
    live_settings: Ints  # Those of `bound` that a run follows when its parameters change.
    apply_parameters: Callable[[World], None]

    may_share: int
    timing_settings: Ints  # Those of `bound` that the kernels themselves read.
    draws: int  # Whether the seed can matter to the schedule.
    is_shared: int
    has_parted: int
    partings: int
    batches_apart: int
    live: Mask  # Not known to have failed.
    waiting: Mask


Part: TypeAlias = Callable[["Run"], None]


class Parts(Struct):
    """The pieces of the engine that are compiled apart, so only those in use need be."""

    explicit_step: Part
    explicit_interpolant: Part
    linear_step: Part
    stiff_step: Part
    start_clocks: Part
    instant: Part
    scan: Part
    before_instant: Part
    after_instant: Part
    start_history: Part
    make_room: Part
    look_back: Part
    extend_history: Part
    pass_jumps: Part
    note_jumps: Part
    start_worlds: Part
    take_writes: Part
    run_worlds: Part
    end_worlds: Part
    form_groups: Part
    hold_back: Part
    part_ways: Part
    resume: Part
    report: Part
    report_now: Part
    report_jump: Part


class Run(Struct):
    frame: Frame
    model: Equations
    parts: Parts
    method: Method
    stiff: Stiff
    watch: Watch
    history: History
    timeline: Timeline
    output: Output
    cases: Cases
    link: Link

    stop: float
    rtol: float
    fixed_step: float  # 0 for adaptive steps.
    max_step: float
    error_exponent: float
    linear_count: int  # The leading states, which advance exactly.
    has_instants: int
    has_live_corners: int
    check_count: int
    starts_stiff: int
    detects_stiffness: int
    has_stiff_solver: int
    budget: int
    request: int
    has_origin: int
    pauses: int
    resumes: int

    t: Lanes
    h: Lanes  # The step that the error control would like to take.
    last_ideal: Lanes  # What the error of the step before called for.
    next_instant: Lanes
    next_of_blocks: Lanes  # The same, were there no kernels.
    written: Mask
    running: Mask
    due: Mask  # At an instant that has not been dealt with.
    stale: Mask  # `f` is not the derivative at `x`.
    is_stiff: Mask
    stiffness: Lanes
    status: Lanes
    culprit: Lanes
    steps: Lanes
    x: Rows
    f: Rows
    setup: Rows  # From the model: offset and period of clocks, lag and history of delays, checks.

    # The step being tried.
    dt: Lanes
    t_end: Lanes
    moving: Mask
    rejected: Mask
    limited: Mask  # By stability rather than by accuracy.
    error: Lanes
    errors: Rows
    x_end: Rows
    f_end: Rows
    stage: Rows
    dense: Rows  # Coefficients of powers of the fraction of the step, a block per power.
    degree: int
    linear_degree: int
    new_memory: Rows
