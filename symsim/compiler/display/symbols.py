"""Names as mathematical symbols. No letter of a name is ever taken for LaTeX.

``gamma1`` and ``k_p`` get subscripts, and so does a path: ``car.v`` is v with the subscript car.
"""

import collections
import re
import unicodedata
from collections.abc import Collection, Mapping

from sympy.printing.latex import greek_letters_set

from symsim.errors import refusal

_ESCAPES = {
    **{character: "\\" + character for character in "_{}%#&$ "},
    **{character: "{" + character + "}" for character in "<>-',;:+=*/!?()[]|"},
    "\\": r"\backslash{}",
    "^": r"\hat{}",
    "~": r"{\sim}",
    '"': "{''}",
    "`": "{'}",
    "…": r"{\ldots}",
}
# LaTeX has no command for omicron, and pi is the number, where a block of that name is a PI.
_GREEK = (greek_letters_set - {"omicron", "pi"}) | {"varphi", "varepsilon", "vartheta"}
_GREEK |= set("Gamma Delta Theta Lambda Xi Sigma Upsilon Phi Psi Omega".split())  # noqa: SIM905
_ACCENTS = ("hat", "bar", "dot", "ddot", "tilde")
_SEGMENT = re.compile(r"(.*?)((?:\[[^\]]*\])*)", re.S)
_NUMBERED = re.compile(r"(.*[^0-9_])_?([0-9]+)", re.S)


def _greek(text: str) -> str | None:
    """The command for a Greek letter, or for the name of one."""
    if len(text) == 1 and (name := unicodedata.name(text, "")).startswith(("GREEK", "MICRO")):
        letter = name.split()[-1].lower().replace("lamda", "lambda").replace("sign", "mu")
        text = letter.capitalize() if "CAPITAL" in name else letter
        if text.lower() == "pi":
            return "\\" + text
    return "\\" + text if text in _GREEK else None


def _escaped(character: str) -> str:
    if character in _ESCAPES or not character.isprintable():
        return _ESCAPES.get(character, "?")
    if character.isascii():
        return character
    if command := _greek(character):
        return f"{{{command}}}"
    return rf"\text{{{character}}}"


def upright(text: str) -> str:
    """Letter for letter."""
    return r"\mathrm{" + "".join(map(_escaped, text)) + "}"


def _letter(text: str) -> str | None:
    return text if len(text) == 1 and text.isascii() and text.isalpha() else _greek(text)


def _word(text: str) -> str:
    return text if text.isascii() and text.isdigit() else _letter(text) or upright(text)


def _indices(text: str) -> list[str]:
    """Those in square brackets, which are ours: a name has none."""
    return [re.sub(r"[^\w+:,-]", "", index) for index in re.findall(r"\[([^\]]*)\]", text)]


def _split(segment: str) -> tuple[str, str]:
    match = _SEGMENT.fullmatch(segment)
    assert match
    return match[1], match[2]


def _base(stem: str) -> tuple[str, list[str]]:
    """The symbol and its subscripts."""
    head, *rest = stem.split("_")
    numbered = _NUMBERED.fullmatch(head)
    letter = _letter(numbered[1] if numbered else head)
    if letter and all(rest):
        for part in rest:
            letter = rf"\{part}{{{letter}}}" if part in _ACCENTS else letter
        subscripts = [numbered[2]] if numbered else []
        return letter, subscripts + [_word(part) for part in rest if part not in _ACCENTS]
    word, _, last = stem.rpartition("_")
    if word.strip("_") and (letter := _letter(last)):
        return upright(word), [letter]
    numbered = _NUMBERED.fullmatch(stem)
    return (upright(numbered[1]), [numbered[2]]) if numbered else (upright(stem), [])


def _owner(segment: str) -> str:
    stem, indices = _split(segment)
    numbered = _NUMBERED.fullmatch(stem)
    words = [_word(part) for part in (numbered.groups() if numbered else [stem]) if part]
    space = "" if numbered and len(words[0]) == 1 else r"\,"
    return space.join(words + _indices(indices))


def _subscripted(base: str, subscripts: list[str]) -> str:
    below = ",".join(filter(None, subscripts))
    if not below:
        return base
    base = f"{{{base}}}" if re.search(r"(?<!\\)[_^']", base) else base
    return f"{base}_{below}" if len(below) == 1 else f"{base}_{{{below}}}"


def latex_name(name: str, given: Mapping[str, str] | None = None) -> str:
    """`given` has the user's own symbols, as `renamed` takes them."""
    given = given or {}
    *owners, last = name.split(".")
    stem, indices = _split(last)
    whole = ".".join([*owners, stem])
    if name in given or whole in given:
        owners, last = [], given.get(name, given.get(whole, ""))
        indices = "" if name in given else indices
    else:
        owners, last = [_renamed_part(owner, given) for owner in owners], _renamed_part(stem, given)
    is_code = last != stem and _is_code(last)
    base, subscripts = (last, []) if is_code else _base(last)
    below = [new if _is_code(new) and new not in name.split(".") else _owner(new) for new in owners]
    return _subscripted(base, subscripts + below + _indices(indices))


def _is_code(symbol: str) -> bool:
    return bool(re.search(r"[\\{}^']", symbol))


def _renamed_part(segment: str, given: Mapping[str, str]) -> str:
    stem, indices = _split(segment)
    if stem in given:
        return given[stem] + indices
    numbered = _NUMBERED.fullmatch(stem)
    if numbered and numbered[1] in given and not _is_code(given[numbered[1]]):
        return given[numbered[1]] + numbered[2] + indices
    return segment


def renamed(name: str, given: Mapping[str, str]) -> str:
    """A key of `given` is a whole name, or a part between dots, with or without its number."""
    if name in given:
        return given[name]
    return ".".join(filter(None, (_renamed_part(part, given) for part in name.split(".")))) or name


def keys_for(name: str) -> set[str]:
    """The keys that would rename it."""
    stems = [_split(part)[0] for part in name.split(".")]
    unnumbered = [match[1] for stem in stems if (match := _NUMBERED.fullmatch(stem))]
    return {name, _split(name)[0], *stems, *unnumbered}


def check_symbol(name: str, symbol: object) -> None:
    if not isinstance(symbol, str):
        raise refusal(f"The symbol for {name!r} is {symbol!r:.60}", 'Give text, such as "K_p".')
    depth = 0
    for brace in re.findall(r"\\.|[{}]", symbol):
        depth += {"{": 1, "}": -1}.get(brace, 0) if depth >= 0 else 0
    if depth or re.search(r"(?<!\\)[$%&#]", symbol):
        mend = r'Give the mathematics alone, with its braces in pairs, as in r"\hat{x}".'
        raise refusal(f"The symbol for {name!r} is {symbol!r:.60}", mend)


def spellings(names: Collection[str], given: Mapping[str, str], inside: str = "") -> dict[str, str]:
    """A symbol for each name, and no two alike. Names under the path `inside` leave it out."""

    def choices(name: str) -> list[str]:
        is_given = name in given or _split(name)[0] in given
        short = name.removeprefix(f"{inside}.") if inside and not is_given else name
        full = latex_name(name, given)
        return [latex_name(short, given), full, full if is_given else upright(name)]

    options = {name: choices(name) for name in names}
    chosen = {name: each[0] for name, each in options.items()}
    for attempt in (1, 2, 2):
        counts = collections.Counter(chosen.values())
        chosen |= {name: options[name][attempt] for name, s in chosen.items() if counts[s] > 1}
    return chosen
