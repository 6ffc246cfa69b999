from __future__ import annotations

from dataclasses import dataclass

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs

DEFAULT_BATCH_SIZE = 10
DEFAULT_RECEIVES = 5
MAX_RECEIVES = 1000
DAY = 86_400
DEFAULT_RETENTION = 4 * DAY
LONGEST_RETENTION = 14 * DAY


@dataclass(frozen=True)
class QueueOptions:
    """As the user gave them, except that addresses have become queues."""

    queue: sqs.IQueue | None
    dead_letter_queue: sqs.IQueue | None
    fifo: bool | None
    max_receive_count: int | None
    visibility_timeout: Duration | None
    retention_period: Duration | None
    queue_name: str | None
    encryption_key: kms.IKey | None
    removal_policy: RemovalPolicy | None


@dataclass(frozen=True)
class QueuePlan:
    """What the options and any existing queue come to."""

    fifo: bool
    visibility_timeout: Duration
    receive_limit: float  # When a message is dead-lettered. A float may be a token.
    redrive_count: float  # The redrive policy's count: on a FIFO queue, only a backstop.
    dead_letter_queue: sqs.IQueue | None
    needs_redrive_policy: bool
