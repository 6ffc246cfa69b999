"""The modules that every cold start needs, as one file of bytecode, which only a layer has.

Finding and opening forty files takes as long as running them. Importing this runs them instead.
"""

import gc
import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

_PACKAGE, _FOLDER = __spec__.parent, os.path.dirname(__file__)
_FILE = f"{__spec__.cached}.pack"  # So it is for one Python, as this module's own bytecode is.


def write(runs_in: str, *, without: str) -> None:
    """Packs what this process has imported. `runs_in` is where Lambda puts the package."""
    packed = []
    for name, module in sys.modules.items():  # Each comes after those that it imports.
        if name.startswith(f"{_PACKAGE}.") and name not in (__name__, without):
            file = os.path.relpath(str(module.__file__), _FOLDER).replace(os.sep, "/")
            with open(f"{_FOLDER}/{file}", "rb") as source:
                packed.append((name, file, compile(source.read(), f"{runs_in}/{file}", "exec")))
    with open(_FILE, "wb") as pack:
        marshal.dump(packed, pack)


def _run() -> None:
    from mmap import ACCESS_READ, mmap

    with open(_FILE, "rb", 0) as pack, mmap(pack.fileno(), 0, access=ACCESS_READ) as content:
        packed = marshal.loads(content)
    for name, file, _ in packed:
        module = sys.modules[name] = type(sys)(name)
        module.__file__ = path = f"{_FOLDER}/{file}"
        module.__loader__ = loader = SourceFileLoader(name, path)
        module.__spec__ = spec = ModuleSpec(name, loader, origin=path)
        if file.endswith("/__init__.py"):
            module.__path__ = spec.submodule_search_locations = [os.path.dirname(path)]
        module.__package__ = spec.parent
    for name, _, code in packed:
        exec(code, vars(sys.modules[name]))
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, sys.modules[name])


if os.path.exists(_FILE):
    _collecting = gc.isenabled()
    gc.disable()
    _run()
    gc.freeze()  # None of it is garbage, and after a fork a collection would copy its pages.
    if _collecting:
        gc.enable()
