"""What import-linter cannot check of the layout."""

import ast
import collections
import graphlib

from symsim import codes
from symsim.host.code import service_modules
from symsim.taskcode.calls import REQUESTS
from tests import ROOT

Tuple = collections.namedtuple("Tuple", "")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for package in ("symsim", "codegen")
    for path in (ROOT / package).rglob("*.py")
}


def _imports(tree):
    """Those for types and inside functions too, as pairs of a module and a name in it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield (inner, "") if inner in MODULES else (node.module, alias.name)


def _is_private(name):
    return name.startswith("_") and not name.endswith("_") and not hasattr(Tuple, name)


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: {module for module, _ in _imports(tree)} for name, tree in MODULES.items()}
    graphlib.TopologicalSorter(graph).prepare()


def test_no_module_uses_the_private_names_of_another():
    def bound(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                yield node.name
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                yield getattr(node, "attr", getattr(node, "id", ""))

    own = {name: set(bound(tree)) for name, tree in MODULES.items()}
    ours, found = set().union(*own.values()), []
    for name, tree in MODULES.items():
        used = {each for _, each in _imports(tree)}
        used |= {
            node.attr
            for node in ast.walk(tree)
            # The library's own tasks make calls of `rt` that users are not offered.
            if isinstance(node, ast.Attribute)
            and ast.unparse(node.value) not in ("self", "super()", "rt")
        }
        found += [(name, each) for each in used & ours - own[name] if _is_private(each)]
    assert found == []


def test_every_request_has_a_service_and_every_service_a_request():
    served = {function.__name__ for group in service_modules().values() for function in group}
    asked = {f"serve{name.lower()}" for name, number in REQUESTS.items() if number > codes.EXECUTE}
    assert served == asked
