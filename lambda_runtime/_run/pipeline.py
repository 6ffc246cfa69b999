"""Puts the handler, its middleware and a runner together, once per cold start."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from typing import Any

from .._deadline import FOREVER
from .._intents import Skip
from .._outcomes import Outcome
from .._record import Record, current
from .._sources.delivery import Lane
from . import alarm, middleware
from .handlers import is_async
from .options import Options
from .serial import run_serially
from .state import Run

Step = tuple[Sequence[Lane], Callable[[Record], Any]]


class BatchFailed(Exception):
    """Fails the invocation of an `all_or_nothing` handler, so that the whole batch returns."""


class Pipeline:
    def __init__(self, function: Callable[[Record], Any], options: Options) -> None:
        self._is_async = is_async(function)
        wrap = middleware.wrap_async if self._is_async else middleware.wrap
        self._call = wrap(function, options.record_middleware)

    def execute(self, run: Run) -> None:
        if self._is_async:
            from .event_loop import run_to_completion

            run_to_completion(self._execute_async(run))
        else:
            self._execute(run)

    def steps(self, run: Run) -> Iterator[Step]:
        """The work: lanes, and what to call for each of their records."""
        yield run.delivery.lanes, self._call

    def _execute(self, run: Run) -> None:
        with _voiding_on_error(run), ExitStack() as stack:
            for layer, manager in middleware.batch_managers(run):
                run.resources[layer] = middleware.enter(stack, manager)
            for lanes, call in self.steps(run):
                _sync_runner(run)(run, lanes, call)
            current.set(None)
            _insist_on_all(run)

    async def _execute_async(self, run: Run) -> None:
        from .tasks import run_as_tasks

        with _voiding_on_error(run):
            async with AsyncExitStack() as stack:
                for layer, manager in middleware.batch_managers(run):
                    run.resources[layer] = await middleware.enter_async(stack, manager)
                for lanes, call in self.steps(run):
                    await run_as_tasks(run, lanes, call)
                _insist_on_all(run)


def _sync_runner(run: Run) -> Callable[[Run, Sequence[Lane], Callable[[Record], object]], None]:
    if run.options.parallelism == 1 and (alarm.available() or run.next_check() == FOREVER):
        return run_serially
    from .threads import run_on_threads

    return run_on_threads


@contextmanager
def _voiding_on_error(run: Run) -> Iterator[None]:
    """What an exception from batch middleware means."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if isinstance(error, Skip) and not run.outcomes:
            run.outcomes.update(dict.fromkeys(run.delivery.records, Outcome("skipped", error)))
        elif not run.voided:
            run.void(error)


def _insist_on_all(run: Run) -> None:
    """Raised inside the batch middleware, so that a transaction rolls back."""
    if run.options.all_or_nothing:
        outcomes = map(run.outcome, run.delivery.records)
        if not all(outcome._finished or outcome.status == "rejected" for outcome in outcomes):
            run.voided = True
            raise batch_failure(run)


def batch_failure(run: Run) -> BatchFailed:
    failures = [item for item in run.outcomes.items() if not item[1]._finished]
    if not failures:
        return BatchFailed("Time ran out, so the whole batch returns (all_or_nothing).")
    record, outcome = min(failures, key=lambda item: item[1].status == "rejected")
    failure = BatchFailed(
        f"Record {record.id} raised {type(outcome.error).__name__}, "
        "so the whole batch returns (all_or_nothing)."
    )
    failure.__cause__ = outcome.error
    return failure
