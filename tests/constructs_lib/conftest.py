import pytest
from aws_cdk import App, Stack


@pytest.fixture
def stack(tmp_path):
    return Stack(App(outdir=str(tmp_path / "cdk.out")), "Shop")
