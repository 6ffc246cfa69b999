"""Invoking a Lambda function."""

from __future__ import annotations

import json
from typing import Any

from .clients import client

MAX_REQUEST_BYTES = 6 * 1024 * 1024


class FunctionFailed(Exception):
    """The function was invoked, and did not return JSON."""


def invoke(function: str, event: object) -> Any:
    """Invoke once and wait. By default boto3 gives up after 60 s and invokes again."""
    region = function.split(":")[3] if function.startswith("arn:") else None
    lambda_ = client("lambda", region, read_timeout=1830, attempts=1)
    reply = lambda_.invoke(FunctionName=function, Payload=encoded(event))
    try:
        result = json.loads(reply["Payload"].read() or "null")
    except ValueError:
        raise FunctionFailed("the function's reply is not JSON") from None
    if reply.get("FunctionError"):
        kind = result.get("errorType") if isinstance(result, dict) else None
        raise FunctionFailed(f"the function failed with {kind or 'an error'}; see its logs")
    return result


def encoded(event: object) -> bytes:
    return json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode()
