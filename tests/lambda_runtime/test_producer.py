import json
import random
import subprocess
import sys
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import RootModel

from lambda_runtime import Message, QueueClient, Reject, SendFailed
from lambda_runtime._aws import large_payloads, sqs_bulk
from lambda_runtime._aws.sqs import EntryFailed, SqsQueue
from lambda_runtime.testing import sqs_event
from tests.support import RealContext, arn_of, new_queue, serial, take_all, take_bodies, throw

MIB = 2**20


@pytest.fixture
def bucket(aws, monkeypatch):
    name = uuid.uuid4().hex
    aws.client("s3").create_bucket(Bucket=name)
    monkeypatch.setenv("BATCHQ_PAYLOAD_BUCKET", name)
    return name


def consume(url, function):
    records = SqsQueue(url).receive(10, wait=0, visibility=None)
    return serial(function)({"Records": records}, RealContext())["batchItemFailures"]


def test_send_and_depth(aws):
    url = new_queue(aws)
    client = QueueClient(url.rpartition("/")[2])
    id = client.send({"a": "é"}, attributes={"s": "x", "n": 1.5, "b": b"\0"})
    client.send("later", delay=60)
    assert client.depth() == (1, 0, 1)
    [message] = take_all(aws, url)
    assert (message["MessageId"], json.loads(message["Body"])) == (id, {"a": "é"})
    assert [a["DataType"] for a in message["MessageAttributes"].values()] == [
        "String",
        "Number",
        "Binary",
    ]


