"""The event source mapping's options, and their rules."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from aws_cdk import Duration
from aws_cdk import aws_lambda as lambda_

from ._problems import Problems, literal

Filters = Sequence[Mapping[str, Any]]

LONGEST_WINDOW = 300
MAX_BATCH_SIZE = 10_000


def window_seconds(window: Duration | None, problems: Problems) -> int:
    """The batching window; for a token, the longest that it could be."""
    if window is None:
        return 0
    seconds = problems.seconds("max_batching_window", window, 0, LONGEST_WINDOW)
    return LONGEST_WINDOW if seconds is None else seconds


def check_queue_batch(
    size: int | None, window: int, fifo: bool, problems: Problems, *, given: Duration | None
) -> None:
    if fifo:
        problems.refuse(
            {"max_batching_window": given}, "a FIFO queue has no batching window. Remove it."
        )
    elif size and size > 10 and not window:
        problems.error(
            f"batch_size ({size:,}) is over 10, which needs a max_batching_window of 1 s or more."
        )


def check_concurrency(
    max_concurrency: int | None, reserved: int | None, problems: Problems
) -> None:
    known = problems.count("max_concurrency", max_concurrency, 2, 1000)
    if reserved is None or (max_concurrency is not None and (known or 0) <= reserved):
        return
    problems.warn(
        "throttled-mapping",
        f"reserved_concurrent_executions ({reserved}) is less than the mapping may use, and each "
        "throttled batch spends a receive, so healthy messages can be dead-lettered. Set "
        "max_concurrency (2 or more) to at most the reserved concurrency.",
    )


def checked_filters(
    filters: Filters | None, problems: Problems, *, only_key: str | None = None
) -> Filters | None:
    """Filters in `FilterCriteria.filter`'s form, from that form or from bare patterns."""
    if not filters:
        return None
    if isinstance(filters, Mapping) or not all(isinstance(item, Mapping) for item in filters):
        problems.error("filters must be a list of patterns, such as [{'body': {'type': ['a']}}].")
        return None
    if len(filters) > 10:
        problems.error(f"filters has {len(filters)} patterns. Merge them into at most 10.")
    elif len(filters) > 5:
        problems.warn(
            "many-filters", f"filters has {len(filters)} patterns; over 5 needs a raised quota."
        )
    wrapped = [
        item if item.keys() == {"pattern"} else lambda_.FilterCriteria.filter(item)
        for item in filters
    ]
    for item in wrapped:
        if pattern := literal(item["pattern"]):
            _check_pattern(pattern, only_key, problems)
    return wrapped


def _check_pattern(pattern: str, only_key: str | None, problems: Problems) -> None:
    try:
        rules = dict(json.loads(pattern).items())
        keys = set(_top_keys(rules))
    except (ValueError, AttributeError, TypeError):
        problems.error(f"filters has a pattern that is not a JSON object: {pattern[:80]!r}.")
        return
    if len(pattern) > 4096:
        problems.error(f"filters has a pattern of {len(pattern):,} characters. Keep it to 4,096.")
    for key, value in _bare_values(rules):
        problems.error(f"filters has {key!r}: {value!r}. A pattern lists its values: [{value!r}].")
    if only_key and (others := sorted(keys - {only_key})):
        problems.error(
            f"filters matches on {others}, but only {only_key!r} can be matched here, and what "
            f"matches no pattern is deleted. Write {{{only_key!r}: {{...}}}}."
        )


def _top_keys(rules: Mapping[str, Any]) -> Iterator[str]:
    for key, value in rules.items():
        yield from (k for branch in value for k in _top_keys(branch)) if key == "$or" else [key]


def _bare_values(rules: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in rules.items():
        if isinstance(value, dict):
            yield from _bare_values(value)
        elif not isinstance(value, list):
            yield key, value


def check_starting_position(position: lambda_.StartingPosition, problems: Problems) -> None:
    if position not in (lambda_.StartingPosition.TRIM_HORIZON, lambda_.StartingPosition.LATEST):
        problems.error(f"starting_position ({position}) must be TRIM_HORIZON or LATEST.")
