import json
import os

import pytest
from hypothesis import HealthCheck, settings

from tools.emulator import emulator, loopback_environment, use_environment

# Before anything imports boto3 or the CDK. Nothing listens on this port.
use_environment(loopback_environment("http://127.0.0.1:9"))


def pytest_configure(config):
    settings.register_profile(
        "seeded",
        derandomize=config.getoption("--hypothesis-seed") is None,  # It would override the seed.
        database=None,
        deadline=None,
        max_examples=int(os.environ.get("SCHEDULES", 150)),
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """End-to-end tests mostly wait, so they start first and the others fill the idle cores."""
    items.sort(key=lambda item: item.path.parent.name != "end_to_end")


@pytest.fixture
def log_entries(capsys):
    """The runtime's log entries of one kind that were written since the test began."""
    lines = []

    def read(message):
        lines.extend(capsys.readouterr().out.splitlines())
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry.get("message") == message]

    return read


@pytest.fixture(scope="session")
def ministack():
    with emulator() as running:
        yield running


@pytest.fixture(scope="session")
def bootstrapped(ministack):
    ministack.bootstrap()
    return ministack


@pytest.fixture
def aws(ministack, monkeypatch):
    """MiniStack, with this process's own boto3 clients pointed at it."""
    from lambda_runtime._aws import clients

    monkeypatch.setenv("AWS_ENDPOINT_URL", ministack.endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", ministack.endpoint)
    monkeypatch.setattr(clients, "_CHECK_REQUESTS", True)
    clients._build.cache_clear()
    yield ministack
    clients._build.cache_clear()
