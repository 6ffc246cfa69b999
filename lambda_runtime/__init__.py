"""Run a function on each record of a batch, so that only the failed records come back."""

from ._decorators import batch_handler, bulk_handler
from ._intents import InvalidPayload, Reject, Retry, Skip
from ._logs import RecordIdFilter
from ._outcomes import Outcome
from ._processor import BatchProcessor
from ._record import Record, current_record
from ._run.middleware import Batch
from ._run.pipeline import BatchFailed

# Imported on first use, so that a handler's cold start pays only for what it uses.
_LAZY = {
    "Backoff": "._backoff",
    "Failure": "._failures.store",
    "FailureStore": "._failures.store",
    "Message": "._message",
    "QueueClient": "._producer",
    "S3Object": "._payloads.s3_events",
    "SendFailed": "._producer",
    "Worker": "._hosts.worker",
}


TYPE_CHECKING = False  # Here and on a healthy batch's path: importing `typing` takes 3 ms.
if TYPE_CHECKING:
    from ._backoff import Backoff
    from ._failures.store import Failure, FailureStore
    from ._hosts.worker import Worker
    from ._message import Message
    from ._payloads.s3_events import S3Object
    from ._producer import QueueClient, SendFailed
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)


__all__ = [
    "Backoff",
    "Batch",
    "BatchFailed",
    "BatchProcessor",
    "Failure",
    "FailureStore",
    "InvalidPayload",
    "Message",
    "Outcome",
    "QueueClient",
    "Record",
    "RecordIdFilter",
    "Reject",
    "Retry",
    "S3Object",
    "SendFailed",
    "Skip",
    "Worker",
    "batch_handler",
    "bulk_handler",
    "current_record",
]
