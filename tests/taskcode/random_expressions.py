"""Random expressions, with the types that Python and numpy may give them.

A type is known by its name. That of a result is found by trying its template on samples.
"""

import itertools
import math
import re
from typing import NamedTuple

import numpy as np

BOOLEANS = {"bool", "np.bool_"}
INTEGERS = {"int", "np.int64", "np.int32", "np.int16", "np.int8", "np.uint8", "np.uint16"}
INTEGERS |= {"np.uint32"}
FLOATS = {"float", "np.float64", "np.float32"}
NUMBERS = BOOLEANS | INTEGERS | FLOATS
ELEMENTS = ["float64", "float32", "int64", "int16", "uint8"]
VECTORS = {f"{element}[3]" for element in ELEMENTS}
MATRICES = {"float64[3, 3]"}
ARRAYS = VECTORS | MATRICES

# What may fill each gap of a template. `same` has the type of the gap before it, as a rule.
GAPS = {"n": NUMBERS, "i": INTEGERS, "f": FLOATS, "b": BOOLEANS, "v": VECTORS, "m": MATRICES}
GAPS |= {"x": {"float64[3]"}}
GAP = re.compile(r"\{(\w+)\}")

SCALAR_TEMPLATES = [
    *["{n} + {n}", "{n} - {n}", "{n} * {n}", "{n} / {n}", "{n} // {n}", "{n} % {n}"] * 3,
    *["{i} + {i}", "{i} - {same}", "{i} * {same}", "{i} // {i}", "{i} % {i}"] * 2,
    *["{i} & {i}", "{i} | {i}", "{i} ^ {i}", "{i} << {i} % 9", "{i} >> {i} % 9"] * 2,
    *["{n} < {n}", "{n} <= {n}", "{n} > {n}", "{n} >= {n}", "{n} == {n}", "{n} != {n}"] * 2,
    "-{n}", "+{n}", "~{i}", "{i} << 4", "{i} >> 1", "{i} & 15", "{n} ** 2", "{n} ** 3",
    "{n} ** -1", "abs({n}) ** 0.5", "{n} ** ({i} % 4)", "abs({f}) ** {f}", "{b} + {b}",
    "{b} & {b}", "{b} ^ {b}", "not {n}", "{b} and {b}", "{b} or {b}", "{n} < {n} <= {n}",
    "{i} in (0, 2, 3)", "abs({n})", "round({n})", "round({f}, 1)", "int({n})", "float({n})",
    "bool({n})", "divmod({n}, {n})[0]", "divmod({n}, {n})[1]", "sum(({n}, {same}, {same}))",
    "math.sqrt({n})", "math.sqrt(abs({n}))", "math.log({n})", "math.exp({n} % 5)", "math.sin({n})",
    "math.cos({n})", "math.tanh({n})", "math.acos({n} / 8)", "math.atan2({n}, {n})",
    "math.hypot({n}, {n})", "math.floor({n})", "math.ceil({n})", "math.trunc({f})",
    "math.fmod({n}, {n})", "math.copysign({n}, {n})", "math.fabs({n})", "math.pow({n}, {n})",
    "math.isnan({f})", "math.isfinite({f})", "np.sqrt({f})", "np.sin({f})", "np.abs({n})",
    "np.sign({n})", "np.floor({f})", "np.minimum({n}, {n})", "np.clip({n}, 1, 5)",
    "np.clip({f}, -1.5, 2.5)",
]  # fmt: skip
# These give one of their operands as it is.
CHOICE_TEMPLATES = [
    "min({n}, {same})", "max({n}, {same})", "max({n}, {same}, {same})", "{n} and {same}",
    "{n} or {same}", "{n} if {b} else {same}", "{n} if {b} else {same}", "({n}, {same})[{k}]",
]  # fmt: skip
ELEMENT_TEMPLATES = [
    *["{v}[{k}]"] * 8, "{v}[{i} % 3]", "{v}[{i} % 4]", "{m}[{k}, {k}]", "{m}[{k}][{k}]",
    "{m}.flat[{i} % 10]", "{v}.sum()", "{v}.max()", "np.min({v})", "sum({v})", "max({v})",
    "{x} @ {x}", "len({v})", "np.argmax({v})", "({v} > {n}).any()", "{v}.mean()",
]  # fmt: skip
ARRAY_TEMPLATES = [
    "{v} + {v}", "{v} - {v}", "{v} * {n}", "{n} - {v}", "{v} / {n}", "{v} // 2", "{v} % 3", "-{v}",
    "{v}.copy()", "np.abs({v})", "np.clip({v}, 1, 3)", "np.array([{n}, {n}, {f}])", "{m} @ {x}",
    "np.zeros(3)", "np.where({v} > {n}, {x}, 0.5)", "np.concatenate([{v}, {v}])[2:5]",
    "np.concatenate(({v}[1:], {v}[:1]))", "np.hstack([{n}, {v}[:2]])", "np.r_[{v}[1:], {n}]",
    "{m} + {m}.T", "{m} * {f}", "np.outer({x}, {x})", "np.eye(3)",
]  # fmt: skip


