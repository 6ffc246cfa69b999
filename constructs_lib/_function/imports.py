"""Follows a handler's imports through the user's own files, to find what would stop them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import IntEnum
from importlib.util import resolve_name
from pathlib import Path

from .modules import Modules, bindings, children, is_package, may_define, parse
from .syntax import Finding, syntax_mistakes

_Import = ast.Import | ast.ImportFrom
_CATCH_ALL = {"Exception", "BaseException", "SyntaxError"}
_CATCH_IMPORTS = {"ImportError", "ModuleNotFoundError"}
_CHANGES_PATH = re.compile(rb"sys\.path\b|addsitedir")


class _Reach(IntEnum):
    """What becomes of a failure in an import."""

    CAUGHT = 0
    OPTIONAL = 1  # An ImportError is caught.
    SOMETIMES = 2  # It is in a branch.
    LATER = 3  # It is in a function.
    ALWAYS = 4


class _Walk:
    """From a module through all of the user's own that it may import."""

    def __init__(self, modules: Modules, module: str) -> None:
        self.reached: dict[Path, _Reach] = {}
        self.findings: dict[str, bool] = {}
        self.needed: set[str] = set()  # Top-level names that it cannot do without.
        waiting = [(name, _Reach.ALWAYS) for name in _with_parents(module)]
        while waiting:
            name, reach = waiting.pop()
            path = modules.find(name)
            if path and path.is_file() and self.reached.get(path, _Reach.CAUGHT) < reach:
                self.reached[path] = reach
                waiting += self._read(modules, name, path)

    def _read(self, modules: Modules, name: str, path: Path) -> Iterator[tuple[str, _Reach]]:
        package = name if is_package(path) else name.rpartition(".")[0]
        tree = parse(path)
        for node, how in _imports(tree, self.reached[path]) if tree else ():
            try:
                targets = _targets(node, package)
                mistake = _unresolved(modules, node, targets, path)
            except ImportError:
                why = "reaches above the bundle's top, which is not a package. Import it by name."
                targets, mistake = [], Finding(why, certain=True)
            if how > _Reach.SOMETIMES:
                self.needed.update(target.partition(".")[0] for target in targets)
            if mistake and how > _Reach.OPTIONAL:
                text = f"{path}, line {node.lineno}: `{ast.unparse(node)}` {mistake.text}"
                self.findings[text] = mistake.certain and how is _Reach.ALWAYS
            yield from ((each, how) for target in targets for each in _with_parents(target))


def import_mistakes(modules: Modules, module: str, python: str) -> Iterator[Finding]:
    walk = _Walk(modules, module)
    yield from (Finding(*each) for each in walk.findings.items())
    for path, (text, certain) in syntax_mistakes(list(walk.reached), python).items():
        yield Finding(f"{path}, {text}", certain and walk.reached[path] is _Reach.ALWAYS)


def needed_names(modules: Modules, module: str) -> set[str]:
    """The top-level names that it imports. None of them, if it changes where Python looks."""
    walk = _Walk(modules, module)
    moves = any(_CHANGES_PATH.search(path.read_bytes()) for path in walk.reached)
    return set() if moves else walk.needed


def _with_parents(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def _imports(node: ast.AST, reach: _Reach) -> Iterator[tuple[_Import, _Reach]]:
    for child in children(node):
        if isinstance(child, _Import):
            yield child, min(reach, _reach_within(node, child))
        elif not isinstance(child, ast.expr):
            yield from _imports(child, min(reach, _reach_within(node, child)))


def _reach_within(parent: ast.AST, child: ast.AST) -> _Reach:
    if isinstance(parent, ast.Module | ast.ClassDef):
        return _Reach.ALWAYS
    if isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef):
        return _Reach.LATER
    if isinstance(parent, ast.Try | ast.TryStar) and child in parent.body:
        guards = [handler.type or ast.Name("BaseException") for handler in parent.handlers]
    elif isinstance(parent, ast.With):  # Such as `suppress(ImportError)`.
        guards = [item.context_expr for item in parent.items]
    else:
        return _Reach.SOMETIMES
    caught = {each.id for guard in guards for each in ast.walk(guard) if isinstance(each, ast.Name)}
    if caught & _CATCH_ALL:
        return _Reach.CAUGHT
    return _Reach.OPTIONAL if caught & _CATCH_IMPORTS else _Reach.ALWAYS


def _targets(node: _Import, package: str) -> list[str]:
    """The modules that it may load. For `from`, the first is the one that it names."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    base = resolve_name("." * node.level + (node.module or ""), package)
    return [base, *(f"{base}.{alias.name}" for alias in node.names if alias.name != "*")]


def _unresolved(modules: Modules, node: _Import, targets: list[str], user: Path) -> Finding | None:
    relative = isinstance(node, ast.ImportFrom) and node.level > 0
    for target in targets:
        if modules.find(target):
            continue
        if modules.excluded(target):  # A layer or a dependency may have one of that name.
            return Finding(f"needs {target}, which exclude leaves out.", certain=relative)
        parent, _, name = target.rpartition(".")
        home = modules.find(parent) if parent else None
        # A package without an `__init__.py` may continue in a dependency.
        is_whole = bool(home and home.is_file())
        if not (modules.complete and (relative or is_whole)):
            continue
        if home and is_package(home):
            folder = home.parent if is_whole else home
            if any(folder.glob(f"{name}.*so")):
                return None
        if isinstance(node, ast.Import) or target == targets[0]:
            if relative or is_package(home):  # `six.moves` is made by a module.
                certain = relative and (is_whole or not home)
                return Finding(f"needs {target}, which does not exist.", certain)
        elif home and not _has(home, name, node, user):
            # Unless something sets the name as it runs.
            return Finding(f"needs {name}, which {parent} does not have.", certain=False)
    return None


def _has(module: Path, name: str, node: _Import, user: Path) -> bool:
    if module.is_dir():
        return False
    tree = parse(module)
    if tree is None or name.startswith("__"):
        return True
    # In a package's own `__init__.py`, the import in question does not count.
    bound = {key for key, by in bindings(tree) if module != user or by not in node.names}
    return may_define(bound, name)