def test_batches_respect_both_limits(aws):
    url, sent = new_queue(aws), [*map(str, range(25)), *(c * (MIB // 3) for c in "abcdefg")]
    assert len(QueueClient(url).send_many(sent)) == len(sent)
    assert sorted(take_bodies(aws, url)) == sorted(sent)


@pytest.mark.parametrize(("by_content", "arrive"), [("false", 2), ("true", 1)])
def test_equal_fifo_bodies_are_dropped_only_where_the_queue_asks_for_it(aws, by_content, arrive):
    url = new_queue(aws, fifo=True, ContentBasedDeduplication=by_content)
    QueueClient(url).send_many([Message("same", group="g")] * 2)
    assert take_bodies(aws, url) == ["same"] * arrive


@pytest.mark.parametrize(
    ("message", "fifo", "problem"),
    [
        (Message(""), False, "empty"),
        (Message("\0"), False, r"U\+0000"),
        (Message("é" * (MIB // 2 + 1)), False, "no payload bucket"),
        (Message("x", attributes={"AWS.x": "1"}), False, "not a name"),
        (Message("x", attributes={"k": ""}), False, "is empty"),
        (Message("x", attributes={f"k{n}": "v" for n in range(11)}), False, "11 attributes"),
        (Message("x", delay=901), False, "at most 900"),
        (Message("x"), True, "needs a group"),
        (Message("x", group="a b"), True, "the group must be"),
        (Message("x", group="g", delay=1), True, "can have none"),
    ],
)
def test_a_bad_message_is_named_before_anything_is_sent(aws, message, fifo, problem):
    url = new_queue(aws, fifo)
    with pytest.raises(ValueError, match=f"position 1 .*{problem}"):
        QueueClient(url).send_many([Message("fine", group="g"), message])
    assert aws.depth(url) == 0


@pytest.mark.parametrize("number", [float("nan"), float("inf"), 1e200, 1e-200, 10**50 + 1])
def test_a_number_outside_sqss_range_is_refused(number):
    Message("x", attributes={"zero": 0, "round": 10**50, "long": 10**38 - 1, "small": -1e-128})
    with pytest.raises(ValueError, match="'k'"):
        Message("x", attributes={"k": number})


@pytest.mark.parametrize("option", ["group", "deduplication_id"])
def test_an_id_that_is_not_text_is_named(option):
    with pytest.raises(TypeError, match=f"{option} must be text"):
        Message("x", **{option: 7})


@pytest.mark.parametrize("body", ["text", {"a": 1}, RootModel[int](1)])
def test_send_many_does_not_take_one_body_apart(body):
    with pytest.raises(TypeError, match="use send"):
        QueueClient("orders").send_many(body)


def test_a_failed_call_says_what_was_not_sent(aws):
    with pytest.raises(SendFailed) as raised:
        QueueClient(arn_of("no-such-queue")).send_many("x" for _ in range(25))
    assert (raised.value.sent, list(raised.value.failed)) == ({}, list(range(25)))


@given(st.lists(st.sampled_from("abc"), max_size=40), st.integers(0, 1000), st.booleans())
def test_failed_entries_are_retried_or_reported_and_fifo_order_survives(groups, seed, fifo):
    dice, arrived = random.Random(seed), []

    class Flaky:
        def send(self, entries):
            return [self.one(entry) for entry in entries]

        def one(self, entry):
            if dice.random() < 0.3:
                return EntryFailed("Error", sender_fault=dice.random() < 0.1)
            arrived.append(int(entry["MessageBody"]))
            return "id"

    entries = [{"MessageBody": str(n), "MessageGroupId": group} for n, group in enumerate(groups)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqs_bulk, "_PAUSES", (0, 0, 0))
        results = sqs_bulk.send_all(Flaky(), entries, fifo=fifo)
    assert sorted(arrived) == [n for n, result in enumerate(results) if result == "id"]
    for group in "abc" if fifo else "":
        in_group = [n for n in arrived if groups[n] == group]
        assert in_group == [n for n, g in enumerate(groups) if g == group][: len(in_group)]


# In a process of its own, because importing the client patches boto3.
EXTENDED_CLIENT = """
import sys, boto3, sqs_extended_client
sqs = boto3.client("sqs")
sqs.large_payload_support, sqs.use_legacy_attribute = sys.argv[2], sys.argv[3] == "True"
if sys.argv[4] == "send":
    sqs.send_message(QueueUrl=sys.argv[1], MessageBody="é" * 2**20)
else:
    print(len(sqs.receive_message(QueueUrl=sys.argv[1])["Messages"][0]["Body"]))
"""


def extended_client(*arguments):
    return subprocess.check_output([sys.executable, "-c", EXTENDED_CLIENT, *map(str, arguments)])


@pytest.mark.parametrize("legacy", [False, True])
def test_the_extended_clients_bodies_are_read_and_their_dead_letters_stay_readable(
    aws, bucket, monkeypatch, legacy
):
    url, dead_letters, seen = new_queue(aws), new_queue(aws), []
    monkeypatch.setenv("BATCHQ_DEAD_LETTER_QUEUE", dead_letters)
    extended_client(url, bucket, legacy, "send")
    assert consume(url, lambda record: seen.append(record.body) or throw(Reject())) == []
    assert consume(dead_letters, lambda record: seen.append(record.body)) == []
    assert seen == ["é" * MIB] * 2


def test_the_extended_client_reads_our_oversize_body(aws, bucket):
    url = new_queue(aws)
    QueueClient(url, payload_bucket=bucket).send("x" * (MIB + 1))
    assert int(extended_client(url, bucket, False, "receive")) == MIB + 1


@pytest.mark.parametrize(
    ("other_bucket", "key", "error"),
    [
        ("secrets", "big", "InvalidPayload"),
        (None, "big", "InvalidPayload"),
        (None, "gone", "NoSuchKey"),
    ],
)
def test_only_the_payload_bucket_is_read_and_only_up_to_the_limit(
    aws, bucket, monkeypatch, log_entries, other_bucket, key, error
):
    monkeypatch.setattr(large_payloads, "MAX_BYTES", 100 if other_bucket else 3)
    aws.client("s3").put_object(Bucket=bucket, Key="big", Body=b"1234")
    pointer = [
        "software.amazon.payloadoffloading.PayloadS3Pointer",
        {"s3BucketName": other_bucket or bucket, "s3Key": key},
    ]
    assert serial(lambda record: None)(sqs_event(pointer)) == {"batchItemFailures": []}
    serial(lambda record: record.body)(sqs_event(pointer))
    assert [entry["errorType"] for entry in log_entries("record_failed")] == [error]
