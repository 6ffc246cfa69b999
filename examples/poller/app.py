"""A queue drained on a schedule by a Node function that answers with `messageResults`."""

from pathlib import Path

from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_lambda as lambda_

from constructs_lib import DeadLetterRetry, ScheduledQueuePoller

app = App()
stack = Stack(app, "Poller")

processor = lambda_.Function(
    stack,
    "Processor",
    runtime=lambda_.Runtime.NODEJS_22_X,
    code=lambda_.Code.from_asset(str(Path(__file__).parent / "function")),
    handler="index.handler",
)
jobs = ScheduledQueuePoller(
    stack, "Jobs", processor=processor, retry_dead_letters=DeadLetterRetry()
)

CfnOutput(stack, "Queue", value=jobs.queue.queue_url)
CfnOutput(stack, "Logs", value=jobs.log_group.log_group_name)
app.synth()
