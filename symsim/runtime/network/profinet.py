"""PROFINET. A port stands for each scheduled frame, and then one for each way of each link.

Its own settings are those at the offsets below. Each scheduled frame then has its identifier,
source, destination, start and duration. Then come the port that leads from each node towards each
other, and the two ends of each link. A node holds the bits of the frames that pass through it.
"""

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.kernel.basics import later
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames, slots
from symsim.runtime.network.state import Network

SYNC, FREE, SCHEDULED_SECONDS, MEMORY, RESENDS, ENTRIES, TABLE = range(7)
ENTRY_WORDS = 5
HEADER_BITS = 114
WAITING, HEADER, REST = range(3)


@compiled
def _setting(world: World, network: Network, offset: int) -> float:
    return float(world.memory[network.own + offset])


@compiled
def _routes(world: World, network: Network) -> int:
    return TABLE + ENTRY_WORDS * int(_setting(world, network, ENTRIES))


@compiled
def _links(world: World, network: Network) -> int:
    return _routes(world, network) + network.nodes * network.nodes


@compiled
def _phases(world: World, network: Network) -> tuple[float, float]:
    """The bits before the free phase, and those of the cycle."""
    ticks = _setting(world, network, SCHEDULED_SECONDS) * world.ticks_per_second
    before = _setting(world, network, SYNC) + ticks / network.ticks_per_bit
    return before, before + _setting(world, network, FREE)


@compiled
def start(world: World, at: int) -> None:
    network = world.networks[world.stations[at].network]
    entries, links = int(_setting(world, network, ENTRIES)), _links(world, network)
    for k in range(network.stations - network.nodes - 1):
        port = world.stations[at + network.nodes + 1 + k]
        owner = TABLE + ENTRY_WORDS * k + 1 if k < entries else links + 2 * (k - entries)
        port.share, port.owner = 1.0 / network.nodes, int(_setting(world, network, owner))


@compiled
def _plan_scheduled(world: World, at: int, earliest: int) -> None:
    station = world.stations[at]
    network = world.networks[station.network]
    entry = TABLE + ENTRY_WORDS * (station.node - network.nodes - 1)
    ticks = _setting(world, network, entry + 3) * world.ticks_per_second
    cycle = _phases(world, network)[1]
    bits = slots.cycle_start(network, cycle, earliest) + _setting(world, network, SYNC)
    bits += ticks / network.ticks_per_bit
    while slots.tick_at(network, bits) < earliest:
        bits += cycle
    frames.set_timer(world, station, slots.tick_at(network, bits), codes.LATE)


@compiled
def _latch(world: World, network: Network, index: int) -> None:
    """A scheduled frame takes the place of the one before it, and is sent in every cycle."""
    frame = world.frames[index]
    for k in range(int(_setting(world, network, ENTRIES))):
        entry, at = TABLE + ENTRY_WORDS * k, network.hub + network.nodes + 1 + k
        if (
            _setting(world, network, entry) == frame.slot
            and _setting(world, network, entry + 1) == frame.source - network.hub
            and _setting(world, network, entry + 2) == frame.dst
        ):
            port = world.stations[at]
            if port.current == NOBODY:
                _plan_scheduled(world, at, world.now)
            elif world.frames[port.current].tries:
                frames.free_frame(world, port.current)
            else:
                frames.discard(world, port.current, codes.REPLACED)
            port.current = index
            return
    frames.fail_for_slot(world, frame)


@compiled
def _expire_scheduled(world: World, network: Network, at: int) -> None:
    port = world.stations[at]
    if port.state == codes.RUNNING:
        frames.set_state(world, at, codes.IDLE)
        _plan_scheduled(world, at, max(world.now, port.until + 1))
        return
    if world.frames[port.current].is_void:
        frames.discard(world, frames.let_go(world, at), codes.BATTERY_EMPTY)
        return
    entry = TABLE + ENTRY_WORDS * (port.node - network.nodes - 1)
    ticks = _setting(world, network, entry + 4) * world.ticks_per_second
    frame, port.until = world.frames[port.current], world.now
    frames.transmit(world, at, ticks, codes.TIMELY)
    copy = frames.copy_for(world, port.current, frame.dst)
    frame.outcome = codes.REPEATED
    if copy != NOBODY:
        frames.deliver(world, copy, ticks)


