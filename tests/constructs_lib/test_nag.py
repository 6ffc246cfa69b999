import pytest
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from cdk_nag import AwsSolutionsChecks, ServerlessChecks

from .support import orders


def findings(stack, under="Shop/Orders"):
    app = stack.node.root
    app.synth()
    reports = [pack(app).validate_scope(app) for pack in (AwsSolutionsChecks, ServerlessChecks)]
    return [
        (violation.rule_name, resource.construct_path)
        for report in reports
        for violation in report.violations
        for resource in violation.violating_resources
        if resource.construct_path.startswith(under)
    ]


def test_the_packs_can_find_something(stack):
    sqs.Queue(stack, "Orders")
    assert "AwsSolutions-SQS4" in dict(findings(stack))


@pytest.mark.parametrize(
    "options",
    [
        lambda stack: {},
        lambda stack: {"fifo": True, "provisioned_concurrency": 1},
        lambda stack: {"encryption_key": kms.Key(stack, "Key")},
        lambda stack: {"vpc": ec2.Vpc(stack, "Vpc"), "tracing": lambda_.Tracing.ACTIVE},
    ],
)
def test_a_queue_function_has_no_findings(stack, options):
    orders(stack, **options(stack))
    assert findings(stack) == []
