"""`batchq worker` against a bare boto3 loop, each with four threads."""

import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial

from tools.emulator import Emulator, emulator

from .fast_sqs import BODY, SOURCE, empty_with
from .measure import medians, report

BARE = """
import json, sys, threading, boto3
sqs = boto3.client("sqs")
def poll():
    while True:
        reply = sqs.receive_message(QueueUrl=sys.argv[1], MaxNumberOfMessages=10)
        messages = reply.get("Messages", [])
        for message in messages:
            json.loads(message["Body"])
        entries = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
        if entries:
            sqs.delete_message_batch(QueueUrl=sys.argv[1], Entries=entries)
for _ in range(4):
    threading.Thread(target=poll).start()
"""
COMMANDS = {  # Each takes the queue as its last argument.
    "bare": [sys.executable, "-c", BARE],
    "ours": [
        *(sys.executable, "-m", "batchq", "worker", "benchmarks.measure.read_json"),
        *("--concurrency", "4", "--queue"),
    ],
}


def on_stand_in(command: list[str], count: int = 5000) -> float:
    return count / empty_with([*command, SOURCE], count, ends_itself=False).seconds


def on_ministack(aws: Emulator, command: list[str], count: int = 2000) -> float:
    sqs = aws.client("sqs")
    url = sqs.create_queue(QueueName=uuid.uuid4().hex)["QueueUrl"]
    ten = [{"Id": str(n), "MessageBody": BODY} for n in range(10)]
    for _ in range(count // 10):
        sqs.send_message_batch(QueueUrl=url, Entries=ten)

    def depth_below(limit: int) -> tuple[int, float]:
        while (depth := aws.depth(url)) >= limit:
            assert process.poll() is None, f"{command} ended before the queue was empty"
            time.sleep(0.02)
        return depth, time.perf_counter()

    with subprocess.Popen(
        [*command, url], env=aws.environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            (left, began), (_, ended) = depth_below(count), depth_below(1)
        finally:
            process.kill()
    return left / (ended - began)


def compare(where: str, rate: Callable[[list[str]], float]) -> None:
    # Many short turns, because a shared machine's speed drifts during a long one.
    rates = medians({name: partial(rate, command) for name, command in COMMANDS.items()}, 21)
    figures = f"{rates['ours']:,.0f} a second against a bare loop's {rates['bare']:,.0f}"
    report(f"Worker rate on {where}", figures, rates["ours"] / rates["bare"], at_least=0.9)


with emulator() as running:
    compare("MiniStack", partial(on_ministack, running))
compare("the stand-in", on_stand_in)
ours = [*COMMANDS["ours"], SOURCE]
small, large = (empty_with(ours, count, ends_itself=False) for count in (10_000, 100_000))
report("Worker calls", "for each message", large.calls / 100_000, at_most=0.25)
figures = f"{small.megabytes:.0f} and {large.megabytes:.0f} MB"
report("Worker memory for 10,000 and 100,000", figures, large.megabytes / small.megabytes)
