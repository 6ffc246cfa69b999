"""Local packages, built at every synth: only its build knows which files a package is made of."""

from __future__ import annotations

import hashlib
import io
import stat
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from .installed import without_addresses
from .uv import Uv

_ABOUT_THE_BUILD = (".dist-info/RECORD", ".dist-info/WHEEL")


@dataclass(frozen=True)
class LocalWheel:
    source: Path
    name: str
    content: bytes = field(repr=False)

    @classmethod
    def build(cls, uv: Uv, source: Path) -> LocalWheel:
        with TemporaryDirectory() as work:
            # setuptools would add whatever an old build/ folder holds.
            config = Path(work, "setup.cfg")
            config.write_text(f"[build]\nbuild_base = {work}/build\n", encoding="utf-8")
            uv = replace(uv, settings={**uv.settings, "DIST_EXTRA_CONFIG": str(config)})
            failure = f"the local package {source} cannot be built."
            uv("build", source, "--wheel", "--out-dir", work, failure=failure)
            wheel = next(Path(work).glob("*.whl"))
            return cls(source, wheel.name, wheel.read_bytes())

    @cached_property
    def digests(self) -> list[str]:
        """Not of the wheel as a whole, which holds dates and the backend's version."""
        digests = [self.name]
        with ZipFile(io.BytesIO(self.content)) as archive:
            for file in archive.infolist():
                if not (file.is_dir() or file.filename.endswith(_ABOUT_THE_BUILD)):
                    content = archive.read(file)
                    if file.filename.endswith(".dist-info/METADATA"):
                        content = without_addresses(content)
                    runs = file.external_attr >> 16 & stat.S_IXUSR
                    digests.append(f"{file.filename} {runs} {hashlib.sha256(content).hexdigest()}")
        return sorted(digests)

    @cached_property
    def files(self) -> dict[str, Path]:
        """What it installs, each with the file that it most likely comes from."""
        with ZipFile(io.BytesIO(self.content)) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
        return {
            name: path if (path := self.source / "src" / name).exists() else self.source / name
            for name in names
            if not name.partition("/")[0].endswith((".dist-info", ".data"))
        }
