"""Events as Lambda delivers them."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import Any

from .._aws.sqs_messages import Entry, as_lambda_record
from .._message import AttributeValue, Message
from .._record import Record
from .._sources.sqs import SqsRecord


def queue_arn(name: str, fifo: bool) -> str:
    return f"arn:aws:sqs:us-east-1:000000000000:{name}{'.fifo' if fifo else ''}"


def delivered(entry: Entry, arn: str, id: str, receive_count: int) -> dict[str, Any]:
    system = {"ApproximateReceiveCount": str(receive_count)}
    if "MessageGroupId" in entry:
        system["MessageGroupId"] = entry["MessageGroupId"]
    message = {
        **entry,
        "MessageId": id,
        "ReceiptHandle": f"{id}/{receive_count}",
        "Body": entry["MessageBody"],
        "Attributes": system,
    }
    return as_lambda_record(message, arn)


def sqs_record(
    body: object,
    *,
    id: str | None = None,
    attributes: Mapping[str, AttributeValue] | None = None,
    group: str | None = None,
    receive_count: int = 1,
) -> Record:
    """A record to give to a handler or to `sqs_event`. A body that is not text becomes JSON."""
    entry = Message(body, attributes=attributes, group=group)._entry
    arn = queue_arn("queue", fifo=False)
    return SqsRecord(delivered(entry, arn, id or str(uuid.uuid4()), receive_count))


def sqs_event(*messages: object, fifo: bool = False) -> dict[str, Any]:
    """An event from bodies or records. Bodies get the ids "1", "2" and so on."""
    records = (
        message if isinstance(message, Record) else sqs_record(message, id=str(number))
        for number, message in enumerate(messages, 1)
    )
    arn = queue_arn("queue", fifo)
    return {"Records": [{**record.raw, "eventSourceARN": arn} for record in records]}
