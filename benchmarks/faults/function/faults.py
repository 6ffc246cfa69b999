from __future__ import annotations

import json
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The consumers that are wired by hand have no layer.
    from lambda_runtime import Record


def handle(body: str, sleep: Callable[[float], None] = time.sleep) -> None:
    message = json.loads(body)
    sleep(message["seconds"])
    if message["raises"]:
        raise ValueError("poison")
    print(f"finished {message['number']}", flush=True)


def process(record: Record) -> None:
    handle(record.body)
