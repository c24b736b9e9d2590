"""Freezes a task's code when it is declared.

Each value that the code takes from around it becomes a numbered slot, and each call of ``rt``
becomes a call of the runtime. So tasks that differ only in their values have equal code.
"""

import ast
import enum
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symsim.codes import HOOKS
from symsim.errors import Line, ModelError, mistake
from symsim.model.arguments import Function, Recalled, freeze_argument
from symsim.model.definition import Definition, Role
from symsim.model.diagram import Handle
from symsim.model.expressions import is_real
from symsim.model.handles import Operand
from symsim.model.objects import KernelObject
from symsim.model.payloads import Payload
from symsim.taskcode import introspection


class Token(enum.Enum):
    """An argument that exists only for the compiler."""

    RT = "rt"
    STATE = "the state"
    JOB = "the job"
    CTX = "ctx"


@dataclass(eq=False)
class StateField:
    initial: Any


@dataclass(eq=False)
class Member(StateField):
    """A field of a component. `initial` is its signal, or the array that it starts as."""

    name: str
    role: Role
    dtype: type
    record: Payload | None
    mark: StateField | None  # Set when an input has changed, or an event has been written.


@dataclass(eq=False)
class Self:
    component: Any
    members: dict[str, Member]


class NameOf(NamedTuple):
    """An object of the task's kernel, which may be declared later."""

    name: str
    line: Line


class Text(NamedTuple):
    """One piece of what a call of `print` writes: a string, or a value with its format."""

    literal: str | None
    spec: str = ""


@dataclass
class Code:
    """`functions` has the helpers first and the task's own last."""

    whose: str
    own: Callable[[Any, str], sp.Expr]
    functions: list[ast.FunctionDef] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    texts: list[list[Text]] = field(default_factory=list)
    state: dict[str, StateField] = field(default_factory=dict)
    records: dict[Payload, None] = field(default_factory=dict)  # Those that it makes.
    # For a model's file: the functions that were given, a digest of each that was reached, and
    # what each of those took from around it.
    given: list[Function] = field(default_factory=list)
    args: list[str] = field(default_factory=list)
    has_state: bool = False
    is_segmented: bool = False
    sources: list[str] = field(default_factory=list)
    taken: list[dict[str, Any]] = field(default_factory=list)
    recalled: Recalled | None = None
    reading: set[str] = field(default_factory=set)  # The helpers that read signals.
    helpers: dict[Any, str | None] = field(default_factory=dict)
    kept: list[Any] = field(default_factory=list)  # What `helpers` knows by its id.
    slots: dict[Any, int] = field(default_factory=dict)

    def refusal(self, what: str, mend: str, line: Line | None = None) -> ModelError:
        return mistake(f"{self.whose} {what}", mend, line)

    def slot(self, value: Any, origin: Any) -> str:
        """`origin` tells values apart by where they come from, never by what they are."""
        if origin not in self.slots:
            self.slots[origin] = len(self.values)
            self.values.append(value)
        return f"_slot{self.slots[origin]}"

    def frozen(self, value: Any, what: str, line: Line | None) -> Any:
        """A copy that a slot can hold, or None."""
        if isinstance(value, KernelObject | StateField | NameOf):
            return freeze_argument(value) if isinstance(value, KernelObject) else value
        if reference := device(value, "kernel", "network"):
            return reference
        if isinstance(value, Operand | sp.Basic):
            return self.own(value, f"{self.whose} ({what})")
        if isinstance(value, int) and abs(value) > 2**53:
            raise self.refusal(f"uses {what}, a whole number above 2**53", "Use a float.", line)
        if (
            isinstance(value, np.generic | np.ndarray | list | range)
            and np.asarray(value, object).size
        ):
            if isinstance(value, list) and not all(
                is_real(item) for item in np.asarray(value, object).flat
            ):
                return None
            array = np.array(value)
            return array if array.dtype.kind in "biufc" else None
        if isinstance(value, bool | complex):
            return np.array(value)
        return (int(value) if isinstance(value, int) else float(value)) if is_real(value) else None


def device(value: Any, *roles: str) -> KernelObject | None:
    """What stands in code for the handle of a kernel with one of these roles."""
    item = value._item if isinstance(value, Handle) else None
    if isinstance(item, Definition) and item.kernel and item.kernel.role in roles:
        return KernelObject(value._owner, value._path, item.kernel.role, "")
    return None


