"""`batchq dlq redrive`, at two sizes."""

import sys

from .fast_sqs import SOURCE, empty_with
from .measure import report

command = [sys.executable, "-m", "batchq", "dlq", "redrive", SOURCE, "--yes"]
small, large = (empty_with(command, count, ends_itself=True) for count in (5000, 50_000))
assert (small.sent, large.sent) == (5000, 50_000)
figures = f"{small.seconds:.1f} and {large.seconds:.1f} s, {large.calls:,} calls for the larger"
report("Redrive time for 5,000 and 50,000", figures, large.seconds / small.seconds)
report("Redrive memory for 50,000", "peak MB", large.megabytes, at_most=200)
