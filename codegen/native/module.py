"""Generated source as a Python module, with lines that tracebacks and debuggers can show."""

import hashlib
import linecache
import types


def _name(source: str) -> str:
    return "symsim_model_" + hashlib.sha256(source.encode()).hexdigest()[:12]


def compiled_source(source: str) -> types.CodeType:
    filename = f"<{_name(source)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return compile(source, filename, "exec")


def import_source(source: str) -> types.ModuleType:
    module = types.ModuleType(_name(source))
    exec(compiled_source(source), module.__dict__)
    return module
