"""An entry folder's dependencies: what they are made from, and installing them."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from . import BundlingError
from .files import fingerprint, source_files
from .uv import Target, lock_is_stale, uv

# The layer has the runtime, and nothing in Lambda needs the CDK.
_NEVER_BUNDLED = ("batch-queue-function", "aws-cdk-lib", "cdk-nag", "constructs", "jsii")
_CDK_PREFIX = "aws-cdk-"

_PYLOCK = ("--format", "pylock.toml", "--no-header")
_PACKAGE = "[[packages]]"
_PATH = re.compile(r'(?<=\bpath = )"[^"]*"')
_FILE_URL = re.compile(r'\burl = "file://([^"]*)"')
_ADDRESS = re.compile(r'\b(?:path = "|(?:url|index) = "file:)[^"]*"')
_REQUIREMENT = re.compile(
    r"\s*(?:(?P<include>-[rc]|--requirement|--constraint)|-[ef]|--editable|--find-links"
    r"|[\w.-]+(?:\[.*?\])?\s*@)?[\s=]*(?P<url>file:(?://)?)?(?P<path>[^;\[#]*)"
)


@dataclass(frozen=True)
class Dependencies:
    entry: Path
    fingerprint: str
    pylock: str | None  # None for requirements.txt, which is resolved only when it is installed.

    def install(self, target: Target, destination: Path) -> None:
        failure = (
            f"its dependencies cannot be installed for {target}. Each needs a wheel for that "
            "target: choose a version, runtime or architecture that has one."
        )
        with TemporaryDirectory() as temporary:
            work = Path(temporary)
            _, *packages = self._resolve(target, work, failure).split(_PACKAGE)
            # Without requires-python, which uv would hold against this machine's interpreter.
            wheels = ['lock-version = "1.0"\ncreated-by = "batch-queue-function"\n']
            for package in packages:
                facts = tomllib.loads(f"{_PACKAGE}{package}")["packages"][0]
                if facts["name"] in _NEVER_BUNDLED or facts["name"].startswith(_CDK_PREFIX):
                    continue
                if "directory" in facts:
                    package = self._built(facts, work / facts["name"])
                wheels.append(_PATH.sub(lambda path: self._absolute(path[0]), package))
            (work / "pylock.toml").write_text(_PACKAGE.join(wheels), encoding="utf-8")
            if len(wheels) > 1:
                install = ["pip", "install", "-r", str(work / "pylock.toml"), *target.flags]
                place = ["--target", str(destination), "--link-mode", "copy"]
                uv(*install, *place, folder=self.entry, failure=failure)
        (destination / ".lock").unlink(missing_ok=True)

    def _resolve(self, target: Target, work: Path, failure: str) -> str:
        if self.pylock is not None:
            if lock_is_stale(self.entry):
                raise BundlingError("uv.lock does not match pyproject.toml. Run `uv lock`.")
            return self.pylock
        excludes = work / "excludes.txt"
        excludes.write_text("\n".join(_NEVER_BUNDLED), encoding="utf-8")
        command = ["pip", "compile", "requirements.txt", "--no-sources", *_PYLOCK, *target.flags]
        return uv(*command, "--excludes", excludes, folder=self.entry, failure=failure)

    def _built(self, facts: dict[str, Any], folder: Path) -> str:
        """A local package as a wheel. uv's own cache would miss a change to its code."""
        source = self.entry / facts["directory"]["path"]
        # Through an sdist, so that an old build/ folder cannot leak into the wheel.
        failure = f"the local package {source} cannot be built."
        uv("build", source, "--out-dir", folder, folder=self.entry, failure=failure)
        wheel = next(folder.glob("*.whl"))
        fields = {key: facts[key] for key in ("name", "marker") if key in facts}
        lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
        archive = f"archive = {{ path = {json.dumps(str(wheel))}, hashes = {{}} }}"
        return "\n".join(["", *lines, archive, ""])

    def _absolute(self, quoted: str) -> str:
        return json.dumps(str(self.entry / json.loads(quoted)))


def dependencies_of(entry: Path) -> Dependencies | None:
    if (requirements := entry / "requirements.txt").is_file():
        return Dependencies(entry, _fingerprint_all(_named_in(requirements, entry, ())), None)
    project = entry / "pyproject.toml"
    if not project.is_file() or not _declares_packages(project):
        return None
    if not any((folder / "uv.lock").is_file() for folder in (entry, *entry.parents)):
        raise BundlingError("it has a pyproject.toml but no uv.lock. Run `uv lock` there.")
    pylock = uv(
        *("export", "--frozen", "--no-default-groups", *_PYLOCK),
        *(flag for name in _NEVER_BUNDLED for flag in ("--prune", name)),
        *(() if installs_src(entry) else ("--no-emit-project",)),
        folder=entry,
        failure="its uv.lock cannot be read. Run `uv lock` there.",
    )
    local = [entry / json.loads(path) for path in _PATH.findall(pylock)]
    local += [Path(unquote(path)) for path in _FILE_URL.findall(pylock)]
    packages = _ADDRESS.sub("", pylock.partition(_PACKAGE)[2])
    return Dependencies(entry, fingerprint({}, packages, _fingerprint_all(local)), pylock)


def installs_src(entry: Path) -> bool:
    """Whether the entry is a package whose `src` folder is installed into the bundle."""
    project = entry / "pyproject.toml"
    if (entry / "requirements.txt").is_file() or not (
        (entry / "src").is_dir() and project.is_file()
    ):
        return False
    return b"[build-system]" in project.read_bytes()


def _declares_packages(pyproject: Path) -> bool:
    try:
        document = tomllib.loads(pyproject.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise BundlingError(f"{pyproject} is not valid TOML: {error}.") from None
    if document.get("tool", {}).get("poetry", {}).get("dependencies", {}).keys() - {"python"}:
        raise BundlingError("its dependencies are Poetry's. Export them to a requirements.txt.")
    project = document.get("project", {})
    declared = project.get("dependencies") or "dependencies" in project.get("dynamic", ())
    return bool(declared) or installs_src(pyproject.parent)


def _named_in(requirements: Path, entry: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """The files and folders that a requirements file draws on."""
    if requirements.resolve() in above:
        return
    for line in requirements.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        match = _REQUIREMENT.match(line)
        name = match["path"].strip() if match else ""
        if not match or not name.isprintable() or not name or len(name) > 1000:
            continue
        name = unquote(name) if match["url"] else name
        if match["include"] and (included := requirements.parent / name).is_file():
            yield included
            yield from _named_in(included, entry, (*above, requirements.resolve()))
        elif (name.startswith(".") or "/" in name) and (entry / name).exists():
            yield entry / name


def _fingerprint_all(paths: Iterable[Path]) -> str:
    return fingerprint({}, *(fingerprint(source_files(path)) for path in paths))
