"""One SQS queue. Each method is one API call, with a result for each entry."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .clients import client
from .sqs_messages import Entry

Result = str | Exception  # The new message's id after a send, else "".

_ARN = re.compile(r"arn:[\w-]+:sqs:(?P<region>[\w-]+):(?P<account>\d+):(?P<name>[\w.-]+)")
_URL = re.compile(r"https?://(?:(?:[\w-]+\.)?sqs(?:-fips)?\.(?P<region>[a-z]+(?:-[a-z]+)+-\d+)\.)?")


class EntryFailed(Exception):
    """SQS accepted a batch call and refused one of its entries."""

    def __init__(self, code: str, message: str = "", *, sender_fault: bool = False) -> None:
        super().__init__(f"{code}: {message}" if message else code)
        self.code = code
        self.sender_fault = sender_fault


class Queue(Protocol):
    def send(self, entries: Sequence[Entry]) -> Sequence[Result]: ...

    def hide(self, changes: Sequence[tuple[str, int]]) -> Sequence[Result]:
        """Set the visibility timeout of each (receipt handle, seconds)."""

    def delete(self, receipts: Sequence[str]) -> Sequence[Result]: ...


class SqsQueue:
    def __init__(self, address: str) -> None:
        """`address` is the queue's ARN, URL or name."""
        arn, url = _ARN.fullmatch(address), _URL.match(address)
        located = arn or url
        self.region = located["region"] if located else None
        self._client = client("sqs", self.region)
        if arn:
            self.url = f"{self._client.meta.endpoint_url}/{arn['account']}/{arn['name']}"
        elif url:
            self.url = address.rstrip("/")
        elif re.fullmatch(r"[\w.-]+", address):
            self.url = self._client.get_queue_url(QueueName=address)["QueueUrl"]
        else:
            raise ValueError(f"{address!r} is not the name, URL or ARN of an SQS queue.")
        self.name = self.url.rpartition("/")[2]
        self.fifo = self.name.endswith(".fifo")

    def send(self, entries: Sequence[Entry]) -> Sequence[Result]:
        return self._batch(self._client.send_message_batch, entries)

    def hide(self, changes: Sequence[tuple[str, int]]) -> Sequence[Result]:
        entries = [{"ReceiptHandle": handle, "VisibilityTimeout": time} for handle, time in changes]
        return self._batch(self._client.change_message_visibility_batch, entries)

    def delete(self, receipts: Sequence[str]) -> Sequence[Result]:
        entries = [{"ReceiptHandle": handle} for handle in receipts]
        return self._batch(self._client.delete_message_batch, entries)

    def _batch(self, call: Callable[..., Any], entries: Sequence[Entry]) -> Sequence[Result]:
        reply = call(
            QueueUrl=self.url,
            Entries=[{"Id": str(index), **entry} for index, entry in enumerate(entries)],
        )
        results: list[Result] = [EntryFailed("MissingFromReply")] * len(entries)
        for success in reply.get("Successful", ()):
            results[int(success["Id"])] = success.get("MessageId", "")
        for failure in reply.get("Failed", ()):
            results[int(failure["Id"])] = EntryFailed(
                failure["Code"], failure.get("Message", ""), sender_fault=failure["SenderFault"]
            )
        return results
