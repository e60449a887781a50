"""``rbbm select`` beside R's stepFlexmix, in CPU seconds. Both are charged for their start."""

import json
import os
import resource
import sys
from pathlib import Path

from benchmarks.peers.timing import has_r_package, heading, row, run_serially, skip

FILE = Path(os.environ.get("RBBM_TEST_DATA", ""), "betablocker.csv")
STEP_FLEXMIX = """suppressMessages(library(flexmix)); set.seed(0); d <- read.csv(commandArgs(TRUE))
fits <- stepFlexmix(cbind(deaths, total - deaths) ~ 1, data = d, k = 1:8, verbose = FALSE,
                    model = FLXMRglm(family = "binomial"))
cat(logLik(getModel(fits, "BIC")))"""


def timed(*command: object) -> tuple[float, str]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = run_serially(*command)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, printed


def main() -> None:
    if not FILE.exists():
        return skip("stepFlexmix", "set RBBM_TEST_DATA to the folder of the public data sets")
    if not has_r_package("flexmix"):
        return skip("stepFlexmix", "install R's flexmix (Debian: r-cran-flexmix)")
    theirs, their_value = timed("Rscript", "-e", STEP_FLEXMIX, FILE)
    options = "--successes", "deaths", "--trials", "total", "--json"
    options += "--criteria", "bic", "--resamples", "0"
    ours, printed = timed(sys.executable, "-m", "rbbm", "select", FILE, *options)
    result = json.loads(printed)
    value = result["candidates"][result["best"] - 1]["log_likelihood"]
    heading("stepFlexmix, s", "log-likelihood", "rbbm select, s", "log-likelihood", "ratio")
    row(f"{theirs:.1f}", their_value, f"{ours:.1f}", f"{value:.4f}", f"{theirs / ours:.2f}")


if __name__ == "__main__":
    main()
