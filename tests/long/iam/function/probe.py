import boto3

from lambda_runtime import Reject, Retry


def process(record):
    print(f"read {len(record.body)}")
    if record.body == "reject":
        raise Reject("asked to")
    if record.body == "retry":
        raise Retry(600)
    if record.body == "trespass":
        boto3.client("s3").list_buckets()
