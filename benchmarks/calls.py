"""The public calls and commands that the other modules leave out, on small inputs and on large."""

import contextlib
import io
import sys
import tempfile
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import rbbm
from benchmarks.data import answers, ellipsoids
from benchmarks.regression_data import classes_with_covariate, regressions
from rbbm.families import Gaussian

ROWS = [300, 100_000]


class Inputs:
    """Each is made when a call first needs it."""

    def __init__(self, n):
        self.n, self.rng = n, np.random.default_rng(0)
        self.X = pd.DataFrame(ellipsoids(n, 4, 3), columns=[*"abcd"])
        self.counts = self.rng.poisson(self.rng.choice([2, 9], n))
        self._folder = tempfile.TemporaryDirectory()

    def path(self, name):
        return Path(self._folder.name, name)

    @cached_property
    def model(self):
        return rbbm.Mixture(n_threads=1).fit(self.X)

    @cached_property
    def labels(self):
        return self.model.predict(self.X)

    @cached_property
    def groups(self):
        return rbbm.MixtureClustering(n_threads=1, random_state=0).fit(self.X)

    @cached_property
    def holed(self):
        return self.X.mask(self.rng.random(self.X.shape) < 0.05)

    @cached_property
    def table(self):
        self.X.to_csv(self.path("table.csv"), index=False)
        return self.path("table.csv")

    @cached_property
    def saved(self):
        self.model.save(self.path("model.json"))
        return self.path("model.json")

    @cached_property
    def responses(self):
        return regressions("gaussian", self.n, 2, 2, 0, membership=True).frame

    @cached_property
    def regression(self):
        model = rbbm.MixtureRegression("y ~ x0 + x1", n_components=2, membership="z", n_threads=1)
        return model.fit(self.responses)

    @cached_property
    def table_of_responses(self):
        self.responses.to_csv(self.path("responses.csv"), index=False)
        return self.path("responses.csv")

    def refitted(self):
        """A model that has not yet cached what is to be timed."""
        return rbbm.Mixture(Gaussian("full"), 3, n_threads=1, random_state=0).fit(self.X)


def command(*words):
    import rbbm.cli

    sys.argv[1:] = map(str, words)
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        rbbm.cli.main()


def drawn(figure):
    from matplotlib import pyplot

    figure.figure.savefig(io.BytesIO())
    pyplot.close("all")


CALLS = {
    "predict": lambda it: it.model.predict(it.X),
    "predict_proba": lambda it: it.model.predict_proba(it.X),
    "score": lambda it: it.model.score(it.X),
    "impute": lambda it: it.model.impute(it.holed),
    "sample": lambda it: it.model.sample(it.n),
    "fit with missing cells": lambda it: rbbm.Mixture(n_threads=1).fit(it.holed),
    "fit of t": lambda it: rbbm.Mixture("student-t", n_threads=1).fit(it.X),
    "fit of counts": lambda it: rbbm.Mixture("poisson", n_threads=1).fit(it.counts),
    "fit of answers": lambda it: rbbm.Mixture("categorical", n_threads=1).fit(answers(it.n, 8, 3)),
    "fit of any size": lambda it: rbbm.Mixture("poisson", "any", n_threads=1).fit(it.counts),
    "fit and posterior": lambda it: rbbm.Mixture("poisson", 2).fit(it.counts).posterior(it.counts),
    "fit and nic": lambda it: it.refitted().nic_,
    "fit and sandwich": lambda it: it.refitted().summary(),
    "fit and bootstrap": lambda it: it.refitted().summary(method="bootstrap", n_resamples=50),
    "fit and candidates": lambda it: rbbm.Mixture(n_threads=1).fit(it.X).selection_.to_frame(),
    "fit and save": lambda it: it.refitted().save(it.path("again.json")),
    "load": lambda it: rbbm.load(it.saved),
    "groups": lambda it: rbbm.MixtureClustering(n_threads=1).fit(it.X),
    "outlier_score": lambda it: it.groups.outlier_score(it.X),
    "stability": lambda it: it.groups.stability(it.X, n_resamples=4),
    "classifier": lambda it: rbbm.MixtureClassifier(n_threads=1).fit(it.X, it.labels),
    "fit with membership": lambda it: rbbm.Mixture("categorical", membership="z", n_threads=1).fit(
        classes_with_covariate(it.n, 0)
    ),
    "regression": lambda it: rbbm.MixtureRegression("y ~ x0 + x1", n_threads=1).fit(it.responses),
    "mean response": lambda it: it.regression.predict(it.responses),
    "curves": lambda it: it.regression.curves(it.responses),
    "distal": lambda it: it.regression.distal(it.responses, "id"),
    "plot of curves": lambda it: drawn(rbbm.plot.mixture(it.regression, it.responses)),
    "table of sizes": lambda it: rbbm.select_components(it.X, max_components=5).report(0),
    "plot": lambda it: drawn(rbbm.plot.mixture(it.model, it.X)),
    "rbbm fit": lambda it: command("fit", it.table),
    "rbbm fit --formula": lambda it: command("fit", it.table_of_responses, "--formula", "y ~ x0"),
    "rbbm select": lambda it: command("select", it.table, "--resamples", 0),
    "rbbm predict": lambda it: command("predict", it.saved, it.table),
    "rbbm anneal": lambda it: command("anneal", it.table),
    "critical_beta": lambda it: rbbm.critical_beta(it.X),
    "symmetry_breaking": lambda it: rbbm.symmetry_breaking(it.X["a"]),
}

# These read no table. Each takes a number of variables.
WITHOUT_ROWS = {
    "NewtonDiagram": lambda d: rbbm.NewtonDiagram(chain(d)).is_nondegenerate(),
    "make_nondegenerate": lambda d: rbbm.make_nondegenerate(f"(x - y^2)^2 + y^{5 * d}"),
    "verify": lambda d: rbbm.verify(rbbm.learning_coefficient(chain(d)).certificate),
    "rbbm rlct": lambda d: command("rlct", chain(d)),
    "rbbm info": lambda d: command("info"),
}


def chain(d):
    return " + ".join(f"(x{i}*x{i + 1})^2" for i in range(d))


class WithoutRows:
    params, param_names = (list(WITHOUT_ROWS), [2, 6]), ("call", "variables")

    def setup(self, name, d):
        WITHOUT_ROWS[name](d)

    def time_call(self, name, d):
        WITHOUT_ROWS[name](d)


class Calls:
    params, param_names = (list(CALLS), ROWS), ("call", "rows")

    def setup(self, name, n):
        warnings.simplefilter("ignore")
        self.inputs = Inputs(n)
        CALLS[name](self.inputs)

    def time_call(self, name, n):
        CALLS[name](self.inputs)