@compiled
def _plan_free(world: World, network: Network, at: int) -> None:
    port = world.stations[at]
    if frames.is_timed(world, port) or not frames.has_frame(world, port):
        return
    before, cycle = _phases(world, network)
    frame, origin = world.frames[port.current], slots.cycle_start(network, cycle, world.now)
    ticks = frames.length(network, frame)
    port.phase = WAITING
    for turn in range(3):
        begin = max(slots.tick_at(network, origin + turn * cycle + before), world.now)
        if slots.tick_at(network, origin + (turn + 1) * cycle) - begin >= ticks - 1.0:
            frames.set_timer(world, port, begin, codes.LATE)
            return
    frames.fail_for_slot(world, frame)


@compiled
def _forward(world: World, network: Network, node: int, index: int) -> bool:
    route = _routes(world, network) + (node - 1) * network.nodes + world.frames[index].dst - 1
    at = network.hub + int(_setting(world, network, route))
    is_queued = frames.enqueue(world, at, index)
    _plan_free(world, network, at)
    return is_queued


@compiled
def offer(world: World, at: int) -> None:
    station = world.stations[at]
    network, index = world.networks[station.network], frames.dequeue(world, station)
    frames.fall_silent(world, at)
    if world.frames[index].slot > 0:
        _latch(world, network, index)
    elif world.frames[index].dst != codes.BROADCAST:
        _forward(world, network, station.node, index)
    else:
        for node in range(1, network.nodes + 1):
            copy = NOBODY if node == station.node else frames.copy_for(world, index, node)
            if copy != NOBODY:
                _forward(world, network, station.node, copy)
        frames.free_frame(world, index)


@compiled
def _cut_through(world: World, network: Network, at: int, node: int) -> None:
    """The header has reached a node that the frame is not for."""
    port, station = world.stations[at], world.stations[network.hub + node]
    index, bits = port.current, world.frames[port.current].bits
    limit = _setting(world, network, MEMORY)
    if station.held + bits <= limit:
        port.current = NOBODY
        if _forward(world, network, node, index):
            station.held += bits
    elif not (_setting(world, network, RESENDS) and bits <= limit):
        port.current = NOBODY
        frames.discard(world, index, codes.SWITCH_FULL)


@compiled
def expire(world: World, at: int) -> None:
    port = world.stations[at]
    network = world.networks[port.network]
    link = port.node - network.nodes - 1 - int(_setting(world, network, ENTRIES))
    if link < 0:
        _expire_scheduled(world, network, at)
        return
    ends = _links(world, network) + 2 * link
    near, far = int(_setting(world, network, ends)), int(_setting(world, network, ends + 1))
    if port.phase == WAITING:
        frame = world.frames[port.current]
        ticks, is_passing = frames.length(network, frame), frame.source != network.hub + near
        port.phase, port.until = HEADER, later(world, max(ticks, 1.0))
        port.held = frame.bits if is_passing else 0.0
        frame.tries -= is_passing and not port.count
        frames.transmit(world, at, min(ticks, HEADER_BITS * network.ticks_per_bit), codes.TIMELY)
    elif port.phase == HEADER:
        port.phase = REST
        frames.set_timer(world, port, port.until, codes.TIMELY)
        if world.frames[port.current].dst != far:
            _cut_through(world, network, at, far)
    else:
        port.count = port.current != NOBODY and world.frames[port.current].dst != far
        if not port.count:
            world.stations[network.hub + near].held -= port.held
            if port.current != NOBODY:
                frames.deliver(world, frames.let_go(world, at), 0.0)
        frames.fall_silent(world, at)
        _plan_free(world, network, at)
