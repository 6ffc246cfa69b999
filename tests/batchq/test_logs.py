import time
from types import SimpleNamespace

from batchq import _logs
from tests.support import new_queue

from .test_doctor import wire_by_hand


def test_following_shows_each_line_once_and_as_text(aws, batchq, monkeypatch):
    url, logs = new_queue(aws), aws.client("logs")
    group = {"logGroupName": f"/aws/lambda/{wire_by_hand(aws, url)}"}
    logs.create_log_group(**group)
    logs.create_log_stream(**group, logStreamName="s")
    later = ["m-1 first", "m-2 other", "m-1 \x1b[2Jsecond"]

    def write_the_next(seconds):
        if not later:
            raise KeyboardInterrupt
        event = {"timestamp": int(time.time() * 1000), "message": later.pop(0)}
        logs.put_log_events(**group, logStreamName="s", logEvents=[event])

    monkeypatch.setattr(_logs, "time", SimpleNamespace(time=time.time, sleep=write_the_next))
    lines = batchq("logs", url, "--follow", "--id", "m-1").out.splitlines()
    assert [line.split("  ")[1] for line in lines] == ["m-1 first", r"m-1 \x1b[2Jsecond"]
