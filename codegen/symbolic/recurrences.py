"""The terms of power series as lines of Python: the recurrences of automatic differentiation.

A term is the text of a name or a number, or None if it is zero whatever the values. Each series
gives its term of order k from those of its operands, which have been written before it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

Text: TypeAlias = str | None
ONE = "1.0"


def negated(term: Text) -> Text:
    return term and (term[1:] if term.startswith("-") else f"-{term}")


def dot(pairs: Iterable[tuple[Text, Text]]) -> Text:
    """The sum of the products."""
    kept = [(a, b) for a, b in pairs if a and b]
    if len(kept) == 1 and kept[0][0] in (ONE, negated(ONE)):
        return kept[0][1] if kept[0][0] == ONE else negated(kept[0][1])
    return f"dot({', '.join(f'({a}, {b})' for a, b in kept)})" if kept else None


def count_operations(line: str) -> int:
    """Each product and each call has one opening bracket. `dot` and a first factor 1 are free."""
    return line.count("(") + line.count(" / ") - line.count("dot(") - line.count(f"(({ONE},")


@dataclass(eq=False)
class Series:
    """One whose terms are given. Those beyond them are zero."""

    given: Sequence[str] = field(default=(), kw_only=True)
    terms: list[Text] = field(default_factory=list, init=False)
    name: str = field(default="", kw_only=True)

    def term(self, k: int) -> Text:
        return self.given[k] if k < len(self.given) else self.later(k)

    def later(self, k: int) -> Text:
        return None


def _convolved(a: Series, b: Series, k: int, orders: range) -> list[tuple[Text, Text]]:
    """The newest terms come last, so that the processor can sum the others while it waits."""
    return [(a.terms[j], b.terms[k - j]) for j in sorted(orders, key=lambda j: max(j, k - j))]


def _squared(a: Series, twice: Series, k: int, first: int) -> Text:
    """Like `_convolved` from `first` to k - `first`, with each pair taken once."""
    middle = a.terms[k // 2] if k % 2 == 0 and k >= 2 * first else None
    return dot([(middle, middle), *_convolved(twice, a, k, range(first, (k + 1) // 2))])


@dataclass(eq=False)
class Sum(Series):
    parts: list[tuple[str, Series]]  # Each with a constant factor.

    def later(self, k: int) -> Text:
        parts = sorted(self.parts, key=lambda part: part[0] != ONE)
        return dot((factor, series.terms[k]) for factor, series in parts)


@dataclass(eq=False)
class Product(Series):
    a: Series
    b: Series

    def later(self, k: int) -> Text:
        return dot(_convolved(self.a, self.b, k, range(k + 1)))


@dataclass(eq=False)
class Square(Series):
    of: Series
    twice: Series

    def later(self, k: int) -> Text:
        return _squared(self.of, self.twice, k, 0)


@dataclass(eq=False)
class Inverse(Series):
    """The constant `factor` over the first term of a series."""

    of: Series
    factor: str = ONE

    def later(self, k: int) -> Text:
        return None if k else f"{self.factor} / {self.of.terms[0]}"


@dataclass(eq=False)
class Quotient(Series):
    """From ``above = self * below``."""

    above: Series
    below: Series
    inverse: Inverse

    def later(self, k: int) -> Text:
        known = dot(_convolved(self.below, self, k, range(1, k + 1)))
        rest = dot([(ONE, self.above.terms[k]), (negated(ONE), known)])
        return dot([(self.inverse.terms[0], rest)])


@dataclass(eq=False)
class Root(Series):
    """From ``square = self * self``. `half_inverse` is 1 / 2 over its first term."""

    square: Series
    half_inverse: Inverse
    twice: Series = field(default_factory=Series)

    def later(self, k: int) -> Text:
        rest = dot([(ONE, self.square.terms[k]), (negated(ONE), _squared(self, self.twice, k, 1))])
        return dot([(self.half_inverse.terms[0], rest)])


@dataclass(eq=False)
class Weighted(Series):
    """Each term times its order: the derivative, but for a shift."""

    of: Series

    def later(self, k: int) -> Text:
        return dot([(repr(float(k)), self.of.terms[k])]) if k else None


@dataclass(eq=False)
class Chain(Series):
    """A function of series, from the chain rule. Its slopes may be computed from itself."""

    slopes: list[tuple[Weighted, Series]] = field(default_factory=list)  # For each argument.

    def later(self, k: int) -> Text:
        pairs = (pair for u, g in self.slopes for pair in _convolved(u, g, k, range(1, k + 1)))
        return dot([(repr(1 / k), dot(pairs))])


@dataclass(eq=False)
class Choice(Series):
    condition: str
    chosen: Series
    otherwise: Series

    def later(self, k: int) -> Text:
        a, b = self.chosen.terms[k], self.otherwise.terms[k]
        return f"where({self.condition} != 0.0, {a or 0.0}, {b or 0.0})" if a or b else None


@dataclass(eq=False)
class Integral(Series):
    """Over time, as a series in the fraction of a step. Term k of `shares` is the step over k."""

    shares: Series
    rate: Series = field(default_factory=Series)

    def later(self, k: int) -> Text:
        return dot([(self.shares.terms[k], self.rate.terms[k - 1])])


@dataclass(eq=False)
class Shares(Series):
    step: str

    def later(self, k: int) -> Text:
        return dot([(repr(1 / k), self.step)]) if k else None
