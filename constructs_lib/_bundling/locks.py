"""A uv project's packages, from a lock that is fresh and was made for the target."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from . import BundlingError
from .projects import installs_itself, lock_of, read_toml
from .resolution import NEVER_BUNDLED, PYLOCK, Package, packages_in
from .uv import Target, Uv


def from_lock(uv: Uv, entry: Path, target: Target) -> list[Package]:
    project = uv.folder
    pylock = uv(
        *("export", "--frozen", "--no-default-groups", *PYLOCK),
        *(f"--prune={name}" for name in NEVER_BUNDLED),
        *(() if installs_itself(project, entry) else ("--no-emit-project",)),
        failure=f"the uv.lock of {project} cannot be read. Run `uv lock` there.",
    )
    file = lock_of(project) or project
    lock = read_toml(file)
    # Without pip's indexes, against which every lock would look stale. uv exits with 2 where it
    # cannot tell, as on a machine without the project's Python.
    verdict = Uv(project).attempt("lock", "--check").returncode
    if verdict == 1 or (verdict and _misses_a_requirement(lock, file.parent)):
        raise BundlingError(
            f"uv.lock does not match pyproject.toml, or was made with another index than this "
            f"machine's. Run `uv lock` in {project}."
        )
    pythons = lock.get("requires-python", "")
    # With any patch version, since Lambda chooses that.
    if not any(f"{target.python}.{patch}" in SpecifierSet(pythons) for patch in range(100)):
        raise BundlingError(
            f"uv.lock was made for Python {pythons}, and the function runs {target.python}. "
            "Choose another runtime, or change requires-python and run `uv lock`."
        )
    markers = lock.get("supported-markers")
    if markers and not any(Marker(marker).evaluate(target.environment) for marker in markers):
        raise BundlingError(
            f"uv.lock was not made for Linux with {target}. Add that to tool.uv.environments "
            "and run `uv lock`."
        )
    return packages_in(pylock, project)


def _misses_a_requirement(lock: dict[str, Any], root: Path) -> bool:
    """A lock records what each local project required when it was made."""
    for package in lock.get("package", ()):
        recorded = package.get("metadata", {}).get("requires-dist", ())
        for kind in package.get("source", {}).keys() & {"directory", "editable", "virtual"}:
            project = read_toml(root / package["source"][kind] / "pyproject.toml")
            for line in project.get("project", {}).get("dependencies", ()):
                if not any(_records(each, Requirement(line)) for each in recorded):
                    return True
    return False


def _records(recorded: dict[str, Any], wanted: Requirement) -> bool:
    # A source of its own replaces the version.
    has_source = recorded.keys() & {"directory", "editable", "git", "path", "url", "virtual"}
    same = has_source or SpecifierSet(recorded.get("specifier", "")) == wanted.specifier
    return recorded["name"] == canonicalize_name(wanted.name) and bool(same)
