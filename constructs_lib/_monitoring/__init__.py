"""Alarms and a dashboard, on plain metrics."""

NAMESPACE = "BatchQueueFunction"