def task(
    function: Any,
    whose: str,
    state: Mapping[str, Any] | None,
    args: Mapping[str, Any] | None,
    segments: bool,
    own: Callable[[Any, str], sp.Expr],
) -> Code:
    code = Code(whose, own, has_state=state is not None, is_segmented=bool(segments))
    for name, value in (state or {}).items():
        is_number = isinstance(value, int | float | list) and not isinstance(
            value, np.generic | bool
        )
        initial = code.frozen(value, f"state {name!r}", None)
        if not isinstance(initial, np.ndarray | sp.Expr | int | float):
            raise code.refusal(f"has the state {name}={value!r:.60}", "Give a number or an array.")
        code.state[name] = StateField(
            np.asarray(initial, float) if is_number and initial is not None else initial
        )
    leading = [Token.RT, *[None] * segments, *[Token.STATE] * (state is not None)]
    _rewrite(code, function, leading, args or {}, "segment" if segments else "task", False)
    return _finished(code)


def policy(function: Any, whose: str, own: Callable[[Any, str], sp.Expr]) -> Code:
    code = Code(whose, own)
    _rewrite(code, function, [Token.JOB], {}, "function", False)
    return _finished(code)


def function(
    function: Any,
    whose: str,
    args: Mapping[str, Any],
    own: Callable[[Any, str], sp.Expr],
    given: Sequence[str],
) -> Code:
    """One that takes no time and returns a number. `given` is source for what follows ``rt``."""
    code = Code(whose, own)
    name = _rewrite(code, function, [Token.RT, *[None] * len(given)], args, "function", True)
    return _with_entry(code, [f"return 1.0 * {name}({', '.join(['rt', *given])})"])


def component(
    this: Self, hooks: Sequence[str], whose: str, own: Callable[[Any, str], sp.Expr]
) -> Code:
    """One function, which calls the hooks whose bits are set in `rt.hooks`."""
    code, lines = Code(whose, own, recalled=getattr(this.component, "_recalled", None)), []
    for member in this.members.values():
        for each in filter(None, (member, member.mark)):
            code.slot(each, each)
    for hook in hooks:
        method = getattr(type(this.component), hook, None)
        name = _rewrite(code, method, [this, Token.CTX], {}, "component", True)
        lines.append(f"if rt.hooks & {1 << HOOKS.index(hook)}: {name}(rt)")
    return _with_entry(code, lines)


def _rewrite(
    code: Code, given: Any, leading: list[Any], args: Mapping[str, Any], role: str, is_called: bool
) -> str:
    from symsim.taskcode.rewrite import Rewriter

    if isinstance(given, Recalled):
        code.recalled, given = given, given.function
    function = _own_function(code, given)
    code.given, code.args = [*code.given, freeze_argument(function)], list(args)
    return Rewriter(code, function, _bindings(code, function, leading, args), role, is_called).add()


def _with_entry(code: Code, lines: list[str]) -> Code:
    entry = ast.parse("\n    ".join(["def task(rt):", *lines])).body[0]
    assert isinstance(entry, ast.FunctionDef)
    code.functions.append(entry)
    code.files.append("<entry>")
    return _finished(code)


def _finished(code: Code) -> Code:
    # They hold on to the user's whole namespace.
    for table in (code.slots, code.helpers, code.kept):
        table.clear()
    code.recalled = None
    return code


def _own_function(code: Code, given: Any) -> types.FunctionType:
    if function := introspection.plain_function(given):
        return function
    raise code.refusal(f"is {given!r:.60}", "Give a plain function. Pass it values with args=.")


def _bindings(
    code: Code, function: Any, leading: list[Any], args: Mapping[str, Any]
) -> dict[str, Any]:
    try:
        bound = inspect.signature(function).bind(*leading, **args)
    except TypeError as error:
        others = ["segment"] if leading.count(None) == 1 else ["power", "src", "dst", "a", "b"]
        words = [others.pop(0) if e is None else getattr(e, "value", "self") for e in leading]
        mend = f"It is called with {', '.join([*words, *args])}."
        mend += " It gets a state only with state=." * (leading[:1] == [Token.RT])
        raise code.refusal(f"has the wrong parameters: {error}", mend) from None
    bound.apply_defaults()
    positional = list(bound.arguments.items())
    return {
        name: value
        for k, (name, value) in enumerate(positional)
        if k >= len(leading) or value is not None
    }
