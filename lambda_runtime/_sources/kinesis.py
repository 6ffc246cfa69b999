from __future__ import annotations

import binascii
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .._intents import InvalidPayload
from .._record import Record

MAX_INFLATED_BYTES = 32 * 1024 * 1024

_GZIP = b"\x1f\x8b"
_AGGREGATE = "84ma"  # The KPL's magic number, as base64 begins it.


class KinesisRecord(Record):
    __slots__ = ()

    @property
    def id(self) -> str:
        return _id_of(self.raw)

    @property
    def data(self) -> bytes:
        with suppress(ValueError, TypeError):
            return binascii.a2b_base64(self.raw["kinesis"].get("data") or "", strict_mode=True)
        raise InvalidPayload("The record's data is not valid base64.")

    @property
    def body(self) -> str:
        """Inflated first if it is gzipped, as CloudWatch Logs sends it."""
        data = self.data
        with suppress(UnicodeDecodeError):
            return (_inflated(data) if data.startswith(_GZIP) else data).decode()
        raise InvalidPayload("The record's data is not UTF-8 text. Read it as record.data.")

    @property
    def group(self) -> str | None:
        key: str | None = self.raw["kinesis"].get("partitionKey")
        return key


def _inflated(data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            inflated = file.read(MAX_INFLATED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InvalidPayload("The record's data is damaged gzip.") from None
    if len(inflated) > MAX_INFLATED_BYTES:
        raise InvalidPayload(f"The record inflates to more than {MAX_INFLATED_BYTES:,} bytes.")
    return inflated


def read(raws: Sequence[Mapping[str, Any]]) -> list[Record]:
    """The user records, each with an id of its own."""
    records: list[Record] = []
    seen: Counter[str] = Counter()
    for raw in raws:
        id = _id_of(raw)
        # Enhanced fan-out takes aggregates apart itself, and the parts may share their id.
        for part in _parts(raw):
            unchanged = part is raw and not seen[id]
            records.append(
                KinesisRecord(raw if unchanged else {**part, "eventID": f"{id}#{seen[id]}"})
            )
            seen[id] += 1
    return records


def _id_of(raw: Mapping[str, Any]) -> str:
    return str(raw.get("eventID") or raw["kinesis"]["sequenceNumber"])


def _parts(raw: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Each part is a whole Kinesis record, so that it can be stored and replayed by itself."""
    parts = None
    if str(raw["kinesis"].get("data")).startswith(_AGGREGATE):
        from .kpl import deaggregate

        with suppress(InvalidPayload):
            parts = deaggregate(KinesisRecord(raw).data)
    if not parts:
        yield raw
    for key, data in parts or ():
        encoded = binascii.b2a_base64(data, newline=False).decode()
        yield {**raw, "kinesis": {**raw["kinesis"], "partitionKey": key, "data": encoded}}
