"""Whole `python app.py` runs: the construct against the same resources wired by hand."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

from .measure import medians, report, timed


def synth(how: str, count: int, entry: Path, out: Path | None = None) -> tuple[Counter[str], int]:
    """The template's resources by type, and the number of assets."""
    with TemporaryDirectory() as fresh:
        out = out / how if out else Path(fresh)
        app = [sys.executable, "-m", "benchmarks.synth_app", how, str(count), str(out), str(entry)]
        subprocess.run(app, check=True, stderr=subprocess.DEVNULL)
        resources = json.loads((out / "Shop.template.json").read_text())["Resources"].values()
        return Counter(r["Type"] for r in resources), len(list(out.glob("asset.*")))


def compare(title: str, at_most: float, count: int, entry: Path, out: Path | None = None) -> None:
    runs = {how: partial(synth, how, count, entry, out) for how in ("construct", "by_hand")}
    assert runs["construct"]() == runs["by_hand"](), "the two apps must build the same resources"
    # The CDK's own share varies by a third from run to run.
    took = medians({how: timed(run) for how, run in runs.items()}, rounds=11)
    figures = f"{took['construct']:.1f} s against {took['by_hand']:.1f} s by hand"
    report(title, figures, took["construct"] / took["by_hand"], at_most=at_most)


# An installed library has bytecode, as the CDK has here; a checkout gets it when it first runs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for count in (1, 50):
    compare(f"Synth of {count}", 1.2, count, Path("functions/orders"))
with TemporaryDirectory() as kept:
    entry = Path(copytree("functions/orders", Path(kept, "orders")))
    (entry / "requirements.txt").write_text("pydantic==2.14.4\nrequests==2.32.5\n")
    compare("A second synth, with dependencies", 1.25, 1, entry, Path(kept))
