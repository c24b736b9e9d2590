"""Generated source as a Python module, with lines that tracebacks and debuggers can show."""

import hashlib
import linecache
import types


def import_source(source: str) -> types.ModuleType:
    name = "symsim_model_" + hashlib.sha256(source.encode()).hexdigest()[:12]
    filename = f"<{name}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = types.ModuleType(name)
    exec(compile(source, filename, "exec"), module.__dict__)
    return module
