"""The lines of kernels, components and networks. A task shows one of its jobs, in order."""

from collections.abc import Iterator, Sequence
from typing import Any

import sympy as sp

from codegen.symbolic.terms import Variable
from symsim import codes
from symsim.compiler.display import folding, forms
from symsim.compiler.display.forms import Line, Words, words
from symsim.compiler.display.jobs import Wording, arranged, condition, element
from symsim.compiler.display.reading import Reading, clock
from symsim.compiler.hierarchy import Scope
from symsim.compiler.tasks.symbolic.job import Effect, Job, Opaque, State
from symsim.compiler.tasks.symbolic.slots import Slots
from symsim.compiler.tasks.symbolic.trace import job_of
from symsim.realtime.specs import KernelSpec, TaskSpec, kernel_spec
from symsim.taskcode.code import NameOf

# What the waits that have a time say.
_TIMED = {"execute": "executes for {}", "sleep": "sleeps for {}", "sleep_until": "sleeps until {}"}
_WAITS = {"listen": "a message on {}", "fetch": "an item in {}", "take": "{}", "wait": "{}"}
_PUTS = {"send": "sends {} on {}", "post": "posts {} to {}", "log": "logs {} in {}"}
_PUTS |= {"try_post": "posts {} to {} if there is room"}


def device_lines(scope: Scope, reading: Reading) -> Iterator[Line]:
    """Called once for each scope that has a kernel, hidden or not. The lines keep their order."""
    spec, path = kernel_spec(scope.definition), scope.source.block
    assert spec is not None
    if spec.role != "kernel":
        for name in dict.fromkeys([*spec.channels, *spec.results]):
            signal = reading.symbol(scope.nodes[scope.prefix + name])
            yield Line(path, None, words("{} is set by a {}", signal, scope.source.kind))
        return
    assert reading.graph.realtime
    numbers = (i for i, task in enumerate(reading.graph.realtime.tasks) if task.kernel == path)
    for task, number in zip(spec.tasks, numbers, strict=True):
        job, under = job_of(reading.graph, number), (_heading(scope, spec, task, reading),)
        rows = _refusal(job) if isinstance(job, Opaque) else _Rows(job, scope, reading).all()
        yield from (Line(job.name, left, right, under, notes) for left, right, notes in rows)


Row = tuple[sp.Basic | None, sp.Basic, tuple[sp.Basic, ...]]


def _joined(parts: Sequence[Words], between: str) -> Words:
    template = between.join(part.template for part in parts)
    return words(template, *(value for part in parts for value in part.args[1:]))


def _heading(scope: Scope, spec: KernelSpec, task: TaskSpec, reading: Reading) -> Words:
    def shown(expr: sp.Expr) -> sp.Expr:
        return reading.expr(expr, scope)

    causes = [clock(shown(task.period), shown(task.offset))] if task.period is not sp.oo else []
    causes += [words("at t = {}", shown(time)) for time in task.releases]
    for rule in scope.definition.rules:
        if rule.updates[0].target == task.trigger:
            causes += filter(None, [reading.heading(rule.trigger, scope)])
    if task.listens:
        source = (
            task.listens
            if isinstance(task.listens, str)
            else task.listens.name or task.listens.kernel
        )
        causes.append(words("when something arrives in {}", source))
    for name, (kind, _, options) in spec.objects.items():
        if kind == "timer" and getattr(options["target"], "name", options["target"]) == task.name:
            period, first = shown(options["period"]), shown(options["first"])
            is_periodic = sp.oo not in (period, first)
            causes.append(clock(period, first) if is_periodic else words("when {} fires", name))
    kind = "handler" if task.is_handler else "task"
    name = words(kind + " {}", f"{scope.source.block}.{task.name}")
    return _joined([name, _joined(causes or [words("when it is started")], " and ")], ", ")


def _refusal(task: Opaque) -> Iterator[Row]:
    yield None, words("has no equations, since it {} ({})", task.reason, str(task.line)), ()
    for verb, names in (("reads", task.reads), ("writes", task.writes)):
        if names:
            yield (
                None,
                _joined(
                    [words(verb + " {}", names[0]), *(words("{}", x) for x in names[1:])], ", "
                ),
                (),
            )


