"""The same faults on MiniStack and on the in-memory queue, so that each checks the other."""

import pytest

from benchmarks.faults import FAULTS, RECEIVES, TIMEOUT, VISIBILITY, Result, play
from benchmarks.faults.function.faults import handle
from lambda_runtime.testing import InMemoryQueue, pass_time
from tools.emulator import ROOT


@pytest.fixture(scope="module")
def on_ministack(bootstrapped):
    return play(bootstrapped, bootstrapped.deploy(ROOT / "benchmarks/faults/app.py"), "Ours")


def in_memory(fault):
    finished = []

    def process(record):
        handle(record.body, sleep=pass_time)
        finished.append(record.json()["number"])

    queue = InMemoryQueue(
        process,
        fifo=fault.fifo,
        timeout=TIMEOUT,
        visibility_timeout=VISIBILITY,
        max_receive_count=RECEIVES,
    )
    for message in fault.messages:
        queue.send(message, group=message["group"])
    queue.drain()
    return Result(fault, finished, [dead.json()["number"] for dead in queue.dead_letters])


@pytest.mark.parametrize("name", FAULTS)
def test_no_healthy_message_is_dead_lettered_or_repeated(on_ministack, name):
    fault = FAULTS[name]
    for result in (on_ministack[name], in_memory(fault)):
        assert sorted(result.finished) == fault.healthy
        assert result.dead == [n for n in range(10) if n not in fault.healthy]
        for group in (0, 1) if fault.fifo else ():
            in_group = [number for number in result.finished if number % 2 == group]
            assert in_group == sorted(in_group)
