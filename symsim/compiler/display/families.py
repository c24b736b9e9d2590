"""Like subsystems, and long rows of like blocks, written once with an index."""

import collections
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sympy as sp

from symsim.compiler.display import folding, forms
from symsim.compiler.display.forms import Line, Words, words
from symsim.compiler.display.printing import DOTS
from symsim.model import expressions as ex

FEWEST_BLOCKS = 5  # Fewer, such as four tanks, read better one by one.
_NUMBERED = re.compile(r"(.*[^0-9])(0|[1-9][0-9]{0,8})", re.S)


def with_indices(lines: Sequence[Line], subsystems: Mapping[str, str]) -> list[Line]:
    """`subsystems` has the name of the model of each, by its path.

    Lines are merged only where they are equal once the index is put in.
    """
    lines = list(lines)
    names = {symbol.name for line in lines for symbol in line.symbols()}
    taken = {part for name in names for part in name.split(".")}
    spare = (f"i{'i' * n}" for n in itertools.count(1))
    letters = (letter for letter in itertools.chain("ijl", spare) if letter not in taken)
    for depth in reversed(range(max((line.part.count(".") + 1 for line in lines), default=0))):
        if families := _families(lines, depth, subsystems):
            letter = next(letters)
            merged: dict[int, Line | None] = {}
            for members in families:
                merged |= _Family(lines, members, depth, letter, subsystems).merged()
            lines = [new for i, old in enumerate(lines) if (new := merged.get(i, old))]
            if not merged:
                letters = (each for each in itertools.chain([letter], letters))
    return lines


def _families(
    lines: Sequence[Line], depth: int, subsystems: Mapping[str, str]
) -> list[dict[str, list[int]]]:
    """For each, the places of the lines of each member."""
    found: dict[Any, dict[str, list[int]]] = collections.defaultdict(dict)
    for place, line in enumerate(lines):
        parts = line.part.split(".")
        if len(parts) > depth:
            path, numbered = ".".join(parts[: depth + 1]), _NUMBERED.fullmatch(parts[depth])
            if numbered or path in subsystems:
                kind = numbered[1] if numbered else (subsystems[path],)
                found[*parts[:depth], kind].setdefault(path, []).append(place)
    return [
        members
        for members in found.values()
        if len(members) >= (2 if members.keys() <= subsystems.keys() else FEWEST_BLOCKS)
    ]


class _Family:
    def __init__(
        self,
        lines: Sequence[Line],
        members: Mapping[str, list[int]],
        depth: int,
        letter: str,
        subsystems: Collection[str],
    ) -> None:
        self._lines, self._members, self._depth, self._letter = lines, members, depth, letter
        self._fewest = 2 if next(iter(members)) in subsystems else FEWEST_BLOCKS
        users: collections.Counter[str] = collections.Counter()
        for member, places in members.items():
            names = {symbol.name for place in places for symbol in lines[place].symbols()}
            users.update(name for name in names if not f"{name}.".startswith(f"{member}."))
        # What all the members use is one thing to them, whatever number it has.
        self._common = {name for name, count in users.items() if count >= max(len(members) - 1, 2)}

    def _relative(self, name: str, member: str) -> str:
        parts, own, depth = name.split("."), member.split("."), self._depth
        if len(parts) <= depth or parts[:depth] != own[:depth]:
            return name
        is_own = parts[depth] == own[depth]
        mine, other = (_NUMBERED.fullmatch(each[depth]) for each in (own, parts))
        if mine and other and (is_own or name not in self._common):
            offset = int(other[2]) - int(mine[2])
            parts[depth] = f"{other[1]}[{self._letter}{f'{offset:+}' if offset else ''}]"
        elif is_own:
            parts[depth] = self._letter
        return ".".join(parts)

    def _general(self, line: Line, member: str) -> Line:
        def change(node: sp.Basic) -> sp.Basic | None:
            if not node.is_Symbol or isinstance(node, ex.Numbers):
                return None
            name = self._relative(node.name, member)
            if name == node.name:
                return node
            return forms.signal(name) if folding.is_signal(node) else type(node)(name)

        general = line.mapped(lambda expr: folding.replaced(expr, change))
        return general._replace(part=self._relative(line.part, member))

    def merged(self) -> dict[int, Line | None]:
        """What takes the place of each line that is merged."""
        alike: dict[Any, dict[Any, list[tuple[str, int, Line]]]] = {}
        for member, places in self._members.items():
            general = [self._general(self._lines[place], member) for place in places]
            same = alike.setdefault(frozenset(g.left for g in general if not g.is_wire), {})
            seen: collections.Counter[Any] = collections.Counter()
            for place, line in zip(places, general, strict=True):
                seen[key := _key(line)] += 1
                same.setdefault((key, seen[key]), []).append((member, place, line))
        merged: dict[int, Line | None] = {}
        for group in (group for same in alike.values() for group in same.values()):
            if len(group) >= self._fewest:
                _, first, line = group[0]
                heading = self._heading([member.rpartition(".")[2] for member, _, _ in group])
                merged |= dict.fromkeys(place for _, place, _ in group)
                merged[first] = line._replace(under=(heading, *line.under))
        return merged

    def _heading(self, members: Sequence[str]) -> Words:
        matches = [match for member in members if (match := _NUMBERED.fullmatch(member))]
        numbers = sorted(int(match[2]) for match in matches)
        values: list[Any] = [*numbers] if numbers else [*members]
        if len(numbers) > 3 and numbers == list(range(numbers[0], numbers[-1] + 1)):
            values = [numbers[0], DOTS, numbers[-1]]
        first = forms.Label(values[0]) if isinstance(values[0], str) else values[0]
        start = sp.Eq(forms.Constant(self._letter), first, evaluate=False)
        return words("for {}" + ", {}" * len(values[1:]), start, *values[1:])


def _key(line: Line) -> Any:
    return line.part, tuple(map(_unordered, line.contents()))


def _unordered(expr: sp.Basic) -> Any:
    """Equal for expressions that differ in the order of terms or factors alone."""
    if not expr.args:
        return expr
    args = list(map(_unordered, expr.args))
    is_unordered = expr.is_Add or expr.is_Mul or isinstance(expr, sp.Min | sp.Max | sp.And | sp.Or)
    return expr.func, frozenset(collections.Counter(args).items()) if is_unordered else tuple(args)
