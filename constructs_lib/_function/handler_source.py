"""Checks a handler by reading its source. Importing it would need its dependencies and settings."""

from __future__ import annotations

import ast
from difflib import get_close_matches

from .modules import Modules, bindings, may_define, parse

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def module_of(handler: str) -> str:
    return handler.replace("/", ".").rpartition(".")[0]


def mistake_in(modules: Modules, handler: str) -> str | None:
    module, name = module_of(handler), handler.rpartition(".")[2]
    path = modules.find(module)
    if path is None or path.is_dir():
        return _absence(modules, module)
    if (tree := parse(path)) is None:
        return None  # `imports` reports it.
    bound = dict(bindings(tree))
    if not may_define(bound, name):
        functions = [key for key, node in bound.items() if isinstance(node, _Function)]
        return f"{path} does not define {name}.{_suggestion(name, functions)}"
    node = bound.get(name)
    return _signature_mistake(node) if isinstance(node, _Function) else None


def _absence(modules: Modules, module: str) -> str:
    if modules.excluded(module):
        return f"exclude leaves out {module}. Change its patterns."
    file = modules.selection.entry / f"{module.replace('.', '/')}.py"
    if file.is_file():
        return f"{file} is never bundled, or a module hides its folder. Rename it."
    others = [each.stem for each in file.parent.glob("*.py")]
    return f"there is no {file}.{_suggestion(file.stem, others)}"


def _signature_mistake(function: _Function) -> str | None:
    spec = function.args
    positional = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
    required = len(positional) - len(spec.defaults)
    if function.decorator_list:
        required = 1  # A decorator may supply arguments.
    called, advice = f"{function.name}({', '.join(positional)})", f"write {function.name}(record)"
    if _takes_event(positional, required):
        if isinstance(function, ast.AsyncFunctionDef) and not function.decorator_list:
            return f"Lambda does not await {called}. Remove async, or {advice}."
        if _returns_a_value(function):
            return None
        return (
            f"{called} returns nothing. To be called once for each record, {advice}. To wrap a "
            "batch_handler, return its response."
        )
    if required <= 1 and (positional or spec.vararg or function.decorator_list):
        return None
    return f"{called} is not a record handler. It is called once for each record: {advice}."


def _takes_event(positional: list[str], required: int) -> bool:
    """As the runtime will judge it."""
    names = [name.strip("_") for name in positional[:2]]
    by_count = required == 2 and names[0] not in ("record", "records")
    return by_count or names in (["event", "context"], ["event", "ctx"])


def _returns_a_value(node: ast.AST) -> bool:
    if isinstance(node, ast.Return):
        return node.value is not None
    own = (child for child in ast.iter_child_nodes(node) if not isinstance(child, _Function))
    return any(map(_returns_a_value, own))


def _suggestion(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, n=1, cutoff=0)
    return f" Did you mean {close[0]}?" if close else " Check the name."
