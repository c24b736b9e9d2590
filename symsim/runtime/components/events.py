"""The pending events, by time and then by component, and what components ask of them.

The heap has four branches and holds the events themselves, so a long one misses the cache less.
A cancelled event stays until it comes to the top.
"""

from codegen.native.lanes import EPSILON, inf
from codegen.native.routine import compiled
from symsim import codes
from symsim.codes import NOBODY
from symsim.runtime.components.state import Event
from symsim.runtime.events.clocks import LAST_TICK, NEVER
from symsim.runtime.kernel.basics import fail, later
from symsim.runtime.kernel.state import World

MOST_TAGS = 64
LARGEST_BURST = 2**21  # Of events that one call adds.


@compiled
def _precedes(tick: int, component: int, other: Event) -> bool:
    return tick < other.tick or (tick == other.tick and component < other.component)


@compiled
def _copy(source: Event, target: Event) -> None:
    target.tick, target.component = source.tick, source.component
    target.tag, target.serial = source.tag, source.serial


@compiled
def push(world: World, tick: int, component: int, tag: int) -> None:
    events, at = world.events, world.event_count
    if at == len(events) or world.events_added >= LARGEST_BURST + world.allowance:
        fail(world, codes.TOO_MANY_EVENTS, world.current, 0.0)
        return
    world.event_count, world.serial = at + 1, world.serial + 1
    world.events_added += 1
    while at and _precedes(tick, component, events[(at - 1) >> 2]):
        _copy(events[(at - 1) >> 2], events[at])
        at = (at - 1) >> 2
    event = events[at]
    event.tick, event.component, event.tag, event.serial = tick, component, tag, world.serial


@compiled
def pop(world: World) -> None:
    events, count, at = world.events, world.event_count - 1, 0
    world.event_count, last = count, events[count]
    while 4 * at + 1 < count:
        best = 4 * at + 1
        for child in range(best + 1, min(best + 4, count)):
            if _precedes(events[child].tick, events[child].component, events[best]):
                best = child
        if not _precedes(events[best].tick, events[best].component, last):
            break
        _copy(events[best], events[at])
        at = best
    _copy(last, events[at])


@compiled
def next_tick(world: World) -> int:
    """Of the first event that is not cancelled, which is then at the top."""
    while world.event_count:
        event = world.events[0]
        if event.tag < 0 or event.serial > world.tags[event.tag].cancelled:
            return event.tick
        pop(world)
    return NEVER


@compiled
def _find_tag(world: World, number: int, value: float) -> int:
    first = number * MOST_TAGS
    for at in range(first, first + world.components[number].tag_count):
        if world.tags[at].value == value:
            return at
    return NOBODY


@compiled
def _tick_at(world: World, time: float) -> int:
    """NOBODY for a time that has passed."""
    now, rate = world.now / world.ticks_per_second, world.ticks_per_second
    if time > now:
        return max(int(time * rate + 0.5), world.now) if time * rate < LAST_TICK else NEVER
    return world.now if now - time <= max(0.5 / rate, 4 * EPSILON * now) else NOBODY


@compiled
def _schedule(world: World, number: int, time: float, delay: float) -> None:
    component, tick = world.components[number], world.now
    if time != codes.ABSENT:
        tick = _tick_at(world, time + delay)
    elif delay != 0.0:
        tick = later(world, delay * world.ticks_per_second) if delay > 0.0 else NOBODY
    tag = _find_tag(world, number, world.priority)
    if tick == NOBODY:
        start = world.now / world.ticks_per_second if time == codes.ABSENT else time
        fail(world, codes.PAST_EVENT, world.current, start + delay)
    elif not component.hooks & 1 << codes.ON_EVENT:
        fail(world, codes.NO_HOOK, world.current, world.reference)
    elif tag == NOBODY and component.tag_count == MOST_TAGS:
        fail(world, codes.TOO_MANY_TAGS, world.current, world.priority)
    elif tick == NEVER:
        world.is_cut_short |= time + delay < inf
    else:
        if tag == NOBODY:
            tag = number * MOST_TAGS + component.tag_count
            component.tag_count += 1
            new = world.tags[tag]
            new.value, new.cancelled, new.due_in = world.priority, 0, 0
        push(world, tick, number, tag)


@compiled
def serve_component(world: World) -> None:
    """The tag is in `priority`. If it is absent, any is meant."""
    number, request, value = world.acting, world.request, world.priority
    if world.reference != NOBODY:
        if world.reference // codes.KIND != codes.COMPONENT:
            fail(world, codes.WRONG_KIND, world.current, codes.COMPONENT)
            return
        number = world.reference % codes.KIND
    if request == codes.SCHEDULE:
        _schedule(world, number, world.value, world.extra)
        return
    component, world.result = world.components[number], 0.0
    for at in range(number * MOST_TAGS, number * MOST_TAGS + component.tag_count):
        tag = world.tags[at]
        if tag.value == value or value == codes.ABSENT:
            if request == codes.CANCEL:
                tag.cancelled = world.serial
            elif tag.due_in == component.calls:
                world.result = 1.0
