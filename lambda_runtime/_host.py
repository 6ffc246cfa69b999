"""The world outside a batch: time, settings and AWS services."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ._deadline import FOREVER
from ._settings import Settings

if TYPE_CHECKING:
    from ._aws.sqs import Queue


def inside_lambda() -> bool:
    return "AWS_LAMBDA_RUNTIME_API" in os.environ or "LAMBDA_TASK_ROOT" in os.environ


class Host:
    """Real time and real AWS.

    Hosts other than the mapping, such as the testing kit, subclass this and pass themselves as
    the `context`, which also carries them through any wrapper around the handler.
    """

    clock: Callable[[], float] = staticmethod(time.monotonic)
    stubs: Mapping[object, object] = {}

    def __init__(self, settings: Settings, context: object = None) -> None:
        self.settings = settings
        self.context = context

    @staticmethod
    def of(context: object) -> Host:
        return context if isinstance(context, Host) else Host(Settings(os.environ), context)

    @property
    def request_id(self) -> str | None:
        request_id = getattr(self.context, "aws_request_id", None)
        return request_id if isinstance(request_id, str) else None

    def seconds_left(self) -> float:
        remaining = getattr(self.context, "get_remaining_time_in_millis", None)
        millis = remaining() if remaining else None
        return millis / 1000 if isinstance(millis, int | float) else FOREVER

    def queue(self, address: str) -> Queue:
        from ._aws.sqs import SqsQueue

        return SqsQueue(address)

    def warm_up(self, queue_arn: str) -> None:
        """Build the SQS client in the background: it can take longer than the whole reserve."""

        def build() -> None:
            with suppress(Exception):  # The call that needs the client reports the error.
                self.queue(queue_arn)

        threading.Thread(target=build, daemon=True).start()

    @property
    def can_end_process(self) -> bool:
        return inside_lambda()

    def end_process(self) -> None:
        sys.stdout.flush()
        os._exit(1)
