"""Whether the finished bundle has what the handler imports, under the names that it expects."""

from __future__ import annotations

import sys
from pathlib import Path

from .._bundling.projects import how_to_declare
from .._bundling.selection import Selection
from .._core.problems import Problems
from .handler_source import module_of
from .imports import needed_names
from .modules import Modules, is_package
from .options import FunctionSpec

# The SDK with its dependencies, Lambda's runtime client with its own, and the layer.
_IN_LAMBDA = {
    *("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "six", "urllib3"),
    *("awslambdaric", "simplejson", "snapshot_restore_py", "lambda_runtime"),
}
# By the minor version of Python that made the change.
_ADDED = {14: "annotationlib compression", 15: "profiling"}
_REMOVED = {
    12: "asynchat asyncore distutils imp smtpd",
    13: "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap nis nntplib ossaudiodev pipes "
    "sndhdr spwd sunau telnetlib uu xdrlib",
}


def check_bundle(
    bundle: Path, selection: Selection, handler: str, spec: FunctionSpec, problems: Problems
) -> None:
    modules, module = Modules(selection, complete=False), module_of(handler)
    standard, about = _standard_library(spec.version), f"handler ({handler!r})"
    top, imported = module.partition(".")[0], needed_names(modules, module)
    for name in sorted({top, *imported}):
        ours = modules.find(name)
        # A package comes before a module of its name.
        if ours and not is_package(ours) and (bundle / name / "__init__.py").is_file():
            text = f"a dependency installs the package {name}, which hides {ours}. Rename the file."
            if name == top:
                problems.error(f"{about}: {text}")
            else:
                problems.warn("hidden-module", text)
    present = {path.name.partition(".")[0] for path in bundle.iterdir()}
    for name in sorted(present & standard):
        if (ours := modules.find(name)) and ours.is_file():
            text = f"{ours} has the name of Python's own {name}, so one hides the other. Rename it."
            problems.warn("hidden-module", text)
    if spec.others.get("layers") or "PYTHONPATH" in spec.environment:
        return  # Then modules can come from anywhere.
    missing = imported - present - standard - _IN_LAMBDA
    if names := sorted(name for name in missing if not modules.excluded(name)):
        problems.warn(
            "dependencies-left-out",
            f"{about} imports {', '.join(names)}, which neither the bundle nor Python "
            f"{spec.version} has, so a layer must. {how_to_declare(selection.entry)}",
        )


def _standard_library(python: str) -> set[str]:
    minor, names = int(python.partition(".")[2]), set(sys.stdlib_module_names)
    for changes, are_there in ((_ADDED, True), (_REMOVED, False)):
        for since, text in changes.items():
            change = names.update if (minor >= since) == are_there else names.difference_update
            change(text.split())
    return names
