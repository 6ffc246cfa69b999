"""Set a function's handler to `lambda_runtime.entry_point.handler` to run `BATCHQ_HANDLER`."""

import logging
import os

from . import _settings
from ._loading import load
from ._logs import RecordIdFilter

__all__ = ["handler"]

if not os.environ.get(_settings.HANDLER):
    raise RuntimeError(f"Set {_settings.HANDLER} to your record handler, such as orders.process.")

handler = load(os.environ[_settings.HANDLER])

for log_handler in logging.getLogger().handlers:
    log_handler.addFilter(RecordIdFilter())
