"""Import, build and a first batch of ten, in a new process."""

from __future__ import annotations

import compileall
import json
import os
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from shutil import copytree, ignore_patterns
from tempfile import TemporaryDirectory

from lambda_runtime.testing import sqs_event

from .measure import medians, report

HARNESS = """
import decimal, json, logging, sys, time
event = json.loads(sys.argv[1])
class Context:
    get_remaining_time_in_millis = lambda self: 30_000
began = time.perf_counter()
%s
assert response == {"batchItemFailures": []}
print(time.perf_counter() - began)
"""
OURS = """
from lambda_runtime import batch_handler
response = batch_handler(lambda record: record.json())(event, Context())
"""
ENTRY_POINT = """
from lambda_runtime.entry_point import handler
response = handler(event, Context())
"""
POWERTOOLS = """
from aws_lambda_powertools.utilities import batch
processor = batch.BatchProcessor(batch.EventType.SQS)
handle = lambda record: record.json_body
response = batch.process_partial_response(event, handle, processor, Context())
"""


def layer(folder: Path, *, bytecode: bool) -> Path:
    for package in ("lambda_runtime", "aws_lambda_powertools"):
        spec = find_spec(package)
        assert spec and spec.origin
        copytree(Path(spec.origin).parent, folder / package, ignore=ignore_patterns("__pycache__"))
    (folder / "orders.py").write_text("def process(record):\n    record.json()\n")
    if bytecode:
        compileall.compile_dir(folder, quiet=2)
    return folder


def cold(code: str, folder: Path) -> Callable[[], float]:
    event = json.dumps(sqs_event(*({"id": number} for number in range(10))))
    command = [sys.executable, "-B", "-c", HARNESS % code, event]  # -B: as on a read-only disk.
    environment = os.environ | {"BATCHQ_HANDLER": "orders.process"}
    return lambda: float(subprocess.check_output(command, cwd=folder, env=environment).split()[-1])


with TemporaryDirectory() as temporary:
    for title, code, bytecode in [
        ("with bytecode", OURS, True),
        ("as deployed", ENTRY_POINT, False),
    ]:
        folder = layer(Path(temporary, title), bytecode=bytecode)
        took = medians({"ours": cold(code, folder), "theirs": cold(POWERTOOLS, folder)}, rounds=15)
        figures = f"{took['ours'] * 1000:.1f} ms against Powertools' {took['theirs'] * 1000:.0f} ms"
        report(
            f"Cold start, {title}", figures, took["theirs"] / took["ours"], at_least=10 * bytecode
        )
