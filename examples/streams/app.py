"""The same kind of handler on a Kinesis stream and on a DynamoDB table."""

from pathlib import Path

from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kinesis as kinesis

from constructs_lib import BatchStreamFunction

app = App()
stack = Stack(app, "Streams")
entry = Path(__file__).parent / "function"

products = dynamodb.Table(
    stack,
    "Products",
    partition_key=dynamodb.Attribute(name="sku", type=dynamodb.AttributeType.STRING),
    billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
    stream=dynamodb.StreamViewType.NEW_AND_OLD_IMAGES,
)
BatchStreamFunction(stack, "Prices", entry=entry, handler="shop.note_price", table=products)

stream = kinesis.Stream(stack, "Stream", shard_count=1)
clicks = BatchStreamFunction(
    stack,
    "Clicks",
    entry=entry,
    handler="shop.count_click",
    stream=stream,
    environment={"PRODUCTS": products.table_name},
)
products.grant(clicks.function, "dynamodb:GetItem")

CfnOutput(stack, "StreamName", value=stream.stream_name)
CfnOutput(stack, "TableName", value=products.table_name)
app.synth()
