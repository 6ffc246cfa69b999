import json
from pathlib import Path

from tools.emulator import wait_for

ORDERS = "Incident/Orders"


def test_pause_see_why_redrive_some_and_lose_none(bootstrapped, batchq):
    aws = bootstrapped
    bucket = aws.deploy(Path(__file__).parent / "incident/app.py")["Downstream"]

    def status():
        return batchq("status", ORDERS)[0]

    assert not any(row["problem"] for row in batchq("doctor", ORDERS))
    batchq("send", ORDERS, stdin="\n".join(json.dumps({"number": n}) for n in range(60)))
    wait_for("the outage to fill the dead-letter queue", lambda: status()["dead_letters"] == 60)

    batchq("pause", ORDERS)
    assert batchq("dlq", "list", ORDERS, "--group-by", "error")[0] == {
        "error": "ConnectionError: billing is down, order #",
        "count": 40,
    }
    [one] = batchq("dlq", "list", ORDERS, "--error", "KeyError", "--limit", 1)
    lines = [json.loads(row["message"]) for row in batchq("logs", ORDERS, "--id", one["id"])]
    assert [line["receiveCount"] for line in lines] == [1, 2]

    aws.client("s3").put_object(Bucket=bucket, Key="up", Body=b"")
    redriven = batchq("dlq", "redrive", ORDERS, "--error", "billing is down", "--yes")
    assert redriven == [{"redriven": 40, "failed": 0}]
    assert [status()[key] for key in ("waiting", "dead_letters", "paused")] == [40, 20, True]

    batchq("resume", ORDERS)
    wait_for("the queue to empty", lambda: not any(status()[k] for k in ("waiting", "in_flight")))
    done = aws.client("s3").list_objects_v2(Bucket=bucket, Prefix="done/")["Contents"]
    kept = batchq("dlq", "export", ORDERS)
    assert {row["errorType"] for row in kept} == {"KeyError", "Reject"}
    numbers = [int(item["Key"][5:]) for item in done] + [
        json.loads(r["body"])["number"] for r in kept
    ]
    assert sorted(numbers) == list(range(60))
