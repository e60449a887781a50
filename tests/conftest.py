import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_file():
    """The path of a public data set that may not be redistributed."""

    def path(name):
        if "RBBM_TEST_DATA" not in os.environ:
            pytest.skip("set RBBM_TEST_DATA to the folder of the public data sets")
        return Path(os.environ["RBBM_TEST_DATA"], f"{name}.csv")

    return path


@pytest.fixture(scope="session")
def dataset(data_file):
    return lambda name: pd.read_csv(data_file(name))


@pytest.fixture
def interruptible():
    """Ctrl-C raises, even under a shell's ``&``, which has it ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def python():
    """Run a program in a new interpreter, and return what it prints."""

    def run(program, **environment):
        command, env = [sys.executable, "-c", program], os.environ | environment
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def command(monkeypatch, capsys):
    """Run ``rbbm``. Returns its status or error message, its output and its standard error."""

    from rbbm.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rbbm", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
