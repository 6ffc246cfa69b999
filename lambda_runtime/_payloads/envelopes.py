"""SNS and EventBridge envelopes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._intents import InvalidPayload
from .._record import Record
from .._sources.sqs import attribute_value

_MOST_ENVELOPES = 32
_SEPARATOR = re.compile(r"\s*[{:,]\s*")


class Unwrapped(Record):
    """The same message, with the body and attributes that were inside its envelopes."""

    def __init__(self, outer: Record, body: str, envelopes: list[dict[str, Any]]) -> None:
        super().__init__(outer.raw)
        self._outer = outer
        self._body = body
        self._envelopes = envelopes

    @property
    def id(self) -> str:
        return self._outer.id

    @property
    def body(self) -> str:
        return self._body

    @property
    def attributes(self) -> Mapping[str, str | bytes]:
        attributes = dict(self._outer.attributes)
        for envelope in self._envelopes:
            for name, attribute in (envelope.get("MessageAttributes") or {}).items():
                value = attribute.get("Value")
                as_sqs = {"dataType": attribute.get("Type", ""), "stringValue": value}
                attributes[name] = attribute_value(name, as_sqs | {"binaryValue": value})
        return attributes

    @property
    def receive_count(self) -> int:
        return self._outer.receive_count

    @property
    def group(self) -> str | None:
        return self._outer.group

    @property
    def envelopes(self) -> tuple[Mapping[str, Any], ...]:
        return tuple(self._envelopes)

    def remaining_seconds(self) -> float:
        return self._outer.remaining_seconds()


def unwrap(record: Record) -> Record:
    envelopes: list[dict[str, Any]] = []
    try:
        value, body = record.json(), record.body
    except InvalidPayload:
        return record
    while _is_sns(value) or _is_event(value):
        if len(envelopes) == _MOST_ENVELOPES:
            raise InvalidPayload(f"The body is inside more than {_MOST_ENVELOPES} envelopes.")
        envelopes.append(value)
        body = value["Message"] if _is_sns(value) else _detail(body)
        value = _decoded(body)
    if not envelopes:
        return record
    inner = Unwrapped(record, body, envelopes)
    inner._run = record._run
    return inner


def _detail(event: str) -> str:
    """The event's `detail` as it was written, since decoding would round its numbers."""
    decoder, position = json.JSONDecoder(), event.index("{")
    tokens: list[object] = []  # Keys and values in turn.
    while separator := _SEPARATOR.match(event, position):
        token, position = decoder.raw_decode(event, separator.end())
        if len(tokens) % 2 and tokens[-1] == "detail":
            return event[separator.end() : position]
        tokens.append(token)
    raise AssertionError("an event has a detail")


def _is_sns(value: Any) -> bool:
    # A FIFO topic signs nothing, so the signature cannot be part of the test.
    return (
        _has_texts(value, "MessageId", "TopicArn", "Message")
        and value.get("Type") == "Notification"
        and value["TopicArn"].startswith("arn:")
    )


def _is_event(value: Any) -> bool:
    fields = ("id", "detail-type", "source", "account", "time", "region")
    return _has_texts(value, *fields) and "detail" in value


def _has_texts(value: object, *keys: str) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(key), str) for key in keys)


def _decoded(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None