class _Rows:
    def __init__(self, job: Job, scope: Scope, reading: Reading) -> None:
        graph = reading.graph
        assert graph.realtime
        self._job, self._realtime = job, graph.realtime
        self._wording = Wording(job, graph, {*graph.signals, *graph.settings, "t"})
        # Whether a signal that is read now still has the value that it had as the job began.
        self._is_at_start = True
        self._written = {
            x for effect in job.effects if effect.kind == "write" for x in effect.signals
        }
        self._stored = {effect.target for effect in job.effects if effect.kind == "store"}
        self._channels: dict[str, tuple[sp.Expr, bool]] = {}
        slots = Slots(graph, job.number)
        for number, value in enumerate(slots.info.code.values):
            if slots.slots[number].kind.endswith("Channel"):
                channel, is_name = slots.channel(number), isinstance(value, NameOf)
                shown = (
                    reading.symbol(scope.nodes[scope.prefix + value.name])
                    if is_name
                    else reading.expr(value, scope)
                )
                is_written = any(
                    graph.realtime.outputs[i] in self._written for i in channel.outputs
                )
                self._channels[channel.name] = shown, is_written

    def all(self) -> Iterator[Row]:
        job, wording, constants = self._job, self._wording, list[Row]()
        waiting = [
            state
            for state in job.states
            if forms.Sample(wording.states[state], 1) not in wording.symbols.values()
        ]
        for number, segment in enumerate(job.segments):
            for step in segment.steps:
                if isinstance(step, Effect):
                    yield from self._with_asides(self._effect(step))
                elif step in wording.symbols:
                    rows = self._with_asides([(wording.symbols[step], wording.meaning(step), ())])
                    if isinstance(wording.symbols[step], forms.Constant):
                        constants += rows
                    else:
                        yield from rows
            for state in [each for each in waiting if _is_final(each, job, number)]:
                waiting.remove(state)
                new = wording.array(state.whole, state.new, state.shape)
                yield from self._with_asides([(forms.Sample(wording.states[state], 1), new, ())])
            if segment.wait:
                self._is_at_start = False
                yield from self._with_asides(self._effect(segment.wait))
        yield from constants
        for identity in wording.identities.values():
            yield None, words("{} is the identity matrix", identity), ()
        for state, symbol in wording.states.items():
            initial = wording.array(None, state.initial, state.shape)
            yield None, words("{} starts as {}", symbol, initial), self._members(state)

    def _members(self, state: State) -> tuple[sp.Basic, ...]:
        if not (choices := state.choices):
            return ()
        is_value = choices.is_int or choices.is_held_by_value
        pairs = (
            (value if is_value else i, name) for i, (name, value) in enumerate(choices.members)
        )
        return tuple(words("{} is {}", number, name) for number, name in pairs)

    def _with_asides(self, rows: Sequence[Row]) -> list[Row]:
        asides, self._wording.asides = self._wording.asides, []
        return [*((left, right, ()) for left, right in asides), *rows]

    def _fresh(self, effect: Effect, variables: Sequence[Variable], name: str = "") -> sp.Expr:
        """A symbol for each result, or one for a whole array."""
        wording, prefix = self._wording, f"{self._job.name}."
        names = [name or each.name.removeprefix(prefix) for each in variables]
        stems = {each.partition("[")[0] for each in names}
        if variables is effect.results and len(stems) == 1:
            symbol = forms.Sample(forms.signal(wording.unique(stems.pop().rpartition(".")[2])), 0)
            wording.bind(
                effect,
                symbol,
                variables,
                effect.shape if effect.shape != (1,) or effect.kind == "read" else (),
            )
            return symbol
        symbols = [
            forms.Sample(forms.signal(wording.unique(x.rpartition(".")[2])), 0) for x in names
        ]
        for symbol, variable in zip(symbols, variables, strict=True):
            wording.bind(None, symbol, [variable], ())
        return sp.Tuple(*symbols) if symbols[1:] else symbols[0]

    def _effect(self, effect: Effect) -> list[Row]:
        when = self._wording.value(effect.when)
        notes = () if when == 1 else (words("if {}", condition(when)),)
        if not (sides := self._sides(effect)):
            return []
        answers = [(self._fresh(effect, [x]), name) for name, x in effect.answers.items()]
        notes += tuple(
            words(
                "with {} = 1 if that succeeds" if name == "done" else "with {} for its " + name, x
            )
            for x, name in answers
        )
        return [(*sides, notes)]

    def _places(self, effect: Effect) -> list[sp.Expr]:
        shape = self._realtime.variables[effect.target].shape
        return [element(forms.signal(effect.target), shape, place) for place in effect.places]

    def _sides(self, effect: Effect) -> tuple[sp.Basic | None, sp.Basic] | None:
        wording, kind, target = self._wording, effect.kind, effect.target
        given = {name: wording.value(value) for name, value in effect.arguments.items()}
        values: Any = effect.values and wording.array(effect.whole, effect.values, effect.shape)
        if kind == "read":
            signal, is_written = self._channels[target]
            if self._is_at_start and not is_written:
                wording.bind(effect, _at_tick(signal), effect.results, effect.shape)
                return None
            name = f"{effect.results[0].name.rpartition('.')[2].partition('[')[0]}_read"
            return self._fresh(effect, effect.results, name), words("{} at this moment", signal)
        if kind == "load":
            if self._is_at_start and target not in self._stored:
                for place, result in zip(self._places(effect), effect.results, strict=True):
                    wording.bind(None, forms.Sample(place, 0), [result], ())
                return None
            places = arranged(self._places(effect), effect.shape if effect.places[1:] else ())
            name = f"{target.rpartition('.')[2]}_read"
            return self._fresh(effect, effect.results, name), words("{} at this moment", places)
        if kind == "store":
            return forms.Sample(self._places(effect)[0], 0), wording.value(effect.values[0])
        if kind in ("write", "toggle"):
            self._is_at_start = False
            if kind == "toggle":
                return None, words("steps {}", target.rpartition(".")[2].removesuffix(" step"))
            return _at_tick(self._channels[target][0]), values
        if kind in _TIMED:
            (time,) = given.values()
            return None, words(_TIMED[kind] + " s" * time.is_number, time)
        if kind in _WAITS:
            return None, words("waits for " + _WAITS[kind], target)
        if kind in _PUTS:
            receivers = [self._object(given["to"])] if "to" in given else []
            return None, words(_PUTS[kind] + " to {}" * len(receivers), values, target, *receivers)
        if kind in ("receive", "retrieve", "try_fetch"):
            return None, words("takes {} from {}", self._fresh(effect, effect.results), target)
        if kind == "draw":
            return self._fresh(effect, effect.results, "noise"), _distribution(target, given)
        if kind == "raise":
            return None, words("fails")
        if kind == "now":
            return self._fresh(effect, effect.results), words("the kernel's time at this moment")
        call = sp.Function(kind)(
            *[forms.Label(target)] * bool(target), *map(self._object, given.values())
        )
        return (
            (self._fresh(effect, effect.results), call)
            if effect.results
            else (None, words("calls {}", call))
        )

    def _object(self, code: sp.Expr) -> sp.Expr:
        referent = (
            self._realtime.referents.get(int(code))
            if code.is_Integer and code >= codes.KIND
            else None
        )
        return forms.Label(referent[0]) if referent else code


def _at_tick(signal: sp.Expr) -> sp.Expr:
    marked = folding.sampled(signal)
    return forms.Sample(signal, 0) if signal.is_Symbol and marked == signal else marked


def _is_final(state: State, job: Job, number: int) -> bool:
    """Whether it has its new value by the end of this segment."""
    pairs = list(zip(state.old, state.new, strict=True))
    return all(each.state[old] == new for each in job.segments[number:] for old, new in pairs)


def _distribution(name: str, given: dict[str, sp.Expr]) -> sp.Basic:
    zero, one = sp.S.Zero, sp.S.One
    if name in ("normal", "standard_normal"):
        variance = folding.power(given.get("scale", one), sp.Integer(2))
        return forms.Normal(given.get("loc", zero), variance)
    if name in ("uniform", "random"):
        return forms.Uniform(given.get("low", zero), given.get("high", one))
    return words("a draw of {}", sp.Function(name)(*given.values()))
