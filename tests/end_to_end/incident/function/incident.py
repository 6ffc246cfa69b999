import os

import boto3

from lambda_runtime import Backoff, Reject, batch_handler

s3, bucket = boto3.client("s3"), os.environ["DOWNSTREAM"]


@batch_handler(backoff=Backoff(1, maximum=1))
def process(record):
    number = record.json()["number"]
    if number % 6 == 0:
        raise Reject(f"order {number} has no customer")
    if number % 6 == 1:
        raise KeyError("price")
    if not s3.list_objects_v2(Bucket=bucket, Prefix="up")["KeyCount"]:
        raise ConnectionError(f"billing is down, order {number}")
    s3.put_object(Bucket=bucket, Key=f"done/{number}", Body=b"")
