"""Test handlers without AWS. Not part of the deployed layer."""

from ._clock import pass_time
from ._context import LambdaContext
from ._events import sqs_event, sqs_record
from ._queue import InMemoryQueue

__all__ = ["InMemoryQueue", "LambdaContext", "pass_time", "sqs_event", "sqs_record"]
