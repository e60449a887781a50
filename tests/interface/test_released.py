"""A program written against a release keeps working. The records are never rewritten."""

import json
import runpy
from pathlib import Path

import pytest

from tests.interface import surface

HERE = Path(__file__).parent
# scikit-learn passes y second. These still take the trials there, as first_program.py checks.
RENAMED = {
    f"rbbm.BinomialMixture.{name}": {"y": "trials"} for name in ("fit", "fit_predict", "score")
}


def accepts(old, new, renamed):
    """Whether every call of the old signature binds to the new one, with the same defaults."""
    defaults = {name: default for name, _, default in new}
    places = [renamed.get(name, name) for name, kind, _ in new if kind != "KEYWORD_ONLY"]
    old_places = [name for name, kind, _ in old if kind != "KEYWORD_ONLY"]
    return (
        places[: len(old_places)] == old_places
        and all(name in defaults and default in (None, defaults[name]) for name, _, default in old)
        and {n for n, _, default in new if default is None} <= {name for name, _, _ in old}
    )


def broken(record, today):
    def kept(name, old):
        if name.startswith("rbbm.") and old is not None and today[name] is not None:
            return any(accepts(old, today[name], names) for names in ({}, RENAMED.get(name, {})))
        return today[name] == old

    return [name for name, old in record.items() if name not in today or not kept(name, old)]


@pytest.mark.parametrize("record", sorted(HERE.glob("*.json")), ids=lambda path: path.stem)
def test_every_name_argument_default_and_option_is_kept(record):
    assert broken(json.loads(record.read_text(encoding="utf-8")), surface.current()) == []


@pytest.mark.parametrize(
    ("new", "is_kept"),
    [
        (lambda x, y=1, w=0, *, z=2, more=3: 0, True),
        (lambda x=0, y=1, z=2: 0, True),
        (lambda x, *, y=1, z=2: 0, False),
        (lambda y, x=1, *, z=2: 0, False),
        (lambda x, y=1: 0, False),
        (lambda x, y=1, *, z=3: 0, False),
        (lambda x, y=1, *, z=2, more: 0, False),
    ],
)
def test_a_break_is_noticed(new, is_kept):
    record = {"rbbm.f": surface.signature(lambda x, y=1, *, z=2: 0), "rbbm f --gone": "flag"}
    found = broken(record, {"rbbm.f": surface.signature(new)})
    assert found == ["rbbm.f"] * (not is_kept) + ["rbbm f --gone"]


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_a_program_of_the_first_release_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(HERE / "first_program.py")
