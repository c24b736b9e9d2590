"""FlexRay. Its own settings are the idle bits, the static table of slots and the dynamic one.

Each node has a port for its dynamic frames. The hub's `until` is when the latest of those ends.
"""

import math

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.events.clocks import NEVER
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames, slots
from symsim.runtime.network.state import Network


@compiled
def _dynamic_table(world: World, network: Network) -> int:
    return network.own + 3 + int(world.memory[network.own + 2])


@compiled
def _segments(world: World, network: Network) -> tuple[float, float]:
    """The bits of the static segment, and of the cycle."""
    memory, own, table = world.memory, network.own, _dynamic_table(world, network)
    static = memory[own + 1] * memory[own + 2]
    return static, static + memory[table] * memory[table + 1] + memory[own]


@compiled
def start(world: World, at: int) -> None:
    network = world.networks[world.stations[at].network]
    for port in range(at + network.nodes + 1, at + network.stations):
        world.stations[port].share, world.stations[port].owner = 1.0, port - at - network.nodes


@compiled
def _minislot(world: World, network: Network, node: int, bits: float) -> tuple[int, int]:
    """When a dynamic frame can next start, and when it would end."""
    table, earliest = _dynamic_table(world, network), world.stations[network.hub].until
    width, count = world.memory[table], int(world.memory[table + 1])
    static, cycle = _segments(world, network)
    earliest, needed = max(earliest, world.now), max(math.ceil(bits / width - 1e-9), 1)
    origin = slots.cycle_start(network, cycle, earliest) + static
    for turn in range(3):
        for k in range(count - needed + 1):
            offset = origin + turn * cycle + k * width
            if world.memory[table + 2 + k] == node and slots.tick_at(network, offset) >= earliest:
                end = slots.tick_at(network, offset + needed * width)
                return slots.tick_at(network, offset), end
    return NEVER, NEVER


@compiled
def _plan(world: World, at: int) -> None:
    station = world.stations[at]
    network, frame = world.networks[station.network], world.frames[station.current]
    if station.node > network.nodes:
        bits = max(frame.bits, network.min_bits)
        begin, station.until = _minislot(world, network, station.node - network.nodes, bits)
    else:
        cycle, needed = _segments(world, network)[1], frames.length(network, frame) - 1.0
        begin, station.until = slots.own_slot(
            world, network, network.own + 1, station.node, cycle, needed
        )
    if begin == NEVER:
        frames.fail_for_slot(world, frame)
    frames.set_timer(world, station, begin, codes.LATE)


@compiled
def offer(world: World, at: int) -> None:
    if world.stations[at].current == NOBODY and frames.has_frame(world, world.stations[at]):
        _plan(world, at)


@compiled
def expire(world: World, at: int) -> None:
    station = world.stations[at]
    network = world.networks[station.network]
    hub, left = world.stations[network.hub], float(station.until - world.now)
    if station.state == codes.RUNNING:
        frames.deliver(world, frames.let_go(world, at), 0.0)
        offer(world, at)
    elif station.node <= network.nodes:
        ticks = frames.length(network, world.frames[station.current])
        frames.transmit(world, at, min(ticks, left), codes.TIMELY)
    elif hub.until > world.now:
        _plan(world, at)
    else:
        hub.until = station.until
        frames.transmit(world, at, left, codes.TIMELY)
