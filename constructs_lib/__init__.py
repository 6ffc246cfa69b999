"""CDK constructs that deploy a record handler together with everything around it."""

from ._problems import ConfigurationError
from ._queue_function import BatchQueueFunction

__all__ = ["BatchQueueFunction", "ConfigurationError"]
