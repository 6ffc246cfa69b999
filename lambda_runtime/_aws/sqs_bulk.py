"""Any number of messages, in concurrent batch calls that are checked entry by entry."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .sqs import EntryFailed, Queue, Result
from .sqs_messages import Entry, batches, size

T = TypeVar("T")
U = TypeVar("U")

CONCURRENT_CALLS = 8
_PAUSES = (0.1, 0.4, 1.6)  # Before each retry of an entry.


def concurrently(call: Callable[[T], U], items: Iterable[T]) -> list[U]:
    items = list(items)
    if len(items) <= 1:
        return [call(item) for item in items]
    pool = ThreadPoolExecutor(CONCURRENT_CALLS)
    try:
        return list(pool.map(call, items))
    finally:
        pool.shutdown(cancel_futures=True)


def call_all(
    method: Callable[[Sequence[T]], Sequence[Result]],
    entries: Sequence[T],
    size: Callable[[T], int] = lambda entry: 0,
) -> list[Result]:
    """A result for each entry. Those that failed through SQS's own fault are tried again."""
    broken: list[Exception] = []

    def call(batch: Sequence[T]) -> Sequence[Result]:
        # boto3 has retried a call that raises, so the calls after it would fare no better.
        if not broken:
            try:
                return method(batch)
            except Exception as error:
                broken.append(error)
        return [broken[0]] * len(batch)

    def call_with_retries(batch: list[T]) -> list[Result]:
        results = list(call(batch))
        for pause in _PAUSES:
            again = [index for index, result in enumerate(results) if _may_pass(result)]
            if not again:
                break
            time.sleep(pause)
            for index, result in zip(again, call([batch[index] for index in again]), strict=True):
                results[index] = result
        return results

    replies = concurrently(call_with_retries, batches(entries, size))
    return [result for reply in replies for result in reply]


def _may_pass(result: Result) -> bool:
    return isinstance(result, EntryFailed) and not result.sender_fault


def send_all(queue: Queue, entries: Sequence[Entry], *, fifo: bool) -> list[Result]:
    """On a FIFO queue, a message is sent only once the one before it in its group has arrived.

    A batch call can fail in the middle and succeed after it, so it holds one message of a group.
    """
    if not fifo:
        return call_all(queue.send, entries, size)
    results: list[Result] = [EntryFailed("NotSent", "an earlier message of its group failed")]
    results *= len(entries)
    groups: dict[str, deque[int]] = {}
    for index, entry in enumerate(entries):
        groups.setdefault(entry["MessageGroupId"], deque()).append(index)
    waiting = list(groups.values())
    while waiting:
        heads = [group.popleft() for group in waiting]
        replies = call_all(queue.send, [entries[index] for index in heads], size)
        for index, result in zip(heads, replies, strict=True):
            results[index] = result
        waiting = [g for g, r in zip(waiting, replies, strict=True) if g and isinstance(r, str)]
    return results


def raise_first(results: Iterable[Result]) -> None:
    for result in results:
        if isinstance(result, Exception):
            raise result
