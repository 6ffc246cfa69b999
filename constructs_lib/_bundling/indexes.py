"""pip's index settings, which uv does not read, as uv's."""

from __future__ import annotations

import configparser
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from . import BundlingError
from .projects import read_toml
from .uv import Uv

_AS_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
}
_UV_DEFAULT = ["--index-url", "https://pypi.org/simple"]


def uv_with_indexes(folder: Path) -> Uv:
    """uv's own settings come first, then a requirements file's, then pip's."""
    settings = _pip_settings()
    if not settings or _probe(folder, "--emit-index-url").stdout.split() != _UV_DEFAULT:
        return Uv(folder)
    if "UV_INDEX_URL" in settings and (folder / "requirements.txt").is_file():
        second = _probe(folder, "requirements.txt", "--no-index", stdin="-i file:///other")
        if "Multiple index URLs" in second.stderr:
            del settings["UV_INDEX_URL"]
    if "UV_EXTRA_INDEX_URL" in settings:
        settings["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # How pip chooses among indexes.
    # pip passes over a folder that is not there, where uv would stop.
    links = (each for each in settings.pop("UV_FIND_LINKS", "").split() if _is_there(each))
    if found := ",".join(each if "://" in each else str(Path(each).resolve()) for each in links):
        settings["UV_FIND_LINKS"] = found
    return Uv(folder, settings)


def _is_there(link: str) -> bool:
    return link.startswith("http") or Path(link.removeprefix("file://")).exists()


def uv_for_project(folder: Path) -> Uv:
    """In a workspace, `uv pip` would know only the root's indexes, and so their credentials."""
    tool = read_toml(folder / "pyproject.toml").get("tool", {}).get("uv", {})
    named = [f"{each['name']}={each['url']}" for each in tool.get("index", ()) if "name" in each]
    uv = uv_with_indexes(folder)
    is_member = not (folder / "uv.lock").is_file()
    return Uv(folder, {**uv.settings, "UV_INDEX": " ".join(named)}) if named and is_member else uv


def _probe(folder: Path, *arguments: str, stdin: str = "") -> CompletedProcess[str]:
    with TemporaryDirectory() as work:
        command = ("pip", "compile", "--offline", "--no-header", "--python", sys.executable, "-")
        # uv's settings could name one of the user's files as the output.
        return Uv(folder).attempt(*command, *arguments, "-o", Path(work, "out.txt"), stdin=stdin)


def _pip_settings() -> dict[str, str]:
    config = configparser.RawConfigParser(strict=False)
    for file in _pip_files():
        try:
            config.read(file, encoding="utf-8")
        except (configparser.Error, UnicodeError):
            # Without the parser's words, which quote the line.
            raise BundlingError(f"pip's settings in {file} cannot be read. Fix the file.") from None
    found = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if config.has_section(section)
        for key, value in config.items(section)
    }
    return {
        name: " ".join(value.split())
        for key, name in _AS_UV.items()
        if (value := os.environ.get(f"PIP_{key.upper().replace('-', '_')}") or found.get(key))
    }


def _pip_files() -> list[Path]:
    """Later ones win."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    home, get = Path.home(), os.environ.get
    if os.name == "nt":
        name = "pip.ini"
        system = [Path(get("PROGRAMDATA", ""), "pip")]
        user = [home / "pip", Path(get("APPDATA", ""), "pip")]
    else:
        name, mac = "pip.conf", "Library/Application Support/pip"
        system = [Path(base, "pip") for base in get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
        system += [Path("/etc"), Path("/", mac)]
        user = [home / ".pip", Path(get("XDG_CONFIG_HOME") or home / ".config", "pip"), home / mac]
    folders = [*system, *([] if Path(chosen).is_file() else user), Path(sys.prefix)]
    return [*(folder / name for folder in folders), Path(chosen)]
