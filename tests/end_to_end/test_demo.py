from tools import demo
from tools.emulator import ROOT


def test_only_the_bad_order_comes_back(bootstrapped):
    assert demo.send_and_watch(bootstrapped, bootstrapped.deploy(ROOT / "app.py"))
