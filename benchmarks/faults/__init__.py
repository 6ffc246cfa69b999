"""Five faults, and what each does to the healthy messages around it."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from tools.emulator import Emulator, wait_for

TIMEOUT, VISIBILITY, RECEIVES = 5, 10, 5


@dataclass(frozen=True)
class Fault:
    title: str
    fifo: bool = False
    raises: int | None = None  # The number of the message that does.
    hangs: int | None = None
    seconds: int = 0

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [
            {
                "number": number,
                "group": "ab"[number % 2],
                "seconds": 3600 if number == self.hangs else self.seconds,
                "raises": number == self.raises,
            }
            for number in range(10)
        ]

    @property
    def healthy(self) -> list[int]:
        return [number for number in range(10) if number not in (self.raises, self.hangs)]


FAULTS = {
    "Raises": Fault("one message raises", raises=3),
    "Slow": Fault("every message takes 1 s", seconds=1),
    "Hangs": Fault("one message hangs", hangs=3),
    "FifoRaises": Fault("FIFO, two groups, a head raises", fifo=True, raises=0),
    "FifoHangs": Fault("FIFO, two groups, one hangs", fifo=True, hangs=2),
}


@dataclass(frozen=True)
class Result:
    fault: Fault
    finished: list[int]  # In order, with repeats.
    dead: list[int]

    @property
    def healthy_dead_lettered(self) -> int:
        return len(set(self.dead) & set(self.fault.healthy))

    @property
    def work_repeated(self) -> int:
        return sum(count - 1 for count in Counter(self.finished).values())


def play(aws: Emulator, outputs: dict[str, str], library: str) -> dict[str, Result]:
    """Send each fault's messages to the consumer that app.py deployed for it, and wait."""
    sqs = aws.client("sqs")
    for name, fault in FAULTS.items():
        entries = [
            {"Id": str(message["number"]), "MessageBody": json.dumps(message)}
            | (_fifo_fields(message) if fault.fifo else {})
            for message in fault.messages
        ]
        sqs.send_message_batch(QueueUrl=outputs[f"{library}{name}Queue"], Entries=entries)
    queues = [outputs[f"{library}{name}Queue"] for name in FAULTS]
    wait_for("the queues to empty", lambda: not any(map(aws.depth, queues)), seconds=300)
    results = {}
    for name, fault in FAULTS.items():
        lines = aws.log_lines(outputs[f"{library}{name}Logs"])
        dead = sqs.receive_message(QueueUrl=outputs[f"{library}{name}Dead"], MaxNumberOfMessages=10)
        results[name] = Result(
            fault,
            finished=[int(line.split()[1]) for line in lines if line.startswith("finished ")],
            dead=[json.loads(message["Body"])["number"] for message in dead.get("Messages", [])],
        )
    return results


def _fifo_fields(message: dict[str, Any]) -> dict[str, str]:
    return {"MessageGroupId": message["group"], "MessageDeduplicationId": str(message["number"])}
