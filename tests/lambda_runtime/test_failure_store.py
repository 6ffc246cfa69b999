import json
import uuid
from decimal import Decimal

import pytest
from pydantic import RootModel

from lambda_runtime import FailureStore
from lambda_runtime._failures.s3 import LambdaDestination
from lambda_runtime.testing import InMemoryFailureStore, kinesis_record
from tests.support import new_queue, take_all


@pytest.fixture
def bucket(aws):
    name = uuid.uuid4().hex
    aws.client("s3").create_bucket(Bucket=name)
    return name


@pytest.fixture(params=["s3", "sqs", "fifo"])
def location(request, aws, bucket):
    return f"s3://{bucket}" if request.param == "s3" else new_queue(aws, request.param == "fifo")


def test_store_list_release_and_remove(location, monkeypatch):
    monkeypatch.setenv("BATCHQ_FAILURE_STORE", location)
    with FailureStore.open() as store:
        store.store([{"a": "\0é"}, 2], OSError("down"))
        [failure] = store.list(limit=1)
    assert (failure.records, failure.error_type, failure.error_message) == (
        [{"a": "\0é"}, 2],
        "OSError",
        "down",
    )
    with FailureStore.open() as store:
        [again] = store.list(limit=1)
        store.remove([again])
        store.remove([again])
    assert (again.id, list(store.list())) == (failure.id, [])


@pytest.mark.parametrize("kind", ["memory", "s3", "sqs"])
def test_every_store_takes_and_refuses_the_same(kind, aws, bucket):
    location = f"s3://{bucket}" if kind == "s3" else new_queue(aws)
    store = InMemoryFailureStore() if kind == "memory" else FailureStore.open(location)
    for records, error, message in [
        ([1, {"price": Decimal("1.5")}], TypeError, "position 1 .*Decimal"),
        ([1, "x" * 2**24], ValueError, "position 1"),
        (RootModel[int](1), TypeError, "must be a list"),
    ]:
        with pytest.raises(error, match=message):
            store.store(records, "why")
    record = kinesis_record("a")
    store.store([record, (1, 2)], "why")
    assert [failure.records for failure in store.list()] == [[record.raw, [1, 2]]]


def test_a_queue_says_that_it_cannot_remove_what_it_has_released(aws):
    url = new_queue(aws)
    with FailureStore.open(url) as store:
        store.store([1], "why")
        failures = list(store.list(limit=1))
    for reader in (store, FailureStore.open(url)):
        with pytest.raises(RuntimeError, match="list it again"):
            reader.remove(failures)
    assert aws.depth(url) == 1


def test_consumers_that_share_a_store_see_only_their_own(location, aws):
    ours, theirs = (FailureStore.open(location, prefix=prefix) for prefix in ("shop", "shop/other"))
    for number in range(25):
        theirs.store([number], "theirs")
    ours.store(["mine"], "ours")
    listing = ours.list()
    assert next(listing).records == ["mine"]
    assert len(list(theirs.list(limit=25))) == 25, "released while the other listing is open"


def test_small_events_are_packed_and_one_that_cannot_fit_is_an_error(aws):
    url = new_queue(aws, MaximumMessageSize=2048)
    store, events = FailureStore.open(url), [{"n": n, "pad": "é" * 9} for n in range(500)]
    with pytest.raises(ValueError, match="position 500"):
        store.store([*events, "x" * 2048], "down")
    assert aws.depth(url) == 0
    store.store(events, "down")
    packs = [json.loads(message["Body"]) for message in take_all(aws, url)]
    assert len(packs) < 25
    assert sorted((e for pack in packs for e in pack["records"]), key=lambda e: e["n"]) == events


def test_version_1_opens_and_a_later_version_is_not_guessed_at(aws, bucket):
    def put(key, text):
        aws.client("s3").put_object(Bucket=bucket, Key=key, Body=text.encode())

    put(
        "p/1.json",
        '{"batchqFailure": 1, "errorMessage": "no", "retries": 2, "records": [1]}',
    )
    put("p/notes.txt", "not ours")
    store = FailureStore.open(f"s3://{bucket}/p")
    assert [(f.records, f.error_message, f.retries) for f in store.list()] == [([1], "no", 2)]
    put("p/2.json", '{"batchqFailure": 2}')
    with pytest.raises(ValueError, match="Upgrade"):
        list(store.list())


def lambdas_object(function_arn, records):
    return json.dumps(
        {
            "requestContext": {
                "functionArn": function_arn,
                "condition": "RetryAttemptsExhausted",
                "approximateInvokeCount": 3,
            },
            "KinesisBatchInfo": {"batchSize": len(records)},
            "payload": json.dumps({"Records": records}),
        }
    )


def test_lambdas_own_objects_are_found_by_function_across_mappings(aws, bucket):
    arn, raw = "arn:aws:lambda:us-east-1:000000000000:function:", kinesis_record("a").raw
    for mapping, function in [("old", "ours"), ("new", "ours:live"), ("other", "ours-too")]:
        key, body = (
            f"aws/lambda/{mapping}/shard/2026/01/01/x",
            lambdas_object(arn + function, [raw]),
        )
        aws.client("s3").put_object(Bucket=bucket, Key=key, Body=body)
    found = list(LambdaDestination(bucket, arn + "ours").list())
    assert [(f.id.split("/")[2], f.records, f.error_type) for f in found] == [
        (mapping, [raw], "RetryAttemptsExhausted") for mapping in ("new", "old")
    ]
