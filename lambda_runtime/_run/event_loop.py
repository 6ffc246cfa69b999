"""One event loop for the life of the process, so that clients made by a handler stay usable."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from functools import cache
from typing import Any

_lock = threading.Lock()


def run_to_completion(coroutine: Coroutine[Any, Any, None]) -> None:
    if threading.current_thread() is threading.main_thread():
        loop = _main_loop()
        task = loop.create_task(coroutine)
        while not task.done():
            # `sys.exit()` in a handler's own task stops the loop; the handler also gets the error.
            with suppress(SystemExit):
                loop.run_until_complete(task)
        return task.result()
    with _lock:
        loop = _shared_loop()
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


@cache
def _main_loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """The loop for callers on other threads, such as a worker's pollers."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(SystemExit):
                loop.run_forever()

    threading.Thread(target=serve, daemon=True).start()
    return loop
