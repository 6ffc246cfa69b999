"""The layer's files under awslambdaric, AWS's own runtime client."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lambda_runtime.testing import sqs_event, sqs_record
from tests.support import arn_of, new_queue
from tools.emulator import ROOT

pytest.importorskip("awslambdaric")

HANDLERS = """
import functools, logging, time
from lambda_runtime import batch_handler

def plain(record):
    logging.warning("handling")
    if record.body == "bad":
        raise ValueError("no good")
    if record.body == "hang":
        time.sleep(3600)

def traced(handler):
    return functools.wraps(handler)(lambda event, context: handler(event, context))

decorated = traced(batch_handler(parallelism=2)(plain))

def old_style(event, context):
    pass
"""


@contextmanager
def runtime(folder, handler, events, timeout=2, **variables):
    """Yields the process and a queue of what it posts to the Runtime API: (path, body)."""
    pending, posts = list(events), queue.Queue()

    class RuntimeApi(BaseHTTPRequestHandler):
        def do_GET(self):
            if not pending:
                posts.put(("idle", None))
                time.sleep(60)
                return
            body = json.dumps(pending.pop(0)).encode()
            self.send_response(200)
            self.send_header("Lambda-Runtime-Aws-Request-Id", "request-1")
            self.send_header("Lambda-Runtime-Deadline-Ms", str(int((time.time() + timeout) * 1000)))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            posts.put((self.path, json.loads(body)))
            self.send_response(202)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    (folder / "handlers.py").write_text(HANDLERS)
    with ThreadingHTTPServer(("127.0.0.1", 0), RuntimeApi) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        environment = os.environ | variables
        environment |= {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{server.server_port}",
            "AWS_LAMBDA_LOG_FORMAT": "JSON",
            "BATCHQ_HANDLER": handler,
            "PYTHONPATH": str(ROOT),
        }
        command = [sys.executable, "-m", "awslambdaric", "lambda_runtime.entry_point.handler"]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
        try:
            yield process, posts
        finally:
            process.kill()
            process.wait()
            server.shutdown()


@pytest.mark.parametrize("handler", ["handlers.plain", "handlers.decorated"])
def test_a_batch_with_an_error_and_a_hang(tmp_path, handler):
    events = [sqs_event("ok", "bad", "hang"), sqs_event("ok")]
    with runtime(tmp_path, handler, events) as (process, posts):
        replies = [posts.get(timeout=30)[1] for _ in range(3)]
    assert replies[:2] == [
        {"batchItemFailures": [{"itemIdentifier": "2"}, {"itemIdentifier": "3"}]},
        {"batchItemFailures": []},
    ]
    entries = [json.loads(line) for line in process.stdout if line.strip()]
    failed = [(e["messageId"], e["requestId"]) for e in entries if e["message"] == "record_failed"]
    assert failed == [("2", "request-1"), ("3", "request-1")]
    assert sorted(e["messageId"] for e in entries if e["message"] == "handling") == list("1123")


@pytest.mark.parametrize(
    ("handler", "variables", "message"),
    [
        ("handlers.missing", {}, "has no 'missing'"),
        ("handlers.old_style", {}, "not a record handler"),
        ("", {}, "Set BATCHQ_HANDLER"),
        ("handlers.plain", {"BATCHQ_MAX_RECEIVE_COUNT": "many"}, "BATCHQ_MAX_RECEIVE_COUNT"),
    ],
)
def test_a_mistake_fails_the_start_up(tmp_path, handler, variables, message):
    with runtime(tmp_path, handler, [], **variables) as (_, posts):
        path, body = posts.get(timeout=30)
    assert path.endswith("/init/error")
    assert message in body["errorMessage"]


def test_a_hung_fifo_thread_ends_the_process_after_deleting_what_finished(tmp_path, aws):
    url, sqs = new_queue(aws, fifo=True), aws.client("sqs")
    for body in ("ok", "hang"):
        sqs.send_message(
            QueueUrl=url, MessageBody=body, MessageGroupId=body, MessageDeduplicationId=body
        )
    raws = [
        sqs_record(message["Body"], group=message["Body"]).raw
        | {"receiptHandle": message["ReceiptHandle"], "eventSourceARN": arn_of(url)}
        for message in sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=2)["Messages"]
    ]
    # The new process has half of the timeout to import boto3, however busy the machine is.
    with runtime(tmp_path, "handlers.decorated", [{"Records": raws}], 12) as (process, posts):
        assert process.wait(30) == 1
    assert posts.empty()
    assert aws.depth(url) == 1
