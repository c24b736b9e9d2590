"""FlexRay.

Each node has a port for its dynamic frames. The hub's `until` is when the latest of those ends.
"""

import math

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.events.clocks import NEVER
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames, restoring, slots
from symsim.runtime.network.state import Network


class Settings(slots.SlotSettings):
    minislot_bits: float
    minislots: float
    minislot_owners: float  # A table.
    idle_bits: float


@compiled
def _segments(world: World, network: Network) -> tuple[float, float]:
    """The bits of the static segment, and of the cycle."""
    own = Settings(world.memory, network.own)
    static = own.slot_bits * own.slots
    return static, static + own.minislot_bits * own.minislots + own.idle_bits


@compiled
def start(world: World, at: int) -> None:
    network = world.networks[world.stations[at].network]
    for port in range(at + network.nodes + 1, at + network.stations):
        world.stations[port].share, world.stations[port].owner = 1.0, port - at - network.nodes


@compiled
def _minislot(world: World, network: Network, node: int, bits: float) -> tuple[int, int]:
    """When a dynamic frame can next start, and when it would end."""
    own, earliest = Settings(world.memory, network.own), world.stations[network.hub].until
    width, count = own.minislot_bits, int(own.minislots)
    static, cycle = _segments(world, network)
    earliest, needed = max(earliest, world.now), max(math.ceil(bits / width - 1e-9), 1)
    origin = slots.cycle_start(network, cycle, earliest) + static
    for turn in range(3):
        for k in range(count - needed + 1):
            offset = origin + turn * cycle + k * width
            owner = frames.entry(world, own.minislot_owners, k)
            if owner == node and slots.tick_at(network, offset) >= earliest:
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
        begin, station.until = slots.own_slot(world, network, station.node, cycle, needed)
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


def restore(world: World, at: int) -> bool:
    return restoring.timers_have_frames(world, at)
