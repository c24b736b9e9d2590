"""Services of networks. The reference is to the station of the task."""

from codegen.native.lanes import inf, nan
from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.events.clocks import NEVER
from symsim.runtime.kernel import gates
from symsim.runtime.kernel.basics import fail, later, local_time, move
from symsim.runtime.kernel.requests import referent, refers_to
from symsim.runtime.kernel.state import World
from symsim.runtime.network import frames
from symsim.runtime.network.state import Station


@compiled
def _has_station(world: World) -> bool:
    if not refers_to(world, codes.NETWORK):
        return False
    world.at_station = referent(world)
    return True


@compiled
def is_node(world: World) -> bool:
    """The inbox for frames that a radio gave up on can only be read."""
    if _has_station(world) and world.stations[world.at_station].takes_returns:
        fail(world, codes.WRONG_KIND, world.current, codes.NETWORK)
    return not world.failure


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
    world.bits, world.urgency, world.strength = frame.bits, frame.priority, frame.strength
    frames.free_frame(world, index)


@compiled
def serve_send(world: World) -> None:
    if is_node(world):
        _send(world, world.at_station)


@compiled
def serve_receive(world: World) -> None:
    if _has_station(world):
        _receive(world, world.stations[world.at_station])


@compiled
def serve_pending(world: World) -> None:
    if _has_station(world):
        world.result = world.stations[world.at_station].letters


@compiled
def serve_listen(world: World) -> None:
    if refers_to(world, codes.NETWORK):
        gates.block(world, world.current, world.stations[referent(world)].gate)


@compiled
def serve_node(world: World) -> None:
    if is_node(world):
        station = world.stations[world.at_station]
        is_own = world.value == codes.ABSENT
        world.result = station.node if is_own else _node(world, station, world.value)
