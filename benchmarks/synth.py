"""Whole `python app.py` runs: the construct against the same resources wired by hand."""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from .measure import medians, report, timed


def synth(how: str, count: int) -> tuple[Counter[str], int]:
    """The template's resources by type, and the number of assets."""
    with TemporaryDirectory() as out:
        app = [sys.executable, "-m", "benchmarks.synth_app", how, str(count), out]
        subprocess.run(app, check=True, stderr=subprocess.DEVNULL)
        resources = json.loads(Path(out, "Shop.template.json").read_text())["Resources"].values()
        return Counter(r["Type"] for r in resources), len(list(Path(out).glob("asset.*")))


for count in (1, 50):
    built = synth("construct", count)
    assert built == synth("by_hand", count), "the two apps must build the same resources"
    runs = {how: timed(partial(synth, how, count)) for how in ("construct", "by_hand")}
    took = medians(runs, rounds=15)  # The CDK's own share varies by a third from run to run.
    figures = (
        f"{took['construct']:.1f} s against {took['by_hand']:.1f} s by hand, {built[1]} assets"
    )
    report(f"Synth of {count}", figures, took["construct"] / took["by_hand"], at_most=1.2)
