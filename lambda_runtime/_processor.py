"""The way of a batch: event -> source -> run -> settle -> response."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from contextvars import copy_context
from datetime import timedelta
from functools import update_wrapper
from typing import Any, TypedDict, Unpack, overload

from . import _sources
from ._backoff import Backoff
from ._host import Host
from ._record import Record
from ._run.handlers import check_takes_one_argument
from ._run.options import Middleware, Options
from ._run.pipeline import Pipeline, batch_failure
from ._run.state import Run
from ._settle.queue import QueueSettlement
from ._settle.settlement import BatchResponse, Settlement

RecordHandler = Callable[[Record], object]


class BatchProcessor:
    """A Lambda handler that calls `function`, sync or async, once for each record.

    Args:
        parallelism: How many lanes run at once, on threads or as tasks.
        record_timeout: The longest that one record may take. Without it, a record may use the
            rest of the invocation.
        backoff: When a failed message returns. Without it, after the visibility timeout.
        all_or_nothing: The first failure fails the invocation, and the whole batch returns.
        record_middleware: Functions from a `Record` to a context manager around its handling.
        batch_middleware: Functions from a `Batch` to a context manager around all its records.
            If one raises on exit, nothing is acknowledged.
    """

    def __init__(
        self,
        function: RecordHandler,
        *,
        parallelism: int = 1,
        record_timeout: float | timedelta | None = None,
        backoff: Backoff | None = None,
        all_or_nothing: bool = False,
        record_middleware: Iterable[Middleware] = (),
        batch_middleware: Iterable[Middleware] = (),
    ) -> None:
        check_takes_one_argument(function)
        update_wrapper(self, function, updated=())
        self._options = Options(
            parallelism=parallelism,
            record_timeout=record_timeout,
            backoff=backoff,
            all_or_nothing=all_or_nothing,
            record_middleware=record_middleware,
            batch_middleware=batch_middleware,
        )
        self._pipeline = Pipeline(function, self._options)

    def __call__(self, event: object, context: object = None) -> BatchResponse:
        host = Host.of(context)
        run = Run(_sources.read(event), self._options, host)
        settlement = QueueSettlement(run)
        # In a context of its own, so that no variable set during the batch outlives it.
        copy_context().run(self._pipeline.execute, run)
        settlement.settle()
        if self._options.all_or_nothing and settlement.returning():
            run.voided = True
        _summarise(settlement)
        settlement.stop_abandoned_code()
        if self._options.all_or_nothing and run.voided:
            raise batch_failure(run)
        return settlement.response()


def _summarise(settlement: Settlement) -> None:
    run = settlement.run
    run.log.write(
        logging.INFO,
        "batch_finished",
        records=len(run.delivery.records),
        **settlement.counts(),
        durationMs=round((run.clock() - run.deadline.start) * 1000),
    )


class HandlerOptions(TypedDict, total=False):
    parallelism: int
    record_timeout: float | timedelta | None
    backoff: Backoff | None
    all_or_nothing: bool
    record_middleware: Iterable[Middleware]
    batch_middleware: Iterable[Middleware]


@overload
def batch_handler(function: RecordHandler, /) -> BatchProcessor: ...
@overload
def batch_handler(
    **options: Unpack[HandlerOptions],
) -> Callable[[RecordHandler], BatchProcessor]: ...
def batch_handler(function: RecordHandler | None = None, /, **options: Any) -> Any:
    """`BatchProcessor` as a decorator, with or without options."""
    if function is None:
        return lambda function: BatchProcessor(function, **options)
    return BatchProcessor(function, **options)
