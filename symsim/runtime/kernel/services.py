"""What the kernel does for the current task: the requests that it yields, and those it makes."""

from codegen.native.lanes import inf, nan
from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.events.clocks import NEVER
from symsim.runtime.kernel import basics, gates, jobs, queues
from symsim.runtime.kernel.basics import fail
from symsim.runtime.kernel.state import World


@compiled
def _refers_to(world: World, kind: int) -> bool:
    if world.reference // codes.KIND == kind:
        return True
    fail(world, codes.WRONG_KIND, world.current, kind)
    return False


@compiled
def _require(world: World, holds: bool, failure: int) -> bool:
    if not holds:
        fail(world, failure, world.current, world.value)
    return holds


@compiled
def _wake_at(world: World, index: int, tick: int, rank: int) -> None:
    timer = jobs.timer_of(world.tasks[index], codes.WAKE_TIMER)
    gates.block(world, index, NOBODY)
    world.timers[timer].rank = rank
    basics.arm(world, timer, tick)


@compiled
def _sleep(world: World, index: int, until: int) -> bool:
    if until > world.now:
        _wake_at(world, index, until, codes.TIMELY)
    return until <= world.now


@compiled
def _announce(world: World, at: int, has_succeeded: bool) -> bool:
    """A fetch can let the item of a task that waits into the mailbox too."""
    if world.gates[at].arrivals:
        world.gates[at].arrivals = 0
        jobs.release_listeners(world, world.gates[at].first_listener)
    return has_succeeded


@compiled
def _wait_at(world: World, index: int, request: int, at: int) -> bool:
    if request == codes.TAKE and _refers_to(world, codes.SEMAPHORE):
        if world.gates[at].count:
            world.gates[at].count -= 1
            return True
    elif request == codes.POST and _refers_to(world, codes.MAILBOX):
        if _announce(world, at, gates.try_post(world, world.gates[at], index)):
            return True
    elif request == codes.FETCH and _refers_to(world, codes.MAILBOX):
        if _announce(world, at, gates.try_fetch(world, world.gates[at], index)):
            return True
    elif request == codes.ENTER and _refers_to(world, codes.MONITOR):
        if gates.try_enter(world, at, index):
            return True
    elif request == codes.WAIT and _refers_to(world, codes.EVENT):
        if world.gates[at].monitor != NOBODY:
            gates.exit_monitor(world, world.gates[at].monitor, index)
    elif request == codes.LISTEN and _refers_to(world, codes.NETWORK):
        at = world.stations[at].gate
    else:
        return False
    gates.block(world, index, at)
    return False


@compiled
def perform(world: World, index: int) -> bool:
    """Carry out what a task yielded, and say whether it goes straight on."""
    task, request, value = world.tasks[index], world.outcome, world.value
    kernel = world.kernels[task.kernel]
    if request == codes.EXECUTE:
        if _require(world, 0.0 <= value < inf, codes.BAD_TIME):
            task.remaining = value * world.ticks_per_second
        return task.remaining < 0.5 * kernel.speed
    if request == codes.FINISH:
        jobs.finish(world, index)
        return False
    if request == codes.SETTLE:
        _wake_at(world, index, world.now, codes.SETTLED)
        return False
    if request == codes.SLEEP:
        is_valid = _require(world, value >= 0.0, codes.BAD_TIME)
        return is_valid and _sleep(world, index, basics.after(world, kernel, value))
    if request == codes.SLEEP_UNTIL:
        is_valid = _require(world, value == value, codes.BAD_TIME)
        return is_valid and _sleep(world, index, basics.tick_of(world, kernel, value))
    return _wait_at(world, index, request, world.reference % codes.KIND)


@compiled
def _serve_gate(world: World, request: int, at: int) -> None:
    if request == codes.GIVE and _refers_to(world, codes.SEMAPHORE):
        gates.give(world, world.gates[at])
    elif request == codes.TRY_POST and _refers_to(world, codes.MAILBOX):
        world.result = _announce(world, at, gates.try_post(world, world.gates[at], world.current))
    elif request == codes.TRY_FETCH and _refers_to(world, codes.MAILBOX):
        world.result = _announce(world, at, gates.try_fetch(world, world.gates[at], world.current))
    elif request == codes.COUNT:
        if world.reference // codes.KIND == codes.SEMAPHORE or _refers_to(world, codes.MAILBOX):
            world.result = world.gates[at].count
    elif request == codes.EXIT and _refers_to(world, codes.MONITOR):
        gates.exit_monitor(world, at, world.current)
    elif request >= codes.NOTIFY and _refers_to(world, codes.EVENT):
        gates.notify(world, world.gates[at])
        while request == codes.NOTIFY_ALL and world.gates[at].first_waiter != NOBODY:
            gates.notify(world, world.gates[at])


