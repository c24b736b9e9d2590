"""The model: a graph of blocks that is built one call at a time."""

import inspect
import secrets
from collections.abc import Mapping
from typing import Any, Self

import sympy as sp

from symsim.codes import POLICIES
from symsim.errors import Line, listing, mistake, unknown, users_line
from symsim.model.arguments import freeze_argument
from symsim.model.block import Block, WithFields, describe
from symsim.model.definition import Child, Definition, Equation, Port, Role, Rule
from symsim.model.expressions import (
    Expression,
    Numbers,
    Signal,
    as_real,
    constant,
    expression,
    is_real,
    resolution,
    t,
)
from symsim.model.handles import Operand
from symsim.model.metrics import Measure
from symsim.model.triggers import Trigger

RESERVED = ("t", "status", "replica")


class Handle(Operand):
    """A block, subsystem, port, parameter or event of a model.

    In an expression a block's handle stands for its only output, and as the target of a
    connection for its only input. ``handle.name`` and ``handle["name"]`` reach what is inside.
    """

    def __init__(self, owner: int, path: str, item: Definition | Port, shown: str = "") -> None:
        self._owner, self._path, self._item, self._shown = owner, path, item, shown or path
        self._symbol: Signal | None = None

    def __repr__(self) -> str:
        return self._path

    def __dir__(self) -> list[str]:
        return [*self._inner_names(), *(name for name in dir(type(self)) if name[0] != "_")]

    def _inner_names(self) -> list[str]:
        item = self._item
        if isinstance(item, Port):
            return list(item.record.spans) if item.record else []
        return [name for name in (*item.ports, *item.children) if name[0] != " "]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "diff" and name not in self._inner_names():
            raise self._refusal("sympy would take it for a constant", f"Write ss.der({self!r}).")
        record = self._item.record if isinstance(self._item, Port) else None
        if record and (span := record.spans.get(name)):
            return (
                self
                if record.words == 1
                else self[span if span.stop > span.start + 1 else span.start]
            )
        return self._inside(name)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        handle = self
        for name in key.split("."):
            handle = handle._inside(name)
        return handle

    def _inside(self, name: str) -> "Handle":
        item, path = self._item, f"{self._path}.{name}"
        if isinstance(item, Definition) and name in item.children and name not in item.ports:
            return Handle(self._owner, path, item.children[name].definition)
        if isinstance(item, Definition) and name in item.ports:
            is_main = item.owner is None and item.results() == [name]
            return Handle(self._owner, path, item.ports[name], self._path if is_main else path)
        raise unknown("port", name, self._inner_names(), f" in {self._path!r}")

    def _only(self, names: list[str], kind: str) -> "Handle":
        if len(names) == 1:
            return self._inside(names[0])
        if not names:
            raise mistake(f"{self._path!r} has no {kind}", "")
        mend = f"Name one of {listing(names)}, as in {self._path}.{names[0]}."
        raise mistake(f"{self._path!r} has more than one {kind}", mend)

    def _result(self) -> "Handle":
        item = self._item
        return self._only(item.results(), "output") if isinstance(item, Definition) else self

    def _target(self) -> "Handle":
        item = self._item
        return self._only(item.targets(), "input") if isinstance(item, Definition) else self

    def _sympy_(self) -> Signal:
        if self._symbol is None:
            self._symbol = Signal(self._result()._shown, self._owner)
        return self._symbol


def path_of(handle: Handle, owner: int, as_signal: bool = False) -> str:
    if handle._owner != owner:
        raise mistake(
            f"{handle!r} is a handle of another model", "Use one of this model, or a name."
        )
    if as_signal:
        handle._result()
    return handle._path


class Device:
    """What is run by the kernels' engine and not by equations, such as a kernel or a network."""

    _arguments: dict[str, Any]  # What it was made with, by name.

    def __new__(cls, *args: Any, **options: Any) -> Self:
        device = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        given = dict(zip(names, args, strict=False)) | options
        vars(device)["_arguments"] = freeze_argument(given)
        return device

    def _install(self, diagram: "Diagram", name: str) -> Handle:
        raise NotImplementedError


