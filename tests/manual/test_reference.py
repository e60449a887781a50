"""Every public name has a numpydoc entry that covers its arguments, and an example that runs."""

import doctest
import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import rbbm

MODULES = rbbm, rbbm.families, rbbm.jit, rbbm.models, rbbm.plot, rbbm.results
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if callable(getattr(module, name))
}
MADE_BY_THE_LIBRARY = re.compile(r"rbbm\.(results\..*|models\.Model|families\.\w*Family)")
INTERNAL = {"learnt"}  # a fitted family's state


def described(entry, *sections):
    lines = [line.name or line.type for section in sections for line in entry[section]]
    return {name.strip(" *\\") for line in lines for name in line.split(",")}


def faults(name, member):
    entry = NumpyDocString(inspect.cleandoc(member.__doc__ or ""))
    if MADE_BY_THE_LIBRARY.fullmatch(name):
        fields = vars(member).get("__annotations__", ()) if inspect.isclass(member) else ()
        needed, sections = set(fields), ("Attributes", "Parameters")
        if issubclass(member, rbbm.families.Family):
            needed = set()
    else:
        needed, sections = set(inspect.signature(member).parameters), ("Parameters",)
    missing = needed - described(entry, *sections) - INTERNAL
    found = [f"{sections[0]} lacks {field}" for field in sorted(missing) if field[0] != "_"]
    if not inspect.isclass(member) and not entry["Returns"]:
        found.append("no Returns")
    if not any(">>>" in line for line in entry["Examples"]):
        found.append("no Examples")
    return found


@pytest.mark.parametrize("name", PUBLIC)
def test_the_entry_is_complete(name):
    assert faults(name, PUBLIC[name]) == []


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch):
    if name.endswith(("from_torch", "known_network")) and not find_spec("torch"):
        pytest.skip("needs PyTorch")
    monkeypatch.chdir(tmp_path)
    runner, known = doctest.DocTestRunner(), {name.rpartition(".")[2]: PUBLIC[name]}
    finder = doctest.DocTestFinder(recurse=inspect.isclass(PUBLIC[name]))
    for examples in finder.find(PUBLIC[name], name, module=False, globs=known):
        assert runner.run(examples).failed == 0


def test_an_incomplete_entry_is_noticed():
    def shift(x, by):
        """Adds.

        Parameters
        ----------
        x : float
            A number.
        """

    assert faults("rbbm.shift", shift) == ["Parameters lacks by", "no Returns", "no Examples"]


def test_the_reference_has_every_public_module():
    listed = (Path(__file__).parents[2] / "docs/interface.md").read_text(encoding="utf-8").split()
    modules = [name for name in rbbm.__all__ if inspect.ismodule(getattr(rbbm, name))]
    assert {f"rbbm.{name}" for name in modules} <= set(listed)
    assert {getattr(rbbm, name) for name in modules} <= set(MODULES)