@compiled
def _serve_kernel(world: World, request: int, at: int) -> None:
    kernel, value = world.kernels[world.tasks[world.current].kernel], world.value
    if request == codes.START_TIMER and _refers_to(world, codes.TIMER):
        if _require(world, value == value, codes.BAD_TIME):
            first = max(value, basics.local_time(world, kernel, world.now))
            world.value = world.extra
            _require(
                world, basics.start_timer(world, kernel, at, first, world.extra), codes.BAD_TIME
            )
    elif request == codes.STOP_TIMER and _refers_to(world, codes.TIMER):
        basics.disarm(world, at)
    elif request == codes.WRITE_LOG and _refers_to(world, codes.LOG):
        basics.note(world, codes.LOGGED, at, value)
    elif request == codes.PRINT_VALUE or request == codes.PRINT:
        what = codes.TEXT if request == codes.PRINT else codes.TEXT_VALUE
        basics.note(world, what, world.current, value)
    elif request >= codes.SET_SPEED:
        for cpu in range(kernel.first_cpu, kernel.first_cpu + kernel.cpu_count):
            queues.charge(world, cpu)
            basics.mark(world, cpu)
        if request == codes.SET_SPEED:
            if _require(world, 0.0 < value < inf, codes.BAD_VALUE):
                kernel.speed = value
        elif _require(world, abs(value) < inf, codes.BAD_VALUE):
            kernel.power = value
            kernel.idle_power = world.extra if abs(world.extra) < inf else kernel.idle_power


@compiled
def _migrate(world: World, index: int, cpu: int) -> None:
    task = world.tasks[index]
    is_queued = task.position != NOBODY
    if task.cpu != cpu:
        if is_queued:
            queues.withdraw(world, index, codes.READY)
        task.cpu = cpu
        if is_queued:
            queues.make_ready(world, index)


@compiled
def _change_task(world: World, request: int, index: int) -> None:
    task, value = world.tasks[index], world.value
    kernel = world.kernels[task.kernel]
    if request == codes.KILL:
        if index == world.current:
            task.doomed = 1
        else:
            jobs.kill(world, index)
    elif not _require(world, value == value, codes.BAD_VALUE):
        return
    elif request == codes.CREATE_JOB:
        own = world.kernels[world.tasks[world.current].kernel]
        if world.extra:
            jobs.release_at(world, index, basics.tick_of(world, own, value))
        elif _require(world, value >= 0.0, codes.BAD_TIME):
            jobs.release_at(world, index, basics.after(world, own, value))
    elif request == codes.SET_PRIORITY:
        task.priority = value
    elif request == codes.SET_PERIOD:
        # The release that is already planned stays.
        number = jobs.timer_of(task, codes.RELEASE_TIMER)
        timer = world.timers[number]
        if _require(world, basics.set_period(world, kernel, number, value), codes.BAD_TIME):
            task.period, timer.count, timer.offset, timer.offset_fraction = value, 0, timer.key, 0.0
    elif request == codes.SET_ABSOLUTE_DEADLINE:
        jobs.move_deadline(world, index, basics.tick_of(world, kernel, value))
    elif request == codes.SET_CPU:
        if _require(world, 0 <= value < kernel.cpu_count, codes.BAD_VALUE):
            _migrate(world, index, kernel.first_cpu + int(value))
    elif _require(world, value >= 0.0, codes.BAD_TIME):
        if request == codes.SET_DEADLINE:
            task.deadline = value
        else:
            task.budget = value
            basics.mark(world, task.cpu)
    queues.rekey(world, index)


@compiled
def _describe_task(world: World, request: int, index: int) -> float:
    task = world.tasks[index]
    if request == codes.PRIORITY:
        return task.priority
    if request == codes.PERIOD:
        return task.period
    if request == codes.DEADLINE:
        return task.deadline
    if request == codes.BUDGET:
        return task.budget
    if task.first_job == NOBODY:
        return nan
    if request == codes.EXECUTED:
        queues.charge(world, task.cpu)
        return task.executed / world.ticks_per_second
    job = world.jobs[task.first_job]
    tick = job.release if request == codes.RELEASE else job.deadline
    return inf if tick == NEVER else basics.local_time(world, world.kernels[task.kernel], tick)


@compiled
def _answer(world: World) -> None:
    request, at = world.request, world.reference % codes.KIND
    world.result = 0.0
    if world.failure:
        return
    if request < codes.START_TIMER:
        _serve_gate(world, request, at)
    elif request < codes.CREATE_JOB:
        _serve_kernel(world, request, at)
    elif request >= codes.SEND:
        if _refers_to(world, codes.NETWORK):
            world.serve_network(world, at)
    elif world.reference == NOBODY or _refers_to(world, codes.TASK):
        index = world.current if world.reference == NOBODY else at
        if request < codes.PRIORITY:
            _change_task(world, request, index)
        else:
            world.result = _describe_task(world, request, index)


@compiled
def serve(world: World) -> None:
    request, reference, value, extra = world.request, world.reference, world.value, world.extra
    _answer(world)
    if world.is_taping:
        call = basics.next_call(world)
        call.request, call.reference, call.value, call.extra = request, reference, value, extra
        call.result, call.fresh, call.stamp = world.result, world.fresh, world.stamp
        call.bits, call.priority, call.slot = world.bits, world.priority, world.slot
