"""What is shown, before it is text or LaTeX: lines, whose parts are all sympy objects.

Beside these forms, a line may hold sympy's own functions, conditions and matrices, and the
operations on vectors of `symsim.model.expressions`, whose `Derivative` shows as ``x'``.
"""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import sympy as sp
from sympy.core.symbol import Str

from symsim.model.expressions import Opaque, t


class Constant(sp.Symbol):
    """A parameter. Any other symbol is a signal. The name is a path, such as ``cpu.u``."""


class Label(sp.Symbol):
    """A name or other text of the user's, shown letter for letter."""


class Operator(sp.Symbol):
    """The s or z of a transfer function. It takes another letter if the user has that one."""


class Words(sp.Basic):
    """A heading, a note or a sentence. Made by `words`."""

    @property
    def template(self) -> str:
        return str(self.args[0].name)


def words(template: str, *values: Any) -> Words:
    """Our own words with a ``{}`` for each value: an expression, or a string for a `Label`."""
    return Words(Str(template), *(Label(v) if isinstance(v, str) else sp.S(v) for v in values))


def sentence(parts: Sequence[Words], between: str = "") -> Words:
    template = between.join(part.template for part in parts)
    return words(template, *(value for part in parts for value in part.args[1:]))


def series(start: str, values: Sequence[Any]) -> Words:
    """Our own words, and then the values between commas."""
    return words(start + ", ".join(["{}"] * len(values)), *values)


def moment(time: sp.Expr) -> sp.Basic:
    return sp.Eq(t, time, evaluate=False)


class Sample(Opaque):
    """``Sample(x, n)`` is ``x[k + n]``, where k counts the ticks of the heading above it."""


class After(Opaque):
    """The value just after an event."""


class Before(Opaque):
    """The value just before now."""


class At(Opaque):
    """``At(x, time)``. A signal is 0 before time 0."""


class Series(Opaque):
    """A sum that is shown in the order of its terms."""


class Elementwise(Opaque):
    """The product of vectors or matrices, element by element."""


class Sat(Opaque):
    """``Sat(x, lower, upper)``."""


class Trunc(Opaque):
    """The whole part, towards zero."""


class Within(Opaque):
    """``Within(x, lower, upper)``, a note on a state that stops at its limits."""


class Transfer(Opaque):
    """``Transfer(function of an Operator, input)``, from rest."""


class Lookup(Opaque):
    """``Lookup(points, values, x)``, or ``Lookup(rows, columns, values, x, y)``.

    It shows as ``lookup(x)``, and a note has the table.
    """


class Steps(Lookup):
    """A table that holds each value until the next point."""


class Points(Opaque):
    """``Points(points, values)``, shown as pairs."""


class Distribution(Opaque):
    """A line with one on its right has ``~`` for ``=``."""


class Normal(Distribution):
    """``Normal(mean, variance)``."""


class Uniform(Distribution):
    """``Uniform(low, high)``."""


class Described(Opaque):
    """A line with one on its right is a sentence, about its left side and then the arguments."""

    sentence: ClassVar[str]


class RateLimited(Described):
    sentence = "{} follows {}, at a rate from {} to {}"


class Play(Described):
    sentence = "{} follows {}, with a backlash of {}"


class Butterworth(Described):
    sentence = "{} is {} through a {} Butterworth filter of order {}, with its cutoff at {} Hz"


class Line(NamedTuple):
    """``left = right``. With no `left`, `right` stands alone: it is `Words`, or a condition."""

    part: str  # The path of what it belongs to. ``of=`` chooses by it.
    left: sp.Basic | None
    right: sp.Basic
    under: tuple[Words, ...] = ()  # Its headings, outermost first. Equal ones are shown once.
    notes: tuple[sp.Basic, ...] = ()  # They follow it, after commas.
    is_wire: bool = False  # It says what drives an input of the subsystem `part`.

    def contents(self) -> Iterator[sp.Basic]:
        if self.left is not None:
            yield self.left
        yield from (self.right, *self.under, *self.notes)

    def mapped(self, change: Any) -> "Line":
        return self._replace(
            left=None if self.left is None else change(self.left),
            right=change(self.right),
            under=tuple(map(change, self.under)),
            notes=tuple(map(change, self.notes)),
        )

    def symbols(self) -> set[sp.Symbol]:
        return set().union(*map(symbols_in, self.contents()))


def signal(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


def nodes_in(expr: sp.Basic) -> list[sp.Basic]:
    """Each part of an expression once, outer ones first."""
    found, seen = [expr], {expr}
    for node in found:
        for arg in node.args:
            if arg not in seen:
                seen.add(arg)
                found.append(arg)
    return found


def symbols_in(expr: sp.Basic) -> set[sp.Symbol]:
    return {node for node in nodes_in(expr) if node.is_Symbol}


def index_of(selection: sp.Expr) -> str:
    """What stands in the brackets of a `Select`."""
    places = ["" if arg is sp.nan else str(arg) for arg in selection.args[1:]]
    return ":".join(places).removesuffix(":") if places[1:] else places[0]
