"""Grants that name exact actions. CDK's own `grant_*` methods add wildcards and extras."""

from __future__ import annotations

from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_

CONSUME = (
    "sqs:ChangeMessageVisibility",
    "sqs:DeleteMessage",
    "sqs:GetQueueAttributes",
    "sqs:ReceiveMessage",
)
SEND = ("sqs:SendMessage",)


def grant_key(key: kms.IKey | None, grantee: iam.IGrantable, *, write: bool) -> None:
    if key:
        key.grant(grantee, "kms:Decrypt", *(["kms:GenerateDataKey"] if write else []))


def grant_invoke(function: lambda_.IFunction, grantee: iam.IGrantable) -> None:
    actions = ["lambda:InvokeFunction"]
    iam.Grant.add_to_principal(
        grantee=grantee, actions=actions, resource_arns=[function.function_arn]
    )
