"""Checks a handler by reading its source. Importing it would need its dependencies and settings."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from .._bundling.dependencies import installs_src

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def mistake_in(folder: Path, handler: str) -> str | None:
    *package, name = handler.replace("/", ".").split(".")
    module = Path(*package)
    roots = [folder, folder / "src"] if installs_src(folder) else [folder]
    candidates = [
        root / file for root in roots for file in (f"{module}.py", module / "__init__.py")
    ]
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        modules = [file.stem for file in (folder / module.parent).glob("*.py")]
        return f"there is no {candidates[0]}.{_suggestion(module.name, modules)}"
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return None  # Perhaps the function's Python is newer than this one.
    bindings = dict(_bindings(tree))
    if name not in bindings:
        if "*" in bindings or "__getattr__" in bindings:
            return None
        functions = [key for key, node in bindings.items() if isinstance(node, _Function)]
        return f"{path} does not define {name}.{_suggestion(name, functions)}"
    node = bindings[name]
    return _signature_mistake(node) if isinstance(node, _Function) else None


def _signature_mistake(function: _Function) -> str | None:
    spec = function.args
    positional = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
    required = positional[: len(positional) - len(spec.defaults)]
    if positional[:2] != ["event", "context"]:
        if function.decorator_list:
            return None  # A decorator may supply arguments.
        if len(required) <= 1 and (positional or spec.vararg):
            return None
    return (
        f"{function.name}({', '.join(positional)}) is not a record handler. It is called once "
        f"for each record: write {function.name}(record)."
    )


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a module binds, also inside `if`, `try` and `with`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function | ast.ClassDef):
            yield child.name, child
        elif isinstance(child, ast.alias):
            yield child.asname or child.name, child
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id, child
        else:
            yield from _bindings(child)


def _suggestion(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, n=1, cutoff=0)
    return f" Did you mean {close[0]}?" if close else " Check the name."
