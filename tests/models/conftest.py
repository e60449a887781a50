import os
from importlib import import_module

import pytest


@pytest.fixture(scope="session")
def torch():
    return (import_module if os.environ.get("CI") == "true" else pytest.importorskip)("torch")
