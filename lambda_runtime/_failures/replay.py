"""Redrives stream records by invoking their function. Writing them to the stream again would
deliver them to its other consumers too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .._aws.functions import MAX_REQUEST_BYTES, FunctionFailed, encoded, invoke
from .._sources.streams import REPLAY_KEY, sequence_number
from .redrive import Attempt
from .store import Failure, FailureStore


class ThroughFunction:
    """`remainders` takes what is left of a partly handled failure. With `counted`, what fails
    again carries its number of retries."""

    def __init__(self, function: str, remainders: FailureStore | None, *, counted: bool = False):
        self._function = function
        self._remainders = remainders
        self._counted = counted

    def __call__(self, store: FailureStore, failures: Sequence[Failure]) -> Iterator[Attempt]:
        for failure in failures:
            yield Attempt(failure, self._replay(store, failure))

    def _replay(self, store: FailureStore, failure: Failure) -> str | None:
        records, retries = failure.records, failure.retries + self._counted
        if not records or not all(map(sequence_number, records)):
            return "it holds no stream records"
        event = {"Records": records, REPLAY_KEY: {"retries": retries}}
        if len(encoded(event)) > MAX_REQUEST_BYTES:
            return "it is larger than Lambda accepts; export it"
        try:
            response = invoke(self._function, event)
            left = _unfinished(records, response)
            problem = "the function failed it again" if left else None
        except FunctionFailed as error:
            response, left, problem = None, records, str(error)
        if left:
            if self._remainders is None or (len(left) == len(records) and not self._counted):
                return problem
            reason = {"errorType": failure.error_type, "errorMessage": failure.error_message}
            self._remainders._store(left, {**reason, "retries": retries})
        store.remove([failure])
        if isinstance(response, dict) and response.get(REPLAY_KEY, {}).get("rejected"):
            return problem or "the function rejected it again"
        return problem


def _unfinished(records: Sequence[Any], response: object) -> Sequence[Any]:
    """The records from the earliest reported one on; all of them if the response is malformed."""
    failures = response.get("batchItemFailures") if isinstance(response, dict) else None
    numbers = [sequence_number(record) for record in records]
    try:
        positions = [numbers.index(failure["itemIdentifier"]) for failure in failures or ()]
    except (KeyError, TypeError, ValueError):
        return records
    return records[min(positions, default=len(records)) :]
