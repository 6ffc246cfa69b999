"""Runs uv for a Lambda runtime and architecture."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from . import BundlingError


@dataclass(frozen=True)
class Target:
    python: str  # "3.14"
    architecture: str  # "x86_64" or "arm64"

    def __str__(self) -> str:
        return f"Python {self.python} on {self.architecture}"

    @property
    def flags(self) -> list[str]:
        machine = "aarch64" if self.architecture == "arm64" else "x86_64"
        glibc = "2_17" if self.python == "3.11" else "2_34"  # Amazon Linux 2, then 2023.
        return [
            *("--python-version", self.python),
            *("--python-platform", f"{machine}-manylinux_{glibc}"),
            *("--only-binary", ":all:"),
        ]


def uv(*arguments: str | Path, folder: Path, failure: str) -> str:
    """uv's output. `failure` introduces its error, if there is one."""
    # This interpreter only builds local packages; the target's own is never needed.
    done = _run(*arguments, "--python", sys.executable, folder=folder)
    if done.returncode:
        raise BundlingError(f"{failure} uv says:\n{done.stderr.strip()}")
    return done.stdout


def lock_is_stale(project: Path) -> bool:
    """False also where uv cannot tell, as on a machine without the project's Python."""
    return _run("lock", "--check", folder=project).returncode == 1


def _run(*arguments: str | Path, folder: Path) -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), *arguments, "--no-python-downloads", "--color", "never", "--quiet"]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
