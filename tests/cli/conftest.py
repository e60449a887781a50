import sys

import pytest

from rbbm.cli import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Run ``rbbm``. Returns its status or error message, its output and its standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rbbm", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
