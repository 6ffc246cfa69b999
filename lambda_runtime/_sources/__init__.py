"""Step 1: an event becomes records, in lanes."""

from __future__ import annotations

from collections.abc import Mapping

from . import sqs
from .delivery import Delivery, UnknownEvent


def read(event: object) -> Delivery:
    raws = event.get("Records") if isinstance(event, Mapping) else None
    if not isinstance(raws, list):
        raise UnknownEvent(f"got {_describe(event)}")
    if not raws:
        return sqs.read(raws)
    first = raws[0]
    if not isinstance(first, Mapping):
        raise UnknownEvent(f"Records[0] is {_describe(first)}")
    # Hand-written test events often leave the source out.
    source = first.get("eventSource") or first.get("EventSource") or "aws:sqs"
    if source == "aws:sqs":
        return sqs.read(raws)
    raise UnknownEvent(f"its records come from {source!r}")


def _describe(value: object) -> str:
    if isinstance(value, Mapping):
        return f"an object with the keys {[str(key)[:40] for key in value][:10]}"
    return f"a value of type {type(value).__name__}"
