"""Has a world follow the settings in its memory that differ from the `former` ones.

What has not changed keeps the value that a task may have given it.
"""

from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.components import events, ports
from symsim.runtime.events.clocks import change_period
from symsim.runtime.kernel import basics, queues
from symsim.runtime.kernel.state import World
from symsim.runtime.network import radio, traffic


@compiled
def _has_changed(world: World, at: int) -> bool:
    return bool(world.memory[at] != world.former[at])


@compiled
def _latest(world: World, at: int, present: float) -> float:
    return float(world.memory[at]) if _has_changed(world, at) else present


@compiled
def _ticks(world: World, at: int) -> int:
    return int(min(world.memory[at] * world.ticks_per_second + 0.5, 2.0**62))


@compiled
def _is_a_period(world: World, seconds: float, task: int) -> bool:
    if not seconds * world.ticks_per_second >= 1.0 - 1e-15:
        basics.fail(world, codes.BAD_SETTING, task, seconds)
    return not world.failure


@compiled
def _retune_kernels(world: World) -> None:
    for number in range(len(world.cpus)):
        queues.charge(world, number)
        basics.mark(world, number)
    for number in range(len(world.kernels)):
        kernel = world.kernels[number]
        at = kernel.settings
        kernel.policy, kernel.switch_time = int(world.memory[at]), _ticks(world, at + 4)
        kernel.speed = _latest(world, at + 3, kernel.speed)
        kernel.power = _latest(world, at + 5, kernel.power)
        kernel.idle_power = _latest(world, at + 6, kernel.idle_power)
    for number in range(len(world.servers)):
        server = world.servers[number]
        server.budget, server.period = (
            _ticks(world, server.settings),
            _ticks(world, server.settings + 1),
        )
    for index in range(len(world.tasks)):
        task = world.tasks[index]
        at = task.settings
        task.priority, task.period = (
            _latest(world, at, task.priority),
            _latest(world, at + 1, task.period),
        )
        task.deadline, task.budget = (
            _latest(world, at + 2, task.deadline),
            _latest(world, at + 3, task.budget),
        )
        if world.kernels[task.kernel].policy != codes.OWN_POLICY or task.is_handler:
            queues.rekey(world, index)
    for number in range(len(world.timers)):
        timer = world.timers[number]
        if timer.settings != NOBODY and _has_changed(world, timer.settings + 1):
            period = (
                world.memory[timer.settings + 1]
                / world.kernels[world.tasks[timer.owner].kernel].pace
            )
            if _is_a_period(world, period, timer.owner):
                change_period(timer, period, world.ticks_per_second)


@compiled
def _retune_networks(world: World) -> None:
    for number in range(len(world.networks)):
        network = world.networks[number]
        traffic.read_settings(world, network)
        for at in range(network.hub + 1, network.hub + 1 + network.nodes * network.has_radios):
            power = world.stations[at].settings + 2
            if _has_changed(world, power):
                radio.set_transmit_power(world, at, world.memory[power])
        if network.has_radios:
            radio.tune(world, network)


@compiled
def _retune_components(world: World) -> None:
    for number in range(len(world.components)):
        component = world.components[number]
        if component.settings != NOBODY:
            period = world.memory[component.settings + 1]
            if _is_a_period(world, period, component.task):
                change_period(component, period, world.ticks_per_second)
        for at in range(component.first_port, component.first_output):
            port = world.ports[at]
            for i in range(port.words if port.initial != NOBODY else 0):
                value = world.memory[port.initial + i]
                if _has_changed(world, port.initial + i) and ports.write(world, port, i, value):
                    ports.note_change(world, port)
    world.event_tick = events.next_tick(world) if len(world.components) else world.event_tick


@compiled
def apply_parameters(world: World) -> None:
    world.budget, world.events_added = world.allowance, 0
    _retune_kernels(world)
    _retune_networks(world)
    _retune_components(world)
