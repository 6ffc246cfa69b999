"""The runtime's log entries: one JSON object a line, whatever Lambda's log format.

`batchq` reads them back, so their names and fields are a public format (docs/formats.md).
"""

from __future__ import annotations

import json
import logging
import sys
import time
import traceback

from ._outcomes import Outcome, text_of
from ._record import Record, current_record

RECORD_FAILED = "record_failed"
_TRACEBACK_LIMIT = 16_000
_LAMBDA_LEVELS = {"WARNING": "WARN", "CRITICAL": "FATAL"}


class RecordIdFilter(logging.Filter):
    """Adds `messageId` to the log records that are written while a record is handled.

    The constructs add it to Lambda's own log handler.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        if not hasattr(record, "messageId"):
            handled = current_record()
            record.messageId = handled.id if handled else None
        return True


class _JsonLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            level = _LAMBDA_LEVELS.get(record.levelname, record.levelname)
            write_line(level, record.getMessage(), getattr(record, "fields", {}))
        except Exception:
            self.handleError(record)


def write_line(level: str, message: str, fields: dict[str, object]) -> None:
    # Without a level and an RFC 3339 timestamp, Lambda's filter treats a line as INFO.
    now = time.time()
    stamp = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(now))}.{int(now % 1 * 1000):03}Z"
    entry = {"timestamp": stamp, "level": level, "message": message, **fields}
    sys.stdout.write(json.dumps(entry) + "\n")
    sys.stdout.flush()


logger = logging.getLogger("lambda_runtime")
if not logger.handlers:
    logger.addHandler(_JsonLines())
    logger.propagate = False
if not logger.level:
    logger.setLevel(logging.INFO)


class BatchLog:
    """The entries of one invocation."""

    def __init__(self, request_id: str | None) -> None:
        logger.disabled = False  # By default, `dictConfig` disables every logger it does not name.
        self._request_id = request_id
        self._formatted: tuple[BaseException | None, str] = (None, "")

    def write(self, level: int, message: str, **fields: object) -> None:
        fields = {"version": 1, "requestId": self._request_id, **fields}
        logger.log(level, message, extra={"fields": fields})

    def record_failed(self, record: Record, outcome: Outcome) -> None:
        self.write(
            logging.WARNING if outcome.status == "retry" else logging.ERROR,
            RECORD_FAILED,
            messageId=record.id,
            receiveCount=record.receive_count,
            status=outcome.status,
            errorType=type(outcome.error).__name__,
            errorMessage=text_of(outcome.error),
            traceback=self._traceback(outcome.error),
        )

    def call_failed(self, action: str, record: Record | None, error: BaseException) -> None:
        self.write(
            logging.WARNING,
            "call_failed",
            action=action,
            messageId=record.id if record else None,
            errorType=type(error).__name__,
            errorMessage=text_of(error),
        )

    def _traceback(self, error: BaseException | None) -> str:
        # One error can fail a whole batch, and formatting it is most of an entry's cost.
        known, text = self._formatted
        if error is not known:
            try:
                text = "".join(traceback.format_exception(error))
            except BaseException:
                text = "<unprintable>"
            if len(text) > _TRACEBACK_LIMIT:
                text = f"{text[: _TRACEBACK_LIMIT // 2]}\n...\n{text[-_TRACEBACK_LIMIT // 2 :]}"
            self._formatted = (error, text)
        return text
