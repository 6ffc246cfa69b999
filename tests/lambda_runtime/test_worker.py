import asyncio
import json
import queue
import threading
import time

import pytest
from botocore.exceptions import ClientError

from benchmarks.measure import Context
from lambda_runtime import Message, QueueClient, Reject, Retry, Worker, batch_handler
from lambda_runtime._hosts import poller, worker
from lambda_runtime._hosts.receiver import Receiver
from lambda_runtime.testing import sqs_event
from tests.support import arn_of, new_queue, serial, take_bodies, throw, with_dead_letters
from tools.emulator import wait_for


@pytest.fixture(autouse=True)
def short_polls(monkeypatch):
    monkeypatch.setattr(worker, "_LONG_POLL", 1)


def drain(aws, url, handler, **options):
    with Worker(handler, url, **options):
        wait_for("the queue to empty", lambda: aws.depth(url) == 0, seconds=40)


def test_outcomes_mean_what_they_do_under_a_mapping(aws):
    url, dead_letters = with_dead_letters(aws, receives=2, VisibilityTimeout=2)
    seen = []

    def process(record):
        seen.append(record.body)
        errors = {"reject": Reject(), "poison": OSError()}
        if record.body == "retry" and record.receive_count == 1:
            raise Retry(0)
        if record.body in errors:
            raise errors[record.body]

    QueueClient(url).send_many(["ok", "retry", "reject", "poison"])
    drain(aws, url, process, concurrency=2)
    assert sorted(seen) == ["ok", "poison", "poison", "reject", "retry", "retry"]
    assert take_bodies(aws, dead_letters) == ["reject", "poison"]


def test_a_job_longer_than_the_visibility_timeout_runs_once(aws):
    url, seen = new_queue(aws, VisibilityTimeout=3), []
    QueueClient(url).send("long")
    drain(aws, url, lambda record: seen.append(record) or time.sleep(5), concurrency=2)
    assert len(seen) == 1


def test_a_hand_made_fifo_queue_loses_only_its_poison(aws):
    url, dead_letters = with_dead_letters(aws, fifo=True, receives=2)
    seen = []
    QueueClient(url).send_many(Message(body, group="g") for body in ["a", "poison", "b", "c"])
    drain(aws, url, lambda r: throw(Retry(0)) if r.body == "poison" else seen.append(r.body))
    assert (seen, take_bodies(aws, dead_letters)) == (["a", "b", "c"], ["poison"])


def test_a_constructs_fifo_queue_tells_its_real_limit(aws):
    url, dead_letters = with_dead_letters(aws, fifo=True, receives=23)
    aws.client("sqs").tag_queue(QueueUrl=url, Tags={"batchq:max-receive-count": "3"})
    settings = Receiver(serial(print), url).settings
    assert (settings.max_receive_count, settings.dead_letter_queue) == (3, arn_of(dead_letters))


def test_an_async_handlers_pollers_share_one_loop(aws):
    url, loops = new_queue(aws), set()

    @batch_handler(parallelism=2)
    async def process(record):
        loops.add(asyncio.get_running_loop())

    QueueClient(url).send_many(range(40))
    drain(aws, url, process, concurrency=3)
    assert len(loops) == 1


@pytest.mark.parametrize("finishes", [True, False])
def test_stopping_keeps_what_finished_and_releases_what_never_started(aws, finishes):
    url, started, go = new_queue(aws, VisibilityTimeout=600), queue.Queue(), threading.Event()
    QueueClient(url).send_many(range(10))

    def process(record):
        if record.json() == 3:
            started.put(record)
            go.wait()

    running = Worker(process, url, grace_period=30 if finishes else 0.2)
    running.start()
    started.get(timeout=30)
    if finishes:
        threading.Thread(
            target=lambda: (
                wait_for("stop", lambda: all(b._halted for b in running._batches)) and go.set()
            )
        ).start()
    running.stop()
    assert sorted(map(json.loads, take_bodies(aws, url))) == [4, 5, 6, 7, 8, 9]
    assert aws.depth(url) == (0 if finishes else 1)
    go.set()
    running._pollers[0].join(30)


@pytest.mark.parametrize("fifo", [False, True])
@pytest.mark.parametrize("ending", [None, Reject(), Retry(0)], ids=repr)
def test_a_result_that_comes_after_the_grace_period_is_ignored(aws, log_entries, fifo, ending):
    url, dead_letters = with_dead_letters(aws, fifo=fifo, receives=23, VisibilityTimeout=600)
    aws.client("sqs").tag_queue(QueueUrl=url, Tags={"batchq:max-receive-count": "3"})
    QueueClient(url).send_many(Message(n, group="g" if fifo else None) for n in range(10))
    started, go = threading.Event(), threading.Event()

    def process(record):
        if record.json() == 3:
            started.set()
            go.wait()
            if ending:
                raise ending

    with Worker(process, url, grace_period=0.2) as stopped:
        assert started.wait(30)
    aws.client("sqs").receive_message(QueueUrl=url, MaxNumberOfMessages=10)  # Another worker.
    go.set()
    stopped._pollers[0].join(30)
    assert (QueueClient(url).depth(), aws.depth(dead_letters)) == ((0, 7, 0), 0)
    assert log_entries("call_failed") == []


def test_slow_messages_are_not_hoarded(aws):
    receiver = Receiver(serial(print, parallelism=2), new_queue(aws))
    assert receiver.fitting(5) == 2
    for seconds_each, fit in [(60, 0), (2, 4), (0.01, 10)]:
        receiver._turn = seconds_each
        assert receiver.fitting(5) == fit


def test_a_missing_queue_stops_it(aws):
    with pytest.raises(ClientError):
        Worker(print, "no-such-queue").start()
    url = new_queue(aws)
    running = Worker(print, url)
    running.start()
    aws.client("sqs").delete_queue(QueueUrl=url)
    assert running._stopping.wait(30)
    with pytest.raises(ClientError):
        running.stop()


def test_a_fifo_thread_that_cannot_be_stopped_stops_the_worker(aws):
    url, seen, go = new_queue(aws, fifo=True), [], threading.Event()
    QueueClient(url).send_many(Message(body, group="g") for body in ["a", "hang", "b"])
    handler = serial(
        lambda r: seen.append(r.body) or (r.body == "hang" and go.wait()), record_timeout=0.3
    )
    running = Worker(handler, url)
    running.start()
    assert running._stopping.wait(30)
    with pytest.raises(TimeoutError, match="so that order holds"):
        running.stop()
    go.set()
    assert (seen, QueueClient(url).depth()) == (["a", "hang"], (0, 2, 0))


def test_a_handler_under_powertools_logger_runs_on_every_host(aws, monkeypatch):
    logger = pytest.importorskip("aws_lambda_powertools").Logger()
    url, seen = new_queue(aws), []
    handler = logger.inject_lambda_context(serial(lambda record: seen.append(record.body)))
    handler(sqs_event("mapping"), Context())
    QueueClient(url).send("worker")
    drain(aws, url, handler)
    QueueClient(url).send("poller")
    monkeypatch.setattr(poller, "_WAIT", 0)
    poller.drain(Receiver(handler, url), Context())
    assert seen == ["mapping", "worker", "poller"]
