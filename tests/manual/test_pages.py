import contextlib
import doctest
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.datasets import load_iris

import rbbm
from benchmarks.singular_bic import simulate

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SAVED_FIGURE = r"\]\(([\w-]+\.png)\)"  # one that a tutorial's own code draws


def run_python(page, folder):
    with contextlib.chdir(folder):
        assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0


@pytest.mark.parametrize(
    "page", [p for p in PAGES if b">>>" in p.read_bytes()], ids=lambda page: page.name
)
def test_python_blocks(page, tmp_path):
    if re.search(r">>> .*from_torch", page.read_text(encoding="utf-8")):
        pytest.importorskip("torch")
    run_python(page, tmp_path)
    for name in re.findall(SAVED_FIGURE, page.read_text(encoding="utf-8")):
        assert imread(tmp_path / name).std() > 0


def commands_of(page):
    """Each rbbm command in a console block, with the output that is shown below it."""
    blocks = re.findall(r"```console\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for entry in re.split(r"^\$ ", "".join(blocks).replace("\\\n", ""), flags=re.MULTILINE):
        line, _, shown = entry.partition("\n")
        if re.match("rbbm (?!reproduce)", line):  # that has its own test
            yield shlex.split(line, comments=True)[1:], shown


def write_tables(folder):
    rng, groups = np.random.default_rng(0), np.arange(12) % 2
    points, hits = (
        rng.normal(5 * groups, size=(2, 12)),
        rng.binomial(9, 0.1 + 0.7 * groups, (2, 12)),
    )
    totals = np.full(12, 9)
    tables = {
        "geyser": {"eruptions": points[0], "waiting": points[1]},
        "speeds": {"speed": points[0]},
        "families": {"successes": range(4), "trials": 3, "count": [3, 1, 1, 3]},
        "trial": {"deaths": hits[0], "total": totals},
        "reads": {
            "tumor_alt": hits[0],
            "relapse_alt": hits[1],
            "tumor_depth": totals,
            "relapse_depth": totals,
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    long = {
        "mutation_id": np.tile([f"m{i}" for i in range(12)], 2),
        "sample_id": np.repeat(["tumor", "relapse"], 12),
        "alt_counts": hits.ravel(),
        "ref_counts": 9 - hits.ravel(),
    }
    pd.DataFrame(long).to_csv(folder / "reads.tsv", sep="\t", index=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if list(commands_of(p))], ids=lambda page: page.name
)
def test_console_blocks(page, tmp_path):
    write_tables(tmp_path)
    if page.parent.name == "tutorials":  # they write their own
        run_python(page, tmp_path)
    for words, shown in commands_of(page):
        printed = subprocess.check_output([sys.executable, "-m", "rbbm", *words], cwd=tmp_path)
        assert printed.decode() == shown if shown else printed


@pytest.mark.slow
@pytest.mark.parametrize("package", ["mclust", "flexmix", "poLCA"])
def test_r_blocks(package):
    loading = ["Rscript", "-e", f"library({package})"]
    if not shutil.which("Rscript") or subprocess.run(loading, capture_output=True).returncode:
        pytest.skip(f"needs R with {package}")
    text = (ROOT / "docs/peers.md").read_text(encoding="utf-8")
    code, shown = re.search(rf"```r\n(library\({package}\).*?)#> (.*?)```", text, re.S).groups()
    assert subprocess.check_output(["Rscript", "-"], input=code, text=True) == shown


def test_the_output_that_is_explained_is_what_fit_prints(tmp_path):
    iris = load_iris(as_frame=True)
    table = iris.data.assign(species=iris.target_names[iris.target])
    table.to_csv(tmp_path / "iris.csv", index=False)
    command = [sys.executable, "-m", "rbbm", "fit", "iris.csv"]
    printed = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    page = (ROOT / "docs/fit.md").read_text(encoding="utf-8")
    # The candidates are rough fits, whose last digits depend on the processor.
    assert printed[: printed.index("Candidates")] in page


def test_the_citation_is_of_this_version():
    assert f"\nversion: {rbbm.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")


def test_links_lead_somewhere():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
                ], (page.name, anchor)


def test_the_architecture_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = [*ROOT.glob("*"), *ROOT.glob("rbbm/**/*"), *ROOT.glob("tests/**/*")]
    paths += ROOT.glob("benchmarks/*")
    names = re.findall(r"`([\w/]+(?:\.py|\.pyx|\.c|\.h|/))`", text)
    assert [name for name in names if not any(path.match(name) for path in paths)] == []


def test_the_interface_lists_every_public_name():
    text = (ROOT / "docs/interface.md").read_text(encoding="utf-8")
    names = *rbbm.__all__, *(f"plot.{name}" for name in rbbm.plot.__all__)
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_simulation_counts_choices():
    table = simulate([[0.1, 0.9], [0.3, 0.3001, 0.8]], [300], 2)
    assert table["BIC"].to_numpy().tolist() == [[0, 100, 0], [100, 0, 0]]
