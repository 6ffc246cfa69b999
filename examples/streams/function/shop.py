import os

import boto3

from lambda_runtime import Record, Reject

dynamodb = boto3.client("dynamodb")


def count_click(record: Record) -> None:
    sku = record.json()["sku"]
    if "Item" not in dynamodb.get_item(TableName=os.environ["PRODUCTS"], Key={"sku": {"S": sku}}):
        raise Reject("unknown product")  # Stored for `batchq dlq redrive`; the shard moves on.
    print(f"click on {sku}")


def note_price(record: Record) -> None:
    if record.new_image:
        print(f"{record.keys['sku']} costs {record.new_image['price']}")
