from pathlib import Path

from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_kinesis as kinesis

from constructs_lib import (
    BatchQueueFunction,
    BatchStreamFunction,
    DeadLetterRetry,
    ScheduledQueuePoller,
)

app = App()
stack = Stack(app, "Iam")
common = {
    "entry": Path(__file__).parent / "function",
    "handler": "probe.process",
    "idempotent": True,
}
orders = BatchQueueFunction(stack, "Orders", payload_bucket=True, **common)
stream = kinesis.Stream(stack, "Stream", shard_count=1)
clicks = BatchStreamFunction(
    stack, "Clicks", stream=stream, retry_dead_letters=DeadLetterRetry(), **common
)
jobs = ScheduledQueuePoller(stack, "Jobs", enabled=False, **common)
for name, value in {
    "OrdersQueue": orders.queue.queue_url,
    "OrdersLogs": orders.log_group.log_group_name,
    "Payloads": orders.payload_bucket.bucket_name,
    "StreamName": stream.stream_name,
    "ClicksLogs": clicks.log_group.log_group_name,
    "Failures": clicks.failure_bucket.bucket_name,
    "ClicksRetry": clicks.node.find_child("Retry").node.find_child("Function").function_name,
    "JobsQueue": jobs.queue.queue_url,
    "JobsLogs": jobs.log_group.log_group_name,
    "JobsFunction": jobs.function.function_name,
}.items():
    CfnOutput(stack, name, value=value)
app.synth()
