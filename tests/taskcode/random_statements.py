"""Random statements of a task or component, and the helpers that they call."""

import contextlib
import itertools
import textwrap

from tests.taskcode.random_expressions import (
    ARRAYS,
    BOOLEANS,
    FLOATS,
    INTEGERS,
    MATRICES,
    NUMBERS,
    VECTORS,
    Expressions,
    Term,
    applied,
    term,
)

NUMPY_TYPES = ["np.float64", "np.int64", "np.float32", "np.bool_", "np.uint8", "np.int16"]
NUMPY_TYPES += ["np.uint16", "np.uint32"]
INT, FLOAT_VECTOR = frozenset({"int"}), frozenset({"float64[3]"})


def indented(lines):
    return textwrap.indent("\n".join(lines), "    ").splitlines()


class Statements(Expressions):
    """Each method for a statement returns its lines, or nothing if it has no place here."""

    def __init__(self, random, is_component, has_arrays):
        extra = random.sample(NUMPY_TYPES, random.choice([0, 1, 1, 2, 3]))
        super().__init__(random, ["int", "int", "float", "float", "bool", *extra, *extra])
        self.is_component, self.has_arrays = is_component, has_arrays
        self.owner = "self" if is_component else "s"
        self.numbers, self.left = itertools.count(), random.randint(3, 7)
        self.functions, self.methods, self.outputs = [], [], []
        self.read_only, self.aliases = set(), set()
        self.depth, self.in_loop, self.in_helper = 0, False, False
        self.may_yield, self.may_observe, self.returns = not is_component, True, None

    def _new(self, letter):
        return f"{letter}{next(self.numbers)}"

    def _add(self, name, types, read_only=False):
        self.scope[name] = frozenset(types)
        if read_only:
            self.read_only.add(name)
        return name

    def _target(self, allowed):
        names = [name for name in self.names(allowed) if name not in self.read_only]
        name = self.random.choice(names) if names else None
        return name and Term(name, self.scope[name])

    @contextlib.contextmanager
    def _inside(self, **settings):
        """A block. What it defines is seldom used after it, where it may be unassigned."""
        before, known = {name: getattr(self, name) for name in settings}, set(self.scope)
        vars(self).update(settings, depth=self.depth + 1)
        yield
        vars(self).update(before, depth=self.depth - 1)
        for name in [name for name in self.scope if name not in known]:
            if not self.chance(0.15):
                del self.scope[name]

    def _statements(self):
        lines = self.statement()
        while self.left > 0 and self.chance(0.45):
            lines += self.statement()
        return lines

    def _block(self):
        with self._inside():
            return indented(self._statements())

    def statement(self):
        self.left -= 1
        kinds = [self.define, self.assign, self.update, self.observe, self.wait] * 3
        kinds += [self.pair, self.small_list, self.comprehension, self.leave, self.leave]
        if self.depth < 2 and self.left > 0:
            kinds += [self.branch, self.for_loop, self.call, self.delegate] * 2
            kinds += [self.match, self.while_loop, self.for_loop]
        if self.has_arrays:
            kinds += [self.define_array, self.replace_array, self.draw]
            kinds += [self.alias, self.change_array, self.change_array] * 3
        while not (lines := self.random.choice(kinds)()):
            pass
        return lines

    def define(self):
        value = self.of(NUMBERS)
        return [f"{self._add(self._new('a'), value.types)} = {value.text}"]

    def _stored(self, target, value):
        """Whether the value may be assigned. A local gains its types, and a state keeps its own."""
        if "." not in target.text:
            self.scope[target.text] |= value.types
            return True
        if target.types <= BOOLEANS:
            return value.types <= BOOLEANS
        return target.types <= FLOATS or not value.types & FLOATS

    def assign(self):
        if target := self._target(NUMBERS):
            is_free = "." in target.text and self.chance(0.6)
            value = self.of(NUMBERS) if is_free else self.like(target.types)
            return self._stored(target, value) and [f"{target.text} = {value.text}"]
        return None

    def update(self):
        target, value = self._target(NUMBERS), self.of(NUMBERS, 1)
        sign = self.random.choice([*"+++--*/%&|^", "//", ">>"])
        result = target and applied(f"{{n}} {sign} {{n}}", [target, value])
        if result and (result.types <= target.types or "." in target.text or self.chance(0.2)):
            return self._stored(target, result) and [f"{target.text} {sign}= {value.text}"]
        return None

    def _observed(self, value):
        text = value.text
        if value.types <= VECTORS:
            text = f"0.5 * {text}[0] + 0.125 * {text}[1] + {text}[2]"
        elif value.types <= MATRICES:
            text = f"0.5 * {text}[0, 1] + 0.125 * {text}[1, 0] + {text}[1, 1] + {text}[-1, 0]"
        if not self.is_component:
            return [f"rt.log(out, {text})"]
        self.outputs.append(self._new("y"))
        return [f"self.{self.outputs[-1]} = {text}"]

    def observe(self):
        return self.may_observe and self._observed(self.of(NUMBERS))

    def _before_yield(self):
        """A second name for an array may be refused after a yield, so few are used there."""
        for name in [name for name in self.scope if name in self.aliases]:
            if self.chance(0.9):
                del self.scope[name]

    def wait(self):
        if not self.may_yield:
            return None
        time = self.random.choice(["0.125", "0.25", "0.125 if {b} else 0.5"])
        line = self.filled(f"yield rt.{self.random.choice(['execute', 'sleep'])}({time})")
        self._before_yield()
        return [line]

    def draw(self):
        source = "ctx" if self.is_component else "rt"
        return f"{source}.now" in self.scope and [f"{source}.random.normal(0.0, 1.0, 2)"]

    def pair(self):
        first, second = self.of(NUMBERS, 1), self.of(NUMBERS, 1)
        target = self._target(NUMBERS)
        if target and (other := self._target(target.types)) != target and other:
            new = self.of(other.types, 1).text
            self._stored(target, other)
            return [f"{target.text}, {other.text} = {other.text}, {new}"]
        name = self._new("pair")
        self._add(f"{name}[0]", first.types, read_only=True)
        return [
            f"{name} = {first.text}, {second.text}",
            *(self.wait() or []),
            f"_, {self._add(self._new('a'), second.types)} = {name}",
        ]

    def small_list(self):
        name, first = self._new("items"), self.of(INTEGERS | FLOATS, 1)
        items = [first, *(self.like(first.types, 1) for _ in range(3))]
        change = self.random.choice([".append({})", "[1] = {}", "[-1] = {}"])
        lines = [f"{name} = [{', '.join(item.text for item in items[:3])}]"]
        lines.append(name + change.format(items[3].text))
        if self.may_yield and self.chance(0.3):
            lines += self.wait()
        use = self.random.choice(["{0}[-1]", "{0}[1]", "max({0})", "sum({0})", "{0}[len({0}) - 2]"])
        types = frozenset().union(*(item.types for item in items))
        return [*lines, f"{self._add(self._new('a'), types)} = {use.format(name)}"]

    def comprehension(self):
        outer = dict(self.scope)
        shadowed = [name for name in self.names(NUMBERS) if name.isidentifier()]
        name = self.random.choice(shadowed) if shadowed and self.chance(0.7) else self._new("k")
        self._add(name, INT)
        value = applied("{n} + {n}", [self.of(NUMBERS, 1), term(name, "int")])
        test = f" if {name} != 1" * self.chance(0.3)
        self.scope = outer
        use = self.random.choice(["sum({})", "sum([{}])", "max([{}])", "[{}][-1]"])
        use = use.format(f"{value.text} for {name} in range(3){test}")
        lines = [f"{self._add(self._new('a'), value.types)} = {use}"]
        if name in outer and self.may_observe:
            lines += self._observed(Term(name, outer[name]))
        return lines

    def leave(self):
        if self.in_loop:
            word = self.random.choice(["break", "continue"])
        elif self.returns:
            word = f"return {self.like(self.returns, 1).text}"
        elif self.chance(0.15):
            word = "return"
        else:
            return None
        return [self.filled("if {b}:"), f"    {word}"]

    def branch(self):
        lines = [self.filled("if {b}:" if self.chance(0.8) else "if {n}:"), *self._block()]
        if self.chance(0.2):
            lines += [self.filled("elif {b}:"), *self._block()]
        return lines + (["else:", *self._block()] if self.chance(0.5) else [])

    def match(self):
        lines = [self.filled("match {i} % 4:")]
        patterns = [self.random.choice(["0", "0 | 3"]), self.random.choice(["1", "1 if {b}"])]
        for pattern in patterns + ["_"] * self.chance(0.6):
            lines += indented([self.filled(f"case {pattern}:"), *self._block()])
        return lines

    def _loop(self, variables, first=()):
        may_yield = self.may_yield and self.chance(0.6)
        if may_yield:
            self._before_yield()
        with self._inside(in_loop=True, may_yield=may_yield):
            self.scope |= variables
            lines = [*first, *(self.wait() if may_yield and self.chance(0.6) else [])]
            lines += self._statements()
        return indented(lines)

    def while_loop(self):
        count = self._add(self._new("n"), INT, read_only=True)
        test = self.filled(self.random.choice([f"{count} < 3", f"{count} < 4 and {{b}}"]))
        return [f"{count} = 0", f"while {test}:", *self._loop({}, [f"{count} += 1"])]

    def _sequence(self):
        """What a loop can run over, and the types of its items."""
        if self.names(MATRICES) and self.chance(0.5):
            return self.leaf(MATRICES).text, FLOAT_VECTOR
        if self.names(VECTORS) and self.chance(0.5):
            vector = self.leaf(VECTORS)
            return vector.text, applied("{v}[0]", [vector]).types
        if self.chance(0.6):
            bounds = self.random.choice(["3", "1, 4", "4, -1, -2", "{i} % 4", "1, {i} % 5"])
            return self.filled(f"range({bounds})", 0), INT
        first = self.of(NUMBERS, 0)
        second, brackets = self.like(first.types, 0), self.random.choice(["({})", "[{}]"])
        return brackets.format(f"{first.text}, {second.text}"), first.types | second.types

    def for_loop(self):
        (text, types), item, other = self._sequence(), self._new("e"), self._new("i")
        variables, form = {item: types}, self.random.randrange(6)
        if form == 0:
            text = f"reversed({text})"
        elif form == 1:
            text, variables = (
                f"enumerate({text}{', 1' * self.chance(0.3)})",
                {other: INT, item: types},
            )
        elif form == 2:
            second, variables[other] = self._sequence()
            text = f"zip({text}, {second})"
        return [f"for {', '.join(variables)} in {text}:", *self._loop(variables)]

    def _helper(self, yields):
        """Writes a function. Returns two calls of it, its types, and whether it may give None."""
        arguments = [self.of(NUMBERS, 1) for _ in range(self.random.randint(1, 2))]
        if (vector := self._target(VECTORS)) and self.chance(0.6):
            arguments.append(vector)
        again = [each if each is vector else self.like(each.types, 1) for each in arguments]
        has_state, outer = yields or self.chance(0.4), self.scope
        kept = ("C", *[f"{self.owner}."] * has_state, *["rt."] * yields)
        self.scope = {name: types for name, types in outer.items() if name.startswith(kept)}
        names = [
            self._add(self._new("p"), one.types | two.types)
            for one, two in zip(arguments, again, strict=True)
        ]
        types, may_be_none = self.of(NUMBERS, 0).types, self.chance(0.3)
        settings = {"may_yield": yields, "may_observe": yields, "in_loop": False, "in_helper": True}
        with self._inside(returns=types, **settings):
            body = self.statement() + (self.wait() if yields else []) + self.statement()
            body += self.leave() if may_be_none else [f"return {self.like(types).text}"]
        self.scope = outer
        name, first = (
            self._new("helper"),
            ["rt", "s", "out"] if yields else [self.owner] * has_state,
        )
        is_method = has_state and self.is_component
        lines = [f"def {name}({', '.join(first + names)}):", *indented(body)]
        (self.methods if is_method else self.functions).extend(lines)
        if is_method:
            name, first = f"self.{name}", []
        texts = [", ".join(first + [each.text for each in given]) for given in (arguments, again)]
        return [f"{name}({text})" for text in texts], types, may_be_none

    def _use(self, calls, types, may_be_none):
        name, result = self._new("a"), self._new("result")
        lines = [f"{name} = {calls[0]}"]
        if may_be_none:
            default = self.of(types, 0).text
            lines = [
                f"{result} = {calls[0]}",
                f"{name} = {default} if {result} is None else {result}",
            ]
        elif "yield" not in calls[0] and (before := self._target(FLOATS)) and self.chance(0.4):
            # The helper may change what was read before it.
            total = applied("{n} + {n}", [before, Term(calls[0], types)])
            lines, types = [f"{name} = {total.text}"], total.types
        self._add(name, types)
        shown = self._observed(Term(name, types))
        if self.chance(0.5):
            return [f"for {self._new('i')} in range(2):", *indented(lines + shown)]
        return lines + shown + ([calls[1]] if self.chance(0.3) else [])

    def call(self):
        return not self.in_helper and self._use(*self._helper(yields=False))

    def delegate(self):
        if self.in_helper or not self.may_yield:
            return None
        self._before_yield()
        calls, types, may_be_none = self._helper(yields=True)
        return self._use([f"yield from {call}" for call in calls], types, may_be_none)

    def _fresh_array(self, allowed):
        value = self.of(allowed, 1)
        return Term(f"{value.text}.copy()", value.types) if value.text in self.scope else value

    def define_array(self):
        value = self._fresh_array(MATRICES if self.chance(0.2) else VECTORS)
        return [f"{self._add(self._new('v'), value.types)} = {value.text}"]

    def replace_array(self):
        if not (target := self._target(ARRAYS)):
            return None
        other = self._target(target.types)
        if other != target and self.chance(0.4):
            return [f"{target.text}, {other.text} = {other.text}, {target.text}"]
        value = other if self.chance(0.1) else self._fresh_array(target.types)
        return [f"{target.text} = {value.text}"]

    def alias(self):
        if not (target := self._target(ARRAYS)):
            return None
        views = (
            [".T", "[1]", "[:, 0]", ""] if target.types <= MATRICES else ["", "", "[:]", "[::-1]"]
        )
        view, name = applied("{v}" + self.random.choice(views), [target]), self._new("w")
        self.aliases.add(self._add(name, view.types))
        changed = self.random.choice([target, Term(name, view.types)])
        return [f"{name} = {view.text}", *self.change_array(changed)]

    def change_array(self, target=None):
        if not (target := target or self._target(ARRAYS)):
            return None
        if target.types <= MATRICES:
            changes = ["[{k}, {k}] = {n}", "[{k}] = {v}", "[:, 0] += {v}", " += {m}.T", " *= 0.5"]
        elif all("float" in name for name in target.types):
            changes = ["[{k}] = {n}", "[{i} % 3] += {n}", " += {n}", " -= {v}", " *= 0.5"]
            changes += ["[1:] = {v}[:-1]", "[1:] += {v}[:2]", "[:] = {v}[::-1]"]
        else:
            changes = ["[{k}] = {i} % 100", "[{k}] += 100", " += 100", " *= 3", " >>= 1"]
        return [target.text + self.filled(self.random.choice(changes))]
