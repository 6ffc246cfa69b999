"""Runs uv for a Lambda runtime and architecture."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from uv import find_uv_bin

from . import BundlingError

_USER_OR_QUERY = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:]+:\S*)(?=@)|(?<=\w\?)\w[^\s`)]*")
_CHATTER = re.compile(
    r"^ *(Using|Resolved|warning: (The requested Python|The `--pylock`|Requirements file)) .*\n",
    re.MULTILINE,
)
_SECRET_NAME = re.compile("TOKEN|PASSWORD|SECRET|KEY")


@dataclass(frozen=True)
class Target:
    python: str  # "3.14"
    architecture: str  # "x86_64" or "arm64"

    def __str__(self) -> str:
        return f"Python {self.python} on {self.architecture}"

    @property
    def glibc(self) -> int:
        """The minor version: Amazon Linux 2's, then 2023's."""
        return 26 if self.python == "3.11" else 34

    @property
    def environment(self) -> dict[str, str]:
        """For markers. Lambda runs a late patch version, where uv would assume the first."""
        return {
            "implementation_name": "cpython",
            "os_name": "posix",
            "platform_machine": "aarch64" if self.architecture == "arm64" else "x86_64",
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "python_full_version": f"{self.python}.99",
            "python_version": self.python,
            "sys_platform": "linux",
        }

    def flags(self, *, strict: bool = False) -> list[str]:
        """uv knows no glibc 2.26, so it is given the one below (`strict`) or the one above."""
        glibc = (17 if strict else 28) if self.glibc == 26 else self.glibc
        return [
            f"--python-version={self.environment['python_full_version']}",
            f"--python-platform={self.environment['platform_machine']}-manylinux_2_{glibc}",
        ]

    def has_glibc_for(self, wheel: str) -> bool:
        needs = re.findall(r"manylinux_2_(\d+)", wheel.replace("manylinux2014", "manylinux_2_17"))
        return min(map(int, needs), default=0) <= self.glibc


@dataclass(frozen=True)
class Uv:
    folder: Path
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)  # May hold credentials.

    def __call__(self, *arguments: str | Path, failure: str, stdin: str = "") -> str:
        """uv's output. `failure` introduces its error, if there is one."""
        # This interpreter only builds packages; the target's own is never needed.
        done = self.attempt(*arguments, "--python", sys.executable, stdin=stdin)
        if done.returncode:
            said = _without_secrets(_CHATTER.sub("", done.stderr).strip())
            raise BundlingError(f"{failure} uv says:\n{said}")
        return done.stdout

    def attempt(self, *arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [find_uv_bin(), *arguments, "--no-python-downloads", "--color", "never"],
            cwd=self.folder,
            env={**self.settings, **os.environ, "UV_NO_WRAP": "1", "UV_COMPILE_BYTECODE": "0"},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )


def _without_secrets(text: str) -> str:
    """uv hides most passwords, but not in a line that it quotes, nor a token in a path."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= 8:
            text = text.replace(value, "****")
    return _USER_OR_QUERY.sub("****", text)
