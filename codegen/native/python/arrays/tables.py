"""The tables of stand-ins, and how one is declared.

A stand-in is written as a function with numpy's signature that is given numba's *types* and returns
the source of a body for them. So a tuple of mixed items unrolls into one function of plain loops,
which numba compiles much faster than a chain of generic helpers.
"""

import inspect
import textwrap
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, overload, register_jitable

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
    NAMES[function.__name__] = register_jitable(function)
    return function


@intrinsic
def present(_: Any, value: Kind) -> tuple[Any, Any]:
    """What might have been None, with an error if it is."""
    kind = value.type if isinstance(value, types.Optional) else value

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return impl_ret_borrowed(context, builder, kind, values[0])

    return kind(kind), emit


NAMES["present"] = present


def stand_in(*spellings: str, takes_none: Collection[str] = ()) -> Callable[[Writer], Writer]:
    """Enter a stand-in under spellings such as "np.clip" and, for a method, ".clip".

    `takes_none` names the parameters that may turn out to be None only when the code runs.
    """

    def enter(write: Writer) -> Writer:
        parameters = inspect.signature(write).parameters.values()
        signature = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])

        def implementation(*args: Kind, **keywords: Kind) -> Any:
            try:
                bound = signature.bind(*args, **keywords)
            except TypeError:
                name = spellings[0] if spellings else write.__name__
                raise refusal(f"Compiled code has only {name}{signature}.") from None
            bound.apply_defaults()
            steps = []
            for name, kind in bound.arguments.items():
                if isinstance(kind, types.Optional) and name not in takes_none:
                    bound.arguments[name] = kind.type
                    steps.append(f"{name} = present({name})")
            body = lines(*steps, write(*map(_as_kind, bound.args)))
            scope: dict[str, Any] = {}
            exec(f"def {write.__name__}{signature}:\n{indented(body)}", NAMES, scope)
            return scope[write.__name__]

        # A constant axis leaves one case to compile. Other constants would only multiply them.
        overload(
            write,
            jit_options={"boundscheck": True},
            strict=False,
            prefer_literal="axis" in signature.parameters,
        )(implementation)
        NAMES[write.__name__] = write
        for spelling in spellings:
            table = METHODS if spelling.startswith(".") else FUNCTIONS
            table[spelling.removeprefix(".")] = write
        return write

    return enter


def _as_kind(argument: Any) -> Kind:
    """The type of an argument, also of one that was left at its default."""
    if isinstance(argument, types.Omitted):
        argument = argument.value
    if isinstance(argument, types.Type):
        return argument
    return types.none if argument is None else types.literal(argument)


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