class Diagram:
    """The part of `symsim.Model` that records what the user declares."""

    def __init__(self, name: str = "model", *, resolution: float = 1e-12) -> None:
        if not is_real(resolution) or not 1e-18 <= resolution <= 1e9:
            raise mistake(f"The resolution is {resolution!r}", "Give seconds, from 1e-18 to 1e9.")
        self.name, self.resolution = str(name), float(resolution)
        self._owner = secrets.randbits(62)
        self._definition = Definition(self.name, self._owner)
        self._frozen: Definition | None = None
        self._devices: dict[str, Handle] = {}
        self._lines: dict[tuple[str, str], Line] = {}

    def __getitem__(self, path: str) -> Any:
        """The handle of a block, port or parameter, by its path. A loaded model has no others."""
        name, _, inner = str(path).partition(".")
        children, ports = self._definition.children, self._definition.ports
        if name in self._devices:
            handle = self._devices[name]
        elif name in children and (inner or name not in ports):
            handle = Handle(self._owner, name, children[name].definition)
        elif name in ports:
            handle = Handle(self._owner, name, ports[name])
        else:
            raise unknown("block or parameter", name, [*children, *ports], f" in {self.name!r}")
        return handle[inner] if inner else handle

    def param(self, name: str, default: Expression, *, dtype: type = float) -> Handle:
        """Declare a number or an array that runs and sweeps can change with no compilation.

        The name of a scheduling policy makes a parameter for `Kernel`.
        """
        if isinstance(default, str) and default in POLICIES:
            default, dtype = POLICIES.index(default), str
        value = expression(default, f"Parameter {name!r}")
        if constant(value) is None:
            mend = "Give a number. An expression of parameters can be used as it is."
            raise mistake(f"Parameter {name!r} has the default {value}", mend)
        self._claim(name, "signal", "column")
        return self._add_port(name, Port(Role.PARAMETER, value, users_line(), dtype=dtype))

    def input(self, name: str, default: Expression = None, *, size: int | None = None) -> Handle:
        """Declare an input of this model, for use as a subsystem."""
        value = None if default is None else self._own(default, f"The default of {name!r}")
        self._claim(name, "signal")
        return self._add_port(name, Port(Role.INPUT, value, users_line(), size))

    def output(self, name: str, source: Expression) -> Handle:
        """Give an expression a name. In a subsystem it is an output."""
        value = self._own(source, f"Output {name!r}")
        if (
            isinstance(source, Handle)
            and source._path == name
            and name not in self._definition.ports
        ):
            # A block may lend its name to the output that it drives.
            value = Signal(source._result()._path, self._owner)
            del self._lines["signal", name]
        self._claim(name, "signal")
        self._definition.equations[name] = Equation(name, value, users_line())
        return self._add_port(name, Port(Role.OUTPUT, sp.S.Zero, users_line()))

    def add(
        self,
        name: str,
        block: Any,
        *,
        params: Mapping[str, Expression] | None = None,
        trigger: Trigger | None = None,
        enable: Expression = None,
        reset: bool = False,
        period: Expression = None,
        offset: Expression = None,
        index: int | None = None,
    ) -> Any:
        """Copy in a block, component, kernel, network, model, or python-control or SciPy system.

        Parameters
        ----------
        params
            Values for its parameters: numbers, or expressions of this model's parameters.
        trigger
            Run it only at these moments, in place of its own clocks, and hold its outputs.
        enable
            Run it only while this condition holds, or this signal is positive. Otherwise its
            states and outputs are held.
        reset
            Return its states to their initial values when it is disabled.
        period, offset
            When a component's `on_step` runs.
        index
            A component's place in the order within an instant; by default 0, 1, ... as added.
        """
        timing = {"period": period, "offset": offset, "index": index}
        timing = {key: value for key, value in timing.items() if value is not None}
        if timing and not (isinstance(block, Device) and isinstance(block, WithFields)):
            mend = "That is for an ss.Component. A sampled block takes its period itself."
            raise mistake(f"{name!r} is added with {min(timing)}=", mend)
        if isinstance(block, Device):
            handle = block._install(self, name, **timing)
            if isinstance(handle._item, Definition) and handle._item.kernel:
                handle._item.kernel.arguments = block._arguments
        else:
            handle = Handle(self._owner, name, self._describe(block, name))
        definition = handle._item
        assert isinstance(definition, Definition)
        values = {}
        for key, value in (params or {}).items():
            port = handle[key]._item
            if not isinstance(port, Port) or port.role not in (Role.PARAMETER, Role.CONSTANT):
                raise mistake(f"{key!r} is not a parameter of {name!r}", "Connect it instead.")
            values[key] = self._own(value, f"Parameter {key!r} of {name!r}")
        if trigger is not None:
            self._check_trigger(trigger, repr(name))
        if enable is not None:
            enable = self._own(enable, f"The enabling signal of {name!r}")
        elif reset:
            raise mistake(f"{name!r} is never disabled, so it is never reset", "Give enable= too.")
        self._claim(name, "signal")
        child = Child(definition, users_line(), values, trigger, enable, reset)
        self._definition.children[name] = child
        if isinstance(block, Device):
            self._devices[name] = handle
        return handle

    def connect(self, source: Expression, target: Handle) -> None:
        """Drive an input with a handle, a number, an expression, or a list that joins them."""
        port = self._handle(target, "The target of a connection")._target()
        path = port._path
        if not isinstance(port._item, Port) or port._item.role is not Role.INPUT or "." not in path:
            mend = "Write m.connect(source, target), with a block or one of its inputs last."
            raise mistake(f"{path!r} is not an input of a block", mend)
        if path.count(".") > 1:
            mend = "Give the subsystem an input with .input(), and connect to that."
            raise mistake(f"{path!r} lies inside a subsystem", mend)
        value = self._own(source, f"The source of {path!r}")
        if earlier := self._definition.equations.get(path):
            mend = f"It is connected at {earlier.line}. To add two signals, connect their sum."
            raise mistake(f"Input {path!r} is driven twice", mend)
        self._frozen = None
        self._definition.equations[path] = Equation(path, value, users_line())

    def when(
        self,
        name: str,
        trigger: Trigger,
        updates: Mapping[Handle, Expression] | None = None,
        *,
        stop: bool = False,
    ) -> Handle:
        """Declare an event, which may change states and end the run.

        All new values are computed from the values before the event. The handle has the signals
        `count`, and `time` for the latest occurrence (NaN before the first).
        """
        self._check_trigger(trigger, f"event {name!r}")
        line, equations = users_line(), []
        if not isinstance(updates, Mapping | None):
            raise mistake(f"Event {name!r} has no dictionary of updates", "Write {state: value}.")
        for target, value in (updates or {}).items():
            state = self._handle(target, f"What event {name!r} sets")._result()
            if not isinstance(state._item, Port) or state._item.role is not Role.STATE:
                raise mistake(f"Event {name!r} sets {target!r}", "An event can only set states.")
            equations.append(Equation(state._path, self._own(value, f"Event {name!r}"), line))
        self._claim(name, "signal")
        tally = Definition("event")
        tally.ports["count"] = Port(Role.STATE, sp.S.Zero, line)
        tally.ports["time"] = Port(Role.STATE, sp.nan, line)
        self._definition.children[name] = Child(tally, line, {})
        self._definition.rules.append(Rule(trigger, tuple(equations), line, name, bool(stop)))
        return Handle(self._owner, name, tally)

    def metric(self, name: str, value: Expression) -> None:
        """Declare a figure of each run, made of `final`, `integral`, `mean` and the like."""
        expr = self._own(value, f"Metric {name!r}", measures=True)
        self._claim(name, "column")
        self._definition.metrics[name] = Equation(name, expr, users_line())

    def _snapshot(self) -> Definition:
        self._frozen = self._frozen or self._definition.copy()
        return self._frozen

    def _add_port(self, name: str, port: Port) -> Handle:
        self._definition.ports[name] = port
        return Handle(self._owner, name, port)

    @staticmethod
    def _check_name(name: str) -> None:
        if not isinstance(name, str) or not name.strip() or set(name) & set(".[]"):
            mend = "A name is text without dots or square brackets, which are for paths."
            raise mistake(f"{name!r} cannot be a name", mend)

    def _claim(self, name: str, *namespaces: str) -> None:
        """Signals share one namespace. Parameters and metrics, the columns of a sweep, another."""
        self._check_name(name)
        if name == "t" or (name in RESERVED and "column" in namespaces):
            raise mistake(f"The name {name!r} is reserved", "Choose another.")
        for namespace in namespaces:
            if earlier := self._lines.get((namespace, name)):
                mend = f"It was given at {earlier}. Choose another."
                raise mistake(f"The name {name!r} is used twice in model {self.name!r}", mend)
        self._lines |= {(namespace, name): users_line() for namespace in namespaces}
        self._frozen = None

    def _describe(self, block: Any, name: str) -> Definition:
        if isinstance(block, Diagram):
            return block._snapshot()
        if isinstance(block, Definition):
            return block
        if not isinstance(block, Block):
            mend = "Add a block, such as blocks.Gain(2), or a model."
            if isinstance(block, type):
                mend = f"Make one first: {block.__name__}()."
            raise mistake(f"{name!r} is {block!r:.60}, which is not a block", mend)
        definition = describe(block, name)
        equations = [*definition.equations.values(), *definition.derivatives.values()]
        equations += [update for rule in definition.rules for update in rule.updates]
        exprs = [equation.value for equation in equations]
        exprs += [arg for rule in definition.rules for arg in rule.trigger.args]
        exprs += [port.value for port in definition.ports.values() if port.value is not None]
        for expr in exprs:
            self._own(expr, f"{name!r} ({definition.kind})", definition.symbols)
        return definition

    def _handle(self, handle: Any, what: str) -> Handle:
        if not isinstance(handle, Handle):
            mend = "Use the handle that m.add returned, or one of its ports, as a whole."
            raise mistake(f"{what} is {handle!r:.60}", mend)
        if handle._owner != self._owner:
            raise self._foreign(what, handle._path)
        return handle

    def _check_trigger(self, trigger: Any, whose: str) -> None:
        if not isinstance(trigger, Trigger):
            mend = "Use ss.rises(x), ss.falls(x), ss.crosses(x) or ss.every(period)."
            raise mistake(f"The trigger of {whose} is {trigger!r:.60}", mend)
        for arg in trigger.args:
            self._own(arg, f"The trigger of {whose}")

    def _own(
        self, value: Expression, what: str, local: Any = (), measures: bool = False
    ) -> sp.Expr:
        """The value in sympy, if it is made of this model's symbols only."""
        expr = as_real(expression(value, what)) if value is not sp.nan else value
        for symbol in expr.free_symbols:
            if isinstance(symbol, Signal) and symbol.owner != self._owner:
                raise self._foreign(what, symbol.name)
            if not (isinstance(symbol, Signal | Numbers) or symbol in (t, resolution, *local)):
                mend = "Use ss.t." if symbol.name == "t" else "Declare it with m.param."
                raise mistake(f"{what} uses the sympy symbol {symbol.name!r}", mend)
        if not measures and expr.args and expr.has(Measure):
            raise mistake(f"{what} uses a figure of the whole run", "Those belong in m.metric.")
        return expr

    def _foreign(self, what: str, name: str) -> Exception:
        mend = f"Use a handle of {self.name!r}. Values enter a subsystem by its inputs and params=."
        return mistake(f"{what} uses {name!r}, a handle of another model", mend)
