"""What holds for every command."""

import importlib.metadata
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import rbbm

COMMANDS = "fit", "predict", "anneal", "select", "rlct", "verify", "reproduce", "info"
ODD_NAMES = "$\\frac{a$", "[bold]=1+1"


@pytest.fixture
def points(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2)) + 6 * (np.arange(40) % 2)[:, None]
    np.savetxt(tmp_path / "x.csv", X, delimiter=",", header=",".join(ODD_NAMES), comments="")
    return tmp_path / "x.csv"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(command, name):
    status, out, _ = command(name, "--help")
    assert status == 0
    assert f"rbbm {name}" in out.partition("Example:")[2]
    assert name in (overview := command()[1])
    assert "..." not in overview.partition("Commands:")[2]


def test_version(command):
    assert command("--version")[1] == f"rbbm {rbbm.__version__}\n"
    assert json.loads(command("info", "--json")[1])["version"] == rbbm.__version__
    assert rbbm.__version__ == importlib.metadata.version("rbbm")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("aneal", "No such command"),
        ("anneal", "Missing argument"),
        ("anneal x.csv --jsno", "No such option"),
        ("anneal nowhere.csv", "No such file"),
        ("anneal .", "not one of Parquet files"),
        ("select x.csv --max-components many", "Invalid value for '--max-components'"),
        ("verify nowhere.json", "No such file"),
        ("rlct x^2+*y", "at character 5: x^2+▶*y"),
        ("anneal x.csv --labels -", "ordinary file"),
        ("anneal x.csv --labels .", "ordinary file"),
        ("anneal x.csv --plot f.pgf", "end its name with .png"),
        ("rlct x*y --plot f.png --certificate ./f.png", "two outputs"),
        ("rlct x --timeout -1", "positive number"),
    ],
)
def test_a_mistake_is_one_line(command, words, message):
    status, out, err = command(*words.split())
    assert message in status
    assert ("\n" in status, out, err) == (False, "", "")


@pytest.mark.parametrize("words", ["anneal", "select --beta 0.5 --criteria bic --max-components 2"])
def test_column_names_stay_text(command, points, tmp_path, words):
    status, out, _ = command(*words.split(), points, "--plot", tmp_path / "figure.png")
    assert status == 0
    assert all(name in out for name in ODD_NAMES)


def test_an_interrupted_figure_leaves_the_old_file(command, points, tmp_path, monkeypatch):
    def interrupted(_figure, path, **_):
        path.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(Figure, "savefig", interrupted)
    (tmp_path / "figure.png").write_text("old")
    assert command("anneal", points, "--plot", tmp_path / "figure.png")[0] == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["figure.png", "x.csv"]
    assert (tmp_path / "figure.png").read_text() == "old"


def test_a_closed_pipe_is_silent_and_loses_no_file(points, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    words = sys.executable, "-m", "rbbm", "anneal", points, "--labels", tmp_path / "labels.csv"
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, env=buffered)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
    assert len((tmp_path / "labels.csv").read_text().split()) == 41


def test_writing_through_a_link_keeps_the_link(command, points, tmp_path):
    (tmp_path / "latest.csv").symlink_to("labels.csv")
    assert command("anneal", points, "--labels", tmp_path / "latest.csv")[0] == 0
    assert (tmp_path / "latest.csv").is_symlink()
    assert (tmp_path / "labels.csv").read_text().split() == ["cluster", *"01" * 20]


@pytest.mark.slow
def test_progress_goes_to_standard_error_and_ctrl_c_gives_no_traceback(tmp_path):
    words = sys.executable, "-m", "rbbm", "reproduce", tmp_path, "--progress"
    with subprocess.Popen(
        words,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    ) as run:
        assert run.stderr.read(1)
        run.send_signal(signal.SIGINT)
        out, err = run.communicate(timeout=60)
    assert (run.returncode, out, b"Traceback" in err) == (130, b"", False)
