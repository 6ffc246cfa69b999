"""Test handlers without AWS. Not part of the deployed layer."""

from ._clock import pass_time
from ._context import LambdaContext
from ._events import dynamodb_record, kinesis_record, sqs_event, sqs_record
from ._queue import InMemoryQueue
from ._stores import InMemoryFailureStore
from ._stream import InMemoryStream

__all__ = [
    "InMemoryFailureStore",
    "InMemoryQueue",
    "InMemoryStream",
    "LambdaContext",
    "dynamodb_record",
    "kinesis_record",
    "pass_time",
    "sqs_event",
    "sqs_record",
]
