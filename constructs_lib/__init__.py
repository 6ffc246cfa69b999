"""CDK constructs that deploy a record handler together with everything around it."""

from ._failure_storage import FailureStorage
from ._monitoring.alarms import Alarms
from ._poller import ScheduledQueuePoller
from ._problems import ConfigurationError
from ._queue_function import BatchQueueFunction
from ._retries import DeadLetterRetry
from ._stream_function import BatchStreamFunction

__all__ = [
    "Alarms",
    "BatchQueueFunction",
    "BatchStreamFunction",
    "ConfigurationError",
    "DeadLetterRetry",
    "FailureStorage",
    "ScheduledQueuePoller",
]
