"""`batchq worker` against a bare boto3 loop, each with four threads."""

import sys

from .fast_sqs import SOURCE, empty_with
from .measure import medians, report

BARE = """
import json, sys, threading, boto3
sqs = boto3.client("sqs")
def poll():
    while True:
        messages = sqs.receive_message(QueueUrl=sys.argv[1], MaxNumberOfMessages=10)["Messages"]
        for message in messages:
            json.loads(message["Body"])
        entries = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
        if entries:
            sqs.delete_message_batch(QueueUrl=sys.argv[1], Entries=entries)
for _ in range(4):
    threading.Thread(target=poll).start()
"""
COUNT = 5000  # Many short turns, because a shared machine's speed drifts during a long one.

bare = [sys.executable, "-c", BARE, SOURCE]
ours = [sys.executable, "-m", "batchq", "worker", "benchmarks.measure.read_json"]
ours += ["--queue", SOURCE, "--concurrency", "4"]

rates = medians(
    {
        "ours": lambda: COUNT / empty_with(ours, COUNT, ends_itself=False).seconds,
        "bare": lambda: COUNT / empty_with(bare, COUNT, ends_itself=False).seconds,
    },
    rounds=21,
)
figures = f"{rates['ours']:,.0f} a second against a bare loop's {rates['bare']:,.0f}"
report("Worker rate", figures, rates["ours"] / rates["bare"], at_least=0.9)
small, large = (empty_with(ours, count, ends_itself=False) for count in (10_000, 100_000))
report("Worker calls", "for each message", large.calls / 100_000, at_most=0.25)
figures = f"{small.megabytes:.0f} and {large.megabytes:.0f} MB"
report("Worker memory for 10,000 and 100,000", figures, large.megabytes / small.megabytes)
