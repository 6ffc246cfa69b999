"""Run a function on each record of a batch, so that only the failed records come back."""

from ._backoff import Backoff
from ._intents import InvalidPayload, Reject, Retry, Skip
from ._logs import RecordIdFilter
from ._outcomes import Outcome
from ._processor import BatchProcessor, batch_handler
from ._record import Record, current_record
from ._run.middleware import Batch
from ._run.pipeline import BatchFailed

__all__ = [
    "Backoff",
    "Batch",
    "BatchFailed",
    "BatchProcessor",
    "InvalidPayload",
    "Outcome",
    "Record",
    "RecordIdFilter",
    "Reject",
    "Retry",
    "Skip",
    "batch_handler",
    "current_record",
]
