"""`batchq worker` as a process, killed, stopped and cut off. `make test-long` runs these."""

import collections
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from lambda_runtime import QueueClient
from tests.support import arn_of, new_queue
from tools.emulator import free_port, wait_for

HANDLER = """
import os, time
done = os.open("done", os.O_WRONLY | os.O_APPEND)
def process(record):
    time.sleep(3600 if record.body == "hang" else 0.002)
    os.write(done, record.data + b"\\n")
"""


class Job:
    def __init__(self, aws, folder):
        self.aws, self.folder = aws, folder
        (folder / "job.py").write_text(HANDLER)
        (folder / "done").touch()

    def fill(self, count, visibility):
        self.url = new_queue(self.aws, VisibilityTimeout=visibility)
        QueueClient(self.url).send_many(range(count))

    def done(self):
        return collections.Counter(map(int, (self.folder / "done").read_text().split()))

    @contextmanager
    def worker(self, endpoint=None):
        """Yields once it has done some work."""
        before = self.done().total()
        command = [sys.executable, "-m", "batchq", "worker", "job.process", "--concurrency", "4"]
        environment = self.aws.environment | {"AWS_ENDPOINT_URL": endpoint or self.aws.endpoint}
        process = subprocess.Popen(
            [*command, "--queue", arn_of(self.url)],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.DEVNULL,
        )
        try:
            wait_for("some work", lambda: self.done().total() > before + 50)
            yield process
        finally:
            process.kill()
            process.wait()

    def wait_until_empty(self):
        wait_for("the queue to empty", lambda: self.aws.depth(self.url) == 0, seconds=300)


@pytest.fixture
def job(aws, tmp_path):
    return Job(aws, tmp_path)


def test_killed_ten_times_during_ten_thousand_messages_it_loses_none(job):
    job.fill(10_000, visibility=5)
    for _ in range(10):
        with job.worker() as process:
            process.send_signal(signal.SIGKILL)
    assert len(job.done()) < 10_000
    with job.worker():
        job.wait_until_empty()
    assert sorted(job.done()) == list(range(10_000))


def test_stopped_with_a_signal_it_repeats_none(job):
    job.fill(4000, visibility=600)
    for kind in (signal.SIGTERM, signal.SIGINT, signal.SIGTERM):
        with job.worker() as process:
            process.send_signal(kind)
            assert process.wait(60) == 0
        assert QueueClient(job.url).depth().in_flight == 0
    with job.worker():
        job.wait_until_empty()
    assert job.done() == collections.Counter(range(4000))


def test_a_second_signal_ends_it_at_once(job):
    job.fill(100, visibility=600)
    QueueClient(job.url).send("hang")
    with job.worker() as process:
        wait_for("the hang", lambda: QueueClient(job.url).depth().waiting == 0)
        process.terminate()
        time.sleep(0.5)
        process.terminate()
        assert process.wait(10) == 128 + signal.SIGTERM


@contextmanager
def relay(port, target_port):
    """Forwards a loopback port, and drops every connection on exit."""
    sockets = [listener := socket.create_server(("127.0.0.1", port))]

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", target_port))
                sockets.extend(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        for each in sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)


def test_it_rides_out_thirty_seconds_without_its_endpoint(job):
    job.fill(3000, visibility=60)
    port, target = free_port(), int(job.aws.endpoint.rpartition(":")[2])
    with ExitStack() as running:
        with relay(port, target):
            process = running.enter_context(job.worker(f"http://127.0.0.1:{port}"))
        time.sleep(30)
        assert process.poll() is None
        assert len(job.done()) < 3000
        with relay(port, target):
            job.wait_until_empty()
    assert job.done() == collections.Counter(range(3000))
