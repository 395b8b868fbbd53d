import os
import sys

import pytest


@pytest.fixture
def apple_tools(monkeypatch):
    """Apple's own on macOS. Elsewhere, the ports that .ci/run puts in WHEELFIX_APPLE_TOOLS."""
    if folder := os.environ.get("WHEELFIX_APPLE_TOOLS"):
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    elif sys.platform != "darwin":
        pytest.skip("needs Apple's tools, or WHEELFIX_APPLE_TOOLS")
