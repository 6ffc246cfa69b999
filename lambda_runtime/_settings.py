"""The `BATCHQ_*` variables: what the constructs tell the runtime about its resources."""

from __future__ import annotations

from collections.abc import Mapping

HANDLER = "BATCHQ_HANDLER"
DEAD_LETTER_QUEUE = "BATCHQ_DEAD_LETTER_QUEUE"
MAX_RECEIVE_COUNT = "BATCHQ_MAX_RECEIVE_COUNT"

SET_BY_CONSTRUCTS = (HANDLER, DEAD_LETTER_QUEUE, MAX_RECEIVE_COUNT)

# A tag on a FIFO queue, whose redrive policy is only a backstop, for hosts that ask the queue.
MAX_RECEIVE_COUNT_TAG = "batchq:max-receive-count"


class Settings:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.dead_letter_queue = variables.get(DEAD_LETTER_QUEUE)
        self.max_receive_count = positive_integer(variables, MAX_RECEIVE_COUNT)


def positive_integer(variables: Mapping[str, str], name: str) -> int | None:
    text = variables.get(name, "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {text!r}.")
    return int(text)
