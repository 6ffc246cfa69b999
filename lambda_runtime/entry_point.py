"""Set a function's handler to `lambda_runtime.entry_point.handler` to run `BATCHQ_HANDLER`."""

import logging
import os

from . import _settings
from ._loading import load, processor_in
from ._logs import RecordIdFilter

__all__ = ["handler"]

if not os.environ.get(_settings.HANDLER):
    raise RuntimeError(f"Set {_settings.HANDLER} to your record handler, such as orders.process.")

handler = load(os.environ[_settings.HANDLER])

# Only the handler being served: its module may hold those of other consumers.
if processor := processor_in(handler):
    processor._options.check_resources(_settings.Settings(os.environ))

for log_handler in logging.getLogger().handlers:
    log_handler.addFilter(RecordIdFilter())
