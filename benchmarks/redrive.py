"""`batchq dlq redrive`, at two sizes."""

import sys
from functools import partial

from .fast_sqs import SOURCE, Result, empty_with
from .measure import medians, report

command = [sys.executable, "-m", "batchq", "dlq", "redrive", SOURCE, "--yes"]
latest: dict[int, Result] = {}


def seconds(count: int) -> float:
    latest[count] = empty_with(command, count, ends_itself=True)
    assert latest[count].sent == count
    return latest[count].seconds


took = medians({"small": partial(seconds, 5000), "large": partial(seconds, 50_000)}, rounds=3)
large = latest[50_000]
figures = f"{took['small']:.1f} and {took['large']:.1f} s, {large.calls:,} calls for the larger"
report("Redrive time for 5,000 and 50,000", figures, took["large"] / took["small"])
report("Redrive memory for 50,000", "peak MB", large.megabytes, at_most=200)
