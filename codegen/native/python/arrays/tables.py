"""The tables of stand-ins, and how one is declared.

A stand-in is written as a function with numpy's signature that is given numba's *types* and returns
the source of a body for them. So a tuple of mixed items unrolls into one function of plain loops,
which compiles much faster than a chain of generic helpers.
"""

import contextlib
import functools
import inspect
import textwrap
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed

from codegen.native.backend import frontend, operations
from codegen.native.module import compiled_source
from codegen.native.routine import General, Primitive, general

Kind: TypeAlias = Any  # A numba type.
Writer: TypeAlias = Callable[..., str]

FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}

# What the written bodies can call: every stand-in and helper, by the name of its function.
NAMES: dict[str, Any] = {"np": np}


def refusal(sentence: str) -> Exception:
    return TypingError(f"symsim: {sentence}")


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let the written bodies call an ordinary function."""
    NAMES[function.__name__] = routine = general(function)
    return routine


def inlined(rule: Callable[..., Any]) -> Primitive:
    """An operation that the written bodies can call, and that needs no function of its own."""
    NAMES[rule.__name__] = routine = Primitive(rule)
    operations.RULES[routine] = functools.cache(rule)
    return routine


@inlined
def present(value: Kind) -> Any:
    """What might have been None, with an error if it is."""
    kind = value.type if isinstance(value, types.Optional) else value
    return kind(kind), lambda context, builder, own: impl_ret_borrowed(context, builder, kind, own)


class StandIn(Primitive):
    """`write` is given the types of a call's arguments, and returns the source of a body."""

    def __init__(
        self, write: Writer, name: str, takes_none: Collection[str], keywords: tuple[str, ...] = ()
    ) -> None:
        super().__init__(write)
        self._name, self._takes_none, self._keywords = name, takes_none, keywords
        parameters = inspect.signature(write).parameters.values()
        self._signature = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        self.with_keywords = functools.cache(functools.partial(StandIn, write, name, takes_none))
        operations.RULES[self] = functools.cache(self._rule)

    def _rule(self, *args: Kind) -> Any:
        """A constant axis leaves one case to compile. Other constants would only multiply them."""
        first, second = tuple(map(types.unliteral, args)), args
        if "axis" in self._signature.parameters:
            first, second = second, first
        try:
            return frontend.calling(self._routine(first), first)
        except TypingError:
            if first != second:
                with contextlib.suppress(TypingError):
                    return frontend.calling(self._routine(second), second)
            raise

    def _routine(self, args: tuple[Kind, ...]) -> General:
        given = {f"given{place}": kind for place, kind in enumerate(args)}
        names, count = list(given), len(args) - len(self._keywords)
        try:
            keywords = dict(zip(self._keywords, names[count:], strict=True))
            sources = self._signature.bind(*names[:count], **keywords).arguments
        except TypeError:
            raise refusal(f"Compiled code has only {self._name}{self._signature}.") from None
        steps, kinds = [], list[Kind]()
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                source = packed(list(sources.get(name, ())))
                kinds += (given[each] for each in sources.get(name, ()))
            elif name not in sources:
                source = repr(parameter.default)
                kinds.append(types.none if source == "None" else types.literal(parameter.default))
            elif isinstance(given[sources[name]], types.Optional) and name not in self._takes_none:
                source = f"present({sources[name]})"
                kinds.append(given[sources[name]].type)
            else:
                kinds.append(given[source := sources[name]])
            steps.append(f"{name} = {source}")
        body = indented(lines(*steps, self.function(*kinds)))
        return _written(f"def {self.function.__name__}({', '.join(names)}):\n{body}\n")


@functools.cache
def _written(source: str) -> General:
    scope: dict[str, Any] = {}
    exec(compiled_source(source), NAMES, scope)
    routine = General(*scope.values())
    routine.source = source
    return routine


def stand_in(*spellings: str, takes_none: Collection[str] = ()) -> Callable[[Writer], StandIn]:
    """Enter a stand-in under spellings such as "np.clip" and, for a method, ".clip".

    `takes_none` names the parameters that may turn out to be None only when the code runs.
    """

    def enter(write: Writer) -> StandIn:
        routine = StandIn(write, spellings[0] if spellings else write.__name__, takes_none)
        NAMES[write.__name__] = routine
        for spelling in spellings:
            table = METHODS if spelling.startswith(".") else FUNCTIONS
            table[spelling.removeprefix(".")] = routine
        return routine

    return enter


@functools.cache
def from_numba(spelling: str, keywords: tuple[str, ...] = ()) -> StandIn:
    """numba's own function or method, as a routine that the cache can keep.

    The last of its arguments are passed on under these names.
    """

    def call(*args: Kind) -> str:
        given = [f"given{place}" for place in range(len(args))]
        for place, name in enumerate(keywords, len(args) - len(keywords)):
            given[place] = f"{name}={given[place]}"
        callee = given.pop(0) + spelling if spelling.startswith(".") else spelling
        return f"return {callee}({', '.join(given)})"

    return StandIn(call, spelling, ())


def indented(source: str) -> str:
    return textwrap.indent(source, "    ")


def lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))


def packed(items: list[str]) -> str:
    """Source for a tuple."""
    return f"({''.join(f'{item}, ' for item in items)})"


def require(condition: str, message: str, error: str = "ValueError") -> str:
    return f"if not ({condition}): raise {error}({message!r})"


def for_axis(axis: Kind, ndim: int, write: Callable[[int], str]) -> str:
    """A body that runs what `write` gives for the axis. Each case must end in a return."""
    message = f"The axis is out of range for an array of {ndim} dimensions."
    if isinstance(axis, types.IntegerLiteral) and -ndim <= axis.literal_value < ndim:
        return write(axis.literal_value % ndim)
    if not isinstance(axis, types.Integer):
        raise refusal("The axis must be one integer. Take the axes one after another.")
    cases = [f"if axis == {d} or axis == {d - ndim}:\n{indented(write(d))}" for d in range(ndim)]
    return lines(*cases, f"raise ValueError({message!r})")
