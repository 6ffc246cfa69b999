"""Bodies kept in S3, in the form that AWS's extended clients use."""

from __future__ import annotations

import json
import uuid
from contextlib import closing, suppress

from .._intents import InvalidPayload
from .clients import client
from .sqs_messages import Entry

MAX_BYTES = 64 * 1024 * 1024

_POINTER_CLASSES = (
    "software.amazon.payloadoffloading.PayloadS3Pointer",
    "com.amazon.sqs.javamessaging.MessageS3Pointer",
)


def offload(entry: Entry, bucket: str) -> Entry:
    body, key = entry["MessageBody"].encode(), str(uuid.uuid4())
    client("s3").put_object(Bucket=bucket, Key=key, Body=body)
    size = {"ExtendedPayloadSize": {"DataType": "Number", "StringValue": str(len(body))}}
    return {
        **entry,
        "MessageBody": json.dumps([_POINTER_CLASSES[0], {"s3BucketName": bucket, "s3Key": key}]),
        "MessageAttributes": entry.get("MessageAttributes", {}) | size,
    }


def resolve(body: str, bucket: str) -> str:
    """What the body points to, or the body itself if it is no pointer."""
    pointer = _pointer(body)
    if pointer is None:
        return body
    # Or any sender could make the function read whatever its role may.
    if pointer[0] != bucket:
        raise InvalidPayload(f"The body points to a bucket other than payload_bucket ({bucket}).")
    reply = client("s3").get_object(Bucket=bucket, Key=pointer[1])
    with closing(reply["Body"]) as stream:
        if (size := reply["ContentLength"]) > MAX_BYTES:
            raise InvalidPayload(f"The body in S3 is {size:,} bytes; the limit is {MAX_BYTES:,}.")
        data: bytes = stream.read()
    with suppress(UnicodeDecodeError):
        return data.decode()
    raise InvalidPayload("The body in S3 is not UTF-8 text.")


def _pointer(body: str) -> tuple[str, str] | None:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case [kind, {"s3BucketName": str(bucket), "s3Key": str(key)}] if (
                kind in _POINTER_CLASSES
            ):
                return bucket, key
    return None
