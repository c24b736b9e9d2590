"""The state of all the kernels of one run. Times are in ticks unless they are floats."""

from collections.abc import Callable

from codegen.native.memory import Floats, Ints, Pointers, Record, Records, Struct
from symsim.runtime.components.state import Component, Event, Port, Tag
from symsim.runtime.network.state import Frame, Network, Radio, Reception, Station
from symsim.runtime.ticks import Clock


class Timer(Clock):
    purpose: int
    owner: int
    # Its place in the queue. CPUs have rank 0, so a running job acts before other timers.
    key: int
    rank: int
    tie: int
    position: int
    settings: int  # Where its first time and its period lie in memory, or NOBODY.


class Job(Record):
    release: int
    deadline: int
    next: int


class Task(Record):
    kernel: int
    home_cpu: int
    is_handler: int
    preemptible: int
    program: int
    reads_first: int
    settings: int  # Where its priority, period, deadline and budget lie in memory.
    variables: int  # Where its state and captured values do.
    parcel: int  # Where what it posts or fetches does, after those.
    stack: int
    first_reference: int
    reference_count: int
    stream: float
    server: int
    next_served: int
    on_miss: int
    on_overrun: int
    timers: int  # The first of its own: release, wake, deadline, future.
    trigger: int  # The input that counts its external triggers, or NOBODY.
    next_listener: int  # The next task that the same message or item releases.

    cpu: int
    priority: float
    period: float
    deadline: float
    budget: float
    triggers_seen: float
    draws: float
    ahead: float  # An exponential variate, and the draw and seed that it is for.
    ahead_draw: float
    ahead_seed: float

    state: int
    rank: int
    key: float  # What it is scheduled by: its own, or one that it inherited.
    own_key: float
    tie: int
    position: int

    first_job: int
    last_job: int
    watched_job: int  # The oldest whose deadline has not passed.
    first_future: int
    last_future: int

    resume: int
    line: int
    kept: int  # Words of its stack.
    remaining: float
    executed: int
    started: int
    overran: int
    doomed: int
    was_late: int  # Before its deadline was moved.
    next_segment: int
    waits_for: int
    waits_since: int
    next_waiter: int
    first_held: int
    is_stuck: int

    finished: int
    misses: int
    total_response: float
    min_response: int
    max_response: int
    busy: int


class Kernel(Record):
    settings: int  # Policy, drift, clock offset, speed, switch time, power and idle power.
    first_cpu: int
    cpu_count: int
    policy_program: int
    policy_base: int
    outputs: int  # Its count of misses, then its power.
    first_task: int
    first_station: int
    network: int  # That it stands for, or NOBODY.
    supply: int  # The input that says whether its battery is on, or NOBODY.

    policy: int
    pace: float  # Local seconds in a second.
    ticks_per_second: float  # Of local time.
    clock_offset: float
    speed: float
    switch_time: int
    power: float
    idle_power: float
    busy_cpus: int
    is_off: int
    on_air: int
    radio_power: float


class Cpu(Record):
    kernel: int
    queue: int  # Where its ready queue starts.
    queued: int
    running: int
    context: int  # The task that it last switched to.
    since: int
    done_at: int
    switching_until: int
    is_busy: int
    is_marked: int
    next_marked: int
    busy: int


class Server(Record):
    settings: int  # Budget and period.
    is_hard: int
    first_task: int
    timer: int
    budget: int
    period: int
    left: int
    deadline: int
    active: int
    is_paused: int


class Gate(Record):
    """Something that tasks wait at: a semaphore, mailbox, monitor, event or network."""

    kind: int
    initial: int
    limit: int
    item_size: int
    storage: int
    monitor: int  # Of an event.
    first_user: int
    user_count: int
    first_listener: int

    count: int
    head: int
    arrivals: int  # That its listeners have yet to be released for.
    holder: int
    next_held: int
    first_waiter: int
    last_waiter: int


class Entry(Record):
    tick: int
    what: int
    who: int
    value: float


class Call(Record):
    """A request and its answer, or a move of `slot` words from `reference` to `target`."""

    request: int
    reference: int
    target: int
    slot: int
    value: float
    extra: float
    result: float
    fresh: int
    stamp: float
    bits: float
    priority: float


