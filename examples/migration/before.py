"""A consumer wired by hand around Powertools."""

from aws_cdk import App, CfnOutput, Duration, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk.aws_lambda_event_sources import SqsEventSource
from queues import orders_queue

HANDLER = """
from aws_lambda_powertools.utilities import batch

processor = batch.BatchProcessor(batch.EventType.SQS)

def process(record):
    print(f"handled order {record.json_body['id']}")

def handler(event, context):
    return batch.process_partial_response(event, process, processor, context)
"""

app = App()
stack = Stack(app, "Migration")
queue = orders_queue(stack)

function = lambda_.Function(
    stack,
    "OrdersHandler",
    runtime=lambda_.Runtime.PYTHON_3_14,
    code=lambda_.Code.from_inline(HANDLER),  # With the Powertools layer, in a real stack.
    handler="index.handler",
    timeout=Duration.seconds(30),
)
function.add_event_source(SqsEventSource(queue, report_batch_item_failures=True))

CfnOutput(stack, "Queue", value=queue.queue_url)
app.synth()
