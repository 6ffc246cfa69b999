"""The grants, against MiniStack with IAM enforced."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tools.emulator import emulator, wait_for


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    subprocess.run(
        [*request, *names, "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    tls = {"USE_SSL": "1", "MINISTACK_SSL_CERT": cert, "MINISTACK_SSL_KEY": key}
    with emulator("https", AUTH="true", AWS_CA_BUNDLE=cert, NODE_EXTRA_CA_CERTS=cert, **tls) as aws:
        aws.bootstrap()
        yield aws, aws.deploy(Path(__file__).parent / "iam/app.py")


def entries(aws, group, message):
    return [json.loads(line) for line in aws.log_lines(group) if f'"{message}"' in line]


def handled(aws, group):
    return sum(entry["records"] for entry in entries(aws, group, "batch_finished"))


def denied(aws, group):
    """MiniStack wrongly asks for actions such as sqs:SendMessageBatch, which IAM does not have."""
    texts = [entry["errorMessage"] for entry in entries(aws, group, "call_failed")]
    return [text for text in texts if not re.search(r"perform: sqs:\w+Batch\b", text)]


def test_a_queue_function(deployed):
    aws, out = deployed
    aws.client("s3").put_object(Bucket=out["Payloads"], Key="k", Body=b"x" * 1234)
    pointer = [
        "software.amazon.payloadoffloading.PayloadS3Pointer",
        {"s3BucketName": out["Payloads"], "s3Key": "k"},
    ]
    for body in (json.dumps(pointer), "reject", "retry", "trespass"):
        aws.client("sqs").send_message(QueueUrl=out["OrdersQueue"], MessageBody=body)
    wait_for("the batches", lambda: handled(aws, out["OrdersLogs"]) >= 4)
    failures = entries(aws, out["OrdersLogs"], "record_failed")
    assert ["AccessDenied" in entry["errorMessage"] for entry in failures].count(True) == 1, (
        "the control"
    )
    assert (len(failures), denied(aws, out["OrdersLogs"])) == (3, [])
    assert "read 1234" in aws.log_lines(out["OrdersLogs"])


def test_a_stream_function_and_its_retries(deployed):
    aws, out = deployed
    aws.client("kinesis").put_record(StreamName=out["StreamName"], Data="reject", PartitionKey="k")
    wait_for("the batch", lambda: handled(aws, out["ClicksLogs"]))
    reply = aws.client("lambda").invoke(FunctionName=out["ClicksRetry"])
    assert json.load(reply["Payload"]) == {"redriven": 0, "failed": 1}
    [stored] = aws.client("s3").list_objects_v2(Bucket=out["Failures"])["Contents"]
    document = json.load(
        aws.client("s3").get_object(Bucket=out["Failures"], Key=stored["Key"])["Body"]
    )
    assert (document["retries"], denied(aws, out["ClicksLogs"])) == (1, [])


def test_a_poller(deployed):
    aws, out = deployed
    aws.client("sqs").send_message(QueueUrl=out["JobsQueue"], MessageBody="fine")
    reply = json.load(aws.client("lambda").invoke(FunctionName=out["JobsFunction"])["Payload"])
    assert "read 4" in aws.log_lines(out["JobsLogs"])
    assert reply == {"received": 1} or "perform: sqs:DeleteMessageBatch" in reply["errorMessage"]