class World(Struct):
    # What the code of a task touches comes first, so that it takes few lines of the cache.
    current: int
    base: int
    resume: int
    line: int
    top: int  # Of the stack.
    stack_start: int
    parcel: int  # Where it puts what it posts or sends, and finds what it gets.
    turns: int  # Of while loops since the last yield.
    pause: int  # What the next yield will be for.
    pause_reference: int
    pause_value: float
    outcome: int
    request: int
    reference: int
    value: float
    extra: float
    priority: float
    slot: int
    result: float
    stamp: float  # With the next two and `priority`, of the message just received.
    bits: float
    strength: float
    memory: Floats
    stack: Floats
    stack_words: Ints  # The same memory.
    inputs: Floats
    outputs: Floats
    now: int
    fresh: int  # The inputs are those of this very moment.
    written: int  # Outputs below this may have been, or 0.
    first_written: int
    failure: int
    leader: int  # The lane whose schedule it follows, or NOBODY.
    next_follower: int  # For a leader, its first.
    tape_used: int
    follow: Callable[["World"], None]
    lanes: Pointers["World"]
    payloads: Floats  # By frame.

    kernels: Records[Kernel]
    cpus: Records[Cpu]
    tasks: Records[Task]
    servers: Records[Server]
    gates: Records[Gate]
    timers: Records[Timer]
    jobs: Records[Job]
    log: Records[Entry]
    agenda: Ints  # The queue of timers.
    ready: Ints
    users: Ints  # For each gate, the tasks whose code knows of it.
    references: Ints  # For each task, what its code knows of.
    triggered: Ints
    supplied: Ints  # The kernels with a battery.
    programs: Pointers[Callable[["World"], None]]
    serve: Callable[["World"], None]

    image: Floats  # What memory starts as.
    former: Floats  # What it was before the parameters changed.
    memory_words: Ints  # The same memory as `memory`.

    networks: Records[Network]
    stations: Records[Station]
    radios: Records[Radio]
    receptions: Records[Reception]
    strengths: Floats  # Beside those.
    arguments: Floats  # Of a network's function.
    frames: Records[Frame]
    messages: Records[Frame]
    transit: Ints  # A heap of frames.
    order: Ints  # A place for each station, for its medium to use.
    media: Pointers[Callable[["World", int], None]]
    start_networks: Callable[["World"], None]
    serve_network: Callable[["World", int], None]
    pass_frames: Callable[["World"], None]
    payload_words: int
    transit_timer: int
    transit_size: int
    free_frame: int
    frames_made: int
    frames_in_use: int
    messages_used: int
    sends: int

    components: Records[Component]
    ports: Records[Port]
    tags: Records[Tag]
    events: Records[Event]
    watched_ports: Ints  # The inputs through which blocks can wake a component.
    start_components: Callable[["World"], None]
    watch_inputs: Callable[["World"], None]
    run_components: Callable[["World", int], None]
    serve_component: Callable[["World"], None]
    publish_components: Callable[["World"], None]
    end_components: Callable[["World"], None]
    event_count: int
    event_tick: int
    events_added: int  # In this call.
    acting: int
    hooks: int
    is_lazy: int  # Only reports look at its outputs, so those need be right only for them.
    has_news: int
    report_tick: int

    tape: Records[Call]
    lead: Callable[["World", int, int], None]
    is_taping: int
    has_parted: int

    ticks_per_second: float
    seed: float
    keeps_log: int
    times_misses: int  # Something needs the count of misses at every moment, not only at the end.
    in_step: int  # The plant can affect it at any time, so it must not run ahead.
    stop: int
    allowance: int  # The budget of one call. Each pool has room for three times as many.
    halts_when_idle: int
    is_cut_short: int  # An event lay beyond the last tick.
    halts: int  # The run is to end with this instant.
    wanted: int  # When the plant is next needed.
    budget: int
    rounds: int  # Of task code, at this tick.

    agenda_size: int
    serial: int
    first_marked: int
    last_marked: int
    resuming: int
    free_job: int
    jobs_made: int
    jobs_in_use: int
    log_used: int

    culprit: int
    previous: int  # The task that ran before the current one.
    failure_line: int
    failure_value: float
    exception: int
    at_station: int  # The one that the latest request was about.
