"""Between kernels and networks: sending, receiving, and the start of a run."""

from codegen.native.lanes import inf, nan
from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.events.clocks import LAST_TICK, NEVER
from symsim.runtime.kernel import heap
from symsim.runtime.kernel.basics import arm, fail, later, local_time, move
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames, radio
from symsim.runtime.network.state import Network, Station


@compiled
def _start_station(station: Station) -> None:
    station.owner = station.node
    station.share = 0.0 if station.kernel == NOBODY else 1.0
    station.first = station.current = station.first_letter = NOBODY
    station.peer = station.position = NOBODY
    station.queued = station.letters = station.phase = station.until = station.count = 0
    station.draws = station.loss_draws = station.held = station.total_latency = 0.0
    station.state, station.busy, station.sent = codes.IDLE, 0, 0
    station.delivered = station.lost = station.dropped = station.max_latency = 0
    station.min_latency = NEVER


@compiled
def _ticks(world: World, seconds: float) -> int:
    return int(min(seconds * world.ticks_per_second + 0.5, LAST_TICK))


@compiled
def read_settings(world: World, network: Network) -> None:
    memory, at = world.memory, network.settings
    network.ticks_per_bit, network.min_bits = world.ticks_per_second / memory[at], memory[at + 1]
    network.loss, network.burst = memory[at + 2], memory[at + 3]
    for node in range(1, network.nodes + 1):
        station = world.stations[network.hub + node]
        station.send_delay = _ticks(world, memory[station.settings])
        station.receive_delay = _ticks(world, memory[station.settings + 1])


@compiled
def start_networks(world: World) -> None:
    world.frames_made = world.frames_in_use = world.transit_size = world.sends = 0
    world.free_frame = NOBODY
    for at in range(len(world.stations)):
        _start_station(world.stations[at])
    for number in range(len(world.networks)):
        network = world.networks[number]
        read_settings(world, network)
        world.media[world.stations[network.hub].medium + codes.START](world, network.hub)


@compiled
def pass_frames(world: World) -> None:
    """The first frame in transit is due."""
    index = world.transit[0]
    world.transit_size -= 1
    heap.remove(world.frames, heap.timer_precedes, world.transit, 0, world.transit_size, index)
    following = world.frames[world.transit[0]].key if world.transit_size else NEVER
    arm(world, world.transit_timer, following)
    if world.frames[index].bound_for == NOBODY:
        frames.put_in_inbox(world, index)
    else:
        frames.enter(world, world.frames[index].bound_for, index)


@compiled
def _node(world: World, station: Station, address: float) -> int:
    """The number that a node number or a kernel stands for on the station's network."""
    if codes.KERNEL * codes.KIND <= address < (codes.KERNEL + 1) * codes.KIND:
        at = world.kernels[int(address) % codes.KIND].first_station
        while at != NOBODY and world.stations[at].network != station.network:
            at = world.stations[at].next_of_kernel
        if at != NOBODY:
            return world.stations[at].node
    elif 0 <= address <= world.networks[station.network].nodes and address == int(address):
        return int(address)
    fail(world, codes.UNKNOWN_NODE, world.current, address)
    return NOBODY


@compiled
def _send(world: World, at: int) -> None:
    station = world.stations[at]
    network, dst = world.networks[station.network], _node(world, station, world.value)
    bits = 64.0 * network.words if world.extra == codes.ABSENT else world.extra
    priority = float(station.node) if world.priority == codes.ABSENT else world.priority
    if not (0.0 <= bits < inf and priority == priority):
        fail(world, codes.BAD_VALUE, world.current, bits if priority == priority else nan)
    elif world.slot and world.slot * network.slot_sign <= 0:
        fail(world, codes.NO_SLOT, NOBODY, bits)
    index = NOBODY if world.failure else frames.new_frame(world)
    if index == NOBODY:
        return
    frame, parcel = world.frames[index], world.tasks[world.current].parcel
    frame.message, frame.source, frame.dst, frame.slot = world.sends, at, dst, world.slot
    frame.bits, frame.priority, frame.sent, frame.started = bits, priority, world.now, NEVER
    frame.tries, frame.strength, frame.outcome, frame.is_void = 0, nan, codes.QUEUED, 0
    move(world, parcel, ~(index * world.payload_words), network.words)
    world.sends += 1
    station.sent += 1
    queue = at + network.nodes if world.slot == codes.DYNAMIC_SLOT else at
    if station.send_delay:
        frames.dispatch(world, index, queue, later(world, station.send_delay))
    else:
        frames.enter(world, queue, index)


@compiled
def _receive(world: World, station: Station) -> None:
    """The result is the sender's number. The time stamp is by the sender's clock."""
    if not station.letters:
        fail(world, codes.NO_MESSAGE, world.current, 0.0)
        return
    index, parcel = station.first_letter, world.tasks[world.current].parcel
    station.first_letter = world.frames[index].next
    station.letters -= 1
    move(world, ~(index * world.payload_words), parcel, world.networks[station.network].words)
    frame = world.frames[index]
    sender = world.stations[frame.source]
    world.stamp = local_time(world, world.kernels[sender.kernel], frame.sent)
    world.result = frame.dst if station.takes_returns else sender.node
    world.bits, world.priority, world.strength = frame.bits, frame.priority, frame.strength
    frames.free_frame(world, index)


@compiled
def _serve_radio(world: World, at: int) -> None:
    if not world.networks[world.stations[at].network].has_radios:
        fail(world, codes.NO_RADIO, world.current, 0.0)
    elif world.request == codes.TRANSMIT_POWER:
        world.result = world.radios[at].dbm
    elif abs(world.value) <= 300.0:
        radio.set_transmit_power(world, at, world.value)
    else:
        fail(world, codes.BAD_VALUE, world.current, world.value)


@compiled
def _lose_power(world: World, at: int) -> None:
    """What the node has not yet sent is void."""
    station = world.stations[at]
    network = world.networks[station.network]
    for k in range(world.transit_size):
        frame = world.frames[world.transit[k]]
        frame.is_void |= frame.source == at and frame.bound_for != NOBODY
    if network.has_radios:
        world.media[station.medium + codes.OFFER](world, at)
        return
    for number in range(network.hub, network.hub + network.stations):
        own = world.stations[number]
        if own.owner == station.node:
            index = own.first if own.queued else NOBODY
            while index != NOBODY:
                world.frames[index].is_void, index = 1, world.frames[index].next
            if own.current != NOBODY:
                world.frames[own.current].is_void = 1


@compiled
def serve_network(world: World, at: int) -> None:
    station = world.stations[at]
    world.at_station = at
    if world.request == codes.RECEIVE:
        _receive(world, station)
    elif world.request == codes.PENDING:
        world.result = station.letters
    elif world.request == codes.LOSE_POWER:
        _lose_power(world, at)
    elif station.takes_returns:
        fail(world, codes.WRONG_KIND, world.current, codes.NETWORK)
    elif world.request == codes.SEND:
        _send(world, at)
    elif world.request >= codes.TRANSMIT_POWER:
        _serve_radio(world, at)
    elif world.value == codes.ABSENT:
        world.result = station.node
    else:
        world.result = _node(world, station, world.value)
