"""Which files are source, and a hash that depends on nothing else."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from . import BundlingError

Files = Mapping[str, Path]  # By path inside the bundle.

CACHE_FOLDER = ".batchq-bundles"
MAX_BYTES = 250 * 1024 * 1024

_NOT_SOURCE = {
    *(".DS_Store", ".git", ".hg", ".idea", ".vscode", "cdk.out", "node_modules"),
    *("__pycache__", ".coverage", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    *(".nox", ".tox", ".venv"),
}
_NOT_SOURCE_SUFFIXES = (".pyc", ".pyo", ".egg-info")


def source_files(root: Path) -> dict[str, Path]:
    """Symbolic links are followed, because Lambda gets the files and not the links."""
    if root.is_file():
        return {root.name: root}
    return {path.relative_to(root).as_posix(): path for path in _walk(root, ())}


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise BundlingError(f"{folder} links back to a folder that contains it. Remove the link.")
    for path in folder.iterdir():
        if path.name in _NOT_SOURCE or path.name.endswith(_NOT_SOURCE_SUFFIXES):
            continue
        if path.is_file():
            yield path
        elif not path.exists():
            raise BundlingError(f"{path} is a link to nothing. Fix or remove it.")
        elif path.is_dir() and not _is_generated(path):
            yield from _walk(path, (*above, real))


def _is_generated(folder: Path) -> bool:
    """A virtual environment or a cloud assembly, under any name."""
    return (folder / "pyvenv.cfg").is_file() or (folder / CACHE_FOLDER).is_dir()


def fingerprint(files: Files, *facts: str) -> str:
    digest = hashlib.sha256(repr(facts).encode())
    for name in sorted(files):
        with files[name].open("rb") as file:
            digest.update(name.encode(errors="surrogateescape") + b"\0")
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def copy(files: Files, target: Path) -> None:
    for name, source in files.items():
        destination = target / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        destination.unlink(missing_ok=True)
        shutil.copyfile(source, destination)
        # Lambda runs as another user, who must be able to read it.
        destination.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)


def check_size(files: Files) -> None:
    sizes: dict[str, int] = {}
    for name, path in files.items():
        top = name.partition("/")[0]
        sizes[top] = sizes.get(top, 0) + path.stat().st_size
    if (total := sum(sizes.values())) > MAX_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
        raise BundlingError(
            f"the bundle is {total / 2**20:,.0f} MB, and Lambda allows {MAX_BYTES // 2**20} MB "
            "with layers. Make it smaller; its largest parts are "
            + ", ".join(f"{name} ({sizes[name] / 2**20:,.0f} MB)" for name in largest)
            + "."
        )
