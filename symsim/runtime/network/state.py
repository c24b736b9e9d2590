"""The records of networks. Times are in ticks unless they are floats."""

from codegen.native.memory import Record


class Frame(Record):
    """A message on its way to one receiver, or to all. The log of messages holds copies."""

    message: int  # Counts the sends of a run.
    source: int  # A station.
    dst: int  # A node.
    bits: float
    priority: float
    slot: int
    sent: int
    started: int
    tries: int
    strength: float  # At a radio that received it, in dBm.
    outcome: int
    is_void: int  # Its sender's battery ran out. It keeps its place, and takes no time.

    next: int
    # In transit it goes to the queue of `bound_for`, or else to its receiver, at the tick `key`.
    bound_for: int
    key: int  # In the log, when it met its outcome.
    rank: int
    tie: int
    position: int


class Station(Record):
    """A queue with a timer: a network's hub, one of its nodes, or a port that its medium adds."""

    network: int
    node: int  # 0 for the hub. Ports come after the nodes.
    kernel: int
    next_of_kernel: int
    medium: int
    timer: int
    gate: int  # Where tasks wait for a message.
    first_listener: int
    takes_returns: int  # It is the inbox for what a radio gave up on.
    stream: float
    settings: int  # Where the delays of its interface lie in memory.

    send_delay: int
    receive_delay: int
    owner: int  # The node whose sending it does.
    share: float  # Of the network's capacity, while it sends.
    first: int
    last: int
    queued: int
    current: int  # The frame that it has taken from its queue.
    state: int
    since: int
    first_letter: int
    last_letter: int
    letters: int
    draws: float
    loss_draws: float
    was_lost: int

    # For the medium to use as it needs.
    phase: int
    until: int
    count: int
    held: float
    failure: int
    peer: int
    rank: int
    key: float
    tie: int
    position: int

    busy: int
    sent: int
    delivered: int
    lost: int
    dropped: int
    total_latency: float
    min_latency: int
    max_latency: int


class Network(Record):
    hub: int  # Node k is the station `hub + k`.
    nodes: int
    stations: int
    words: int  # Of a payload.
    capacity: int
    by_priority: int
    slot_sign: int  # 1 if it has scheduled frames, -1 if dynamic ones, else 0.
    function: int  # The task that holds the user's function for it, or NOBODY.
    settings: int  # Bit rate, minimum frame, loss and burst; the medium's own are at `own`.
    own: int
    has_radios: int
    moves: int

    ticks_per_bit: float
    min_bits: float
    loss: float
    burst: float


class Radio(Record):
    """Beside each station. Only those of wireless nodes are used."""

    coordinates: int  # Where they lie in memory, or the complement of that among the inputs.
    row: int  # Where its receptions start, with room for one for each node.

    x: float
    y: float
    z: float
    place: int  # In the order by x.
    dbm: float
    watts: float
    heard: int  # The signals that make its medium busy, its own too.
    busy_since: int
    backoff: int
    counting_from: int

    on_air: int
    air_watts: float
    next_on_air: int
    receptions: int
    wanted: int  # The first so many of its receptions are by those whom it sends to.


class Reception(Record):
    """A signal that reaches the threshold at a node."""

    station: int
    watts: float
    interference: float
    worst: float
    failure: int