class Term(NamedTuple):
    text: str
    types: frozenset


def term(text, *types):
    return Term(text, frozenset(types))


def _sample(name):
    if name in NUMBERS:
        return eval(name)(1)
    return np.ones((3, 3) if name in MATRICES else 3, name.partition("[")[0])


def _type_of(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, np.generic):
        return "np.bool_" if value.dtype == bool else f"np.{value.dtype}"
    return type(value).__name__


def fill(template, texts):
    remaining = iter(texts)
    return GAP.sub(lambda _: f"({next(remaining)})", template)


def applied(template, operands):
    """The template with its gaps filled, or None if it does not take such operands."""
    names = [f"operand{number}" for number in range(len(operands))]
    code, types = compile(fill(template, names), "template", "eval"), set()
    for each in itertools.product(*(operand.types for operand in operands)):
        samples = dict(zip(names, map(_sample, each), strict=True))
        try:
            with np.errstate(all="ignore"):
                types.add(_type_of(eval(code, {"np": np, "math": math}, samples)))
        except (TypeError, ValueError, OverflowError):
            return None
    if not types <= NUMBERS | ARRAYS:
        return None
    return term(fill(template, [operand.text for operand in operands]), *types)


class Expressions:
    """`scope` has the types of all that can be read at this point of the program."""

    def __init__(self, random, scalar_types):
        self.random, self.scalar_types = random, scalar_types
        self.scope = {}

    def chance(self, probability):
        return self.random.random() < probability

    def names(self, allowed):
        return [name for name, types in self.scope.items() if types <= allowed]

    def literal(self, name):
        choice = self.random.choice
        if name in MATRICES:
            return "np.array([[0.5, -1.0, 2.0], [1.5, 0.25, 0.0], [-2.0, 3.0, 1.0]])"
        if name in VECTORS:
            element = name.partition("[")[0]
            values = ", ".join(str(self._number(f"np.{element}")) for _ in range(3))
            return f"np.array([{values}]{f', np.{element}' * (element != 'float64')})"
        value = choice([True, False]) if name in BOOLEANS else self._number(name)
        return f"{name}({value})" if name.startswith("np.") else str(value)

    def _number(self, name):
        if name in FLOATS:
            return self.random.choice([0.0, 0.1, 0.5, -0.75, 1.0, 1.5, 2.5, -2.5, 3.0, -4.2, 7.3])
        values = [0, 1, 2, 3, 5, 7, 12, 100] + [-1, -3, -8] * ("uint" not in name)
        if name not in ("int", "np.int64"):
            limits = np.iinfo(name.removeprefix("np."))
            values += [limits.max, limits.max - 5, limits.max // 2 + 3, limits.min + 2] * 2
        return self.random.choice(values)

    def leaf(self, allowed):
        names = self.names(allowed)
        if names and (allowed <= ARRAYS or self.chance(0.75)):
            name = self.random.choice(names)
            return Term(name, self.scope[name])
        usual = [each for each in [*self.scalar_types, "float64[3]"] if each in allowed]
        name = self.random.choice(usual or sorted(allowed))
        return term(self.literal(name), name)

    def of(self, allowed, depth=2):
        """An expression that has only such types."""
        if depth <= 0 or self.chance(0.15):
            return self.leaf(allowed)
        for _ in range(20):
            found = self._compound(allowed <= ARRAYS, depth)
            if found and found.types <= allowed:
                return found
        return self.leaf(allowed)

    def like(self, types, depth=2):
        """An expression for a place that has these types, which seldom brings a new one."""
        if types <= ARRAYS:
            return self.of(types, min(depth, 1))
        if self.chance(0.06):
            return self.of(NUMBERS, depth)
        return self.of(types, depth)

    def _compound(self, is_array, depth):
        if is_array:
            templates = ARRAY_TEMPLATES
        elif self.names(VECTORS) and self.chance(0.25):
            templates = ELEMENT_TEMPLATES
        else:
            templates = CHOICE_TEMPLATES if self.chance(0.12) else SCALAR_TEMPLATES
        template = self.random.choice(templates)
        if "{m}" in template and not self.names(MATRICES):
            return None
        operands = self.operands(template, depth - 1)
        found = applied(template, operands)
        if found and templates is CHOICE_TEMPLATES:
            gaps = zip(GAP.findall(template), operands, strict=True)
            types = [each.types for gap, each in gaps if gap in ("n", "same")]
            return Term(found.text, frozenset().union(*types))
        return found

    def operands(self, template, depth):
        found, first = [], None
        for gap in GAP.findall(template):
            if gap == "k":
                found.append(term(str(self.random.choice([0, 1, -1, -2])), "int"))
            elif gap == "same":
                found.append(self.like(first.types, depth))
            else:
                is_deep = not GAPS[gap] <= ARRAYS and self.chance(0.6)
                found.append(self.of(GAPS[gap], depth * is_deep))
            first = first or found[0]
        return found

    def filled(self, template, depth=1):
        return fill(template, [each.text for each in self.operands(template, depth)])
