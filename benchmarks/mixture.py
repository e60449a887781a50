"""``Mixture`` on small, wide and long tables, on one thread, with the quality of each fit."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import rbbm
from benchmarks.data import answers, blobs, colours, ellipsoids, lattice, patches, separated
from benchmarks.grouped import problem
from benchmarks.peers.full_step import COLUMNS, N, own_steps
from benchmarks.regression_data import KINDS, classes_with_covariate, regressions
from rbbm.families import Gaussian

PROBLEMS = {
    "iris": lambda: ("gaussian", None, datasets.load_iris().data),
    "wine": lambda: ("gaussian", None, datasets.load_wine().data),
    "breast cancer": lambda: ("gaussian", None, datasets.load_breast_cancer().data),
    "25 groups": lambda: ("gaussian", None, lattice(25, 200)[0]),
    "50,000 x 8": lambda: ("gaussian", None, ellipsoids(50_000, 8, 6)),
    "100 x 2,000": lambda: ("gaussian", None, blobs(100, 2000, 5)[0]),
    "60 components": lambda: ("gaussian", 60, blobs(10_000, 4, 60, 4)[0]),
    "4 latent classes": lambda: ("categorical", 4, answers(1800, 12, 4)),
    "4 ordinal classes": lambda: ("ordinal", 4, answers(1800, 12, 4)),
    "200 x 1": lambda: ("gaussian", None, separated(200, 1, 2, 4, 0)),
    "3 full on 300 x 4": lambda: (Gaussian("full"), 3, separated(300, 4, 3, 4, 0)),
    "3,000 x 300": lambda: ("gaussian", None, blobs(3000, 300, 4, 1)[0]),
    "4 factors": lambda: (Gaussian(factors=4), 4, blobs(3000, 300, 4, 1)[0]),
    "digits": lambda: (Gaussian("full"), 10, datasets.load_digits().data),
    "colours": lambda: (Gaussian("full"), 32, colours("china.jpg")),
    "full patches": lambda: (Gaussian("full"), 16, patches("china.jpg", 30_000)),
    "diagonal patches": lambda: (Gaussian("diag"), 128, patches("china.jpg", 50_000)),
}


class Fit:
    params, param_names = (list(PROBLEMS),), ("problem",)

    def setup(self, name):
        warnings.simplefilter("ignore")
        family, k, self.X = PROBLEMS[name]()
        self.model = rbbm.Mixture(family, k, n_threads=1)

    def time_fit(self, name):
        self.model.fit(self.X)

    def peakmem_fit(self, name):
        self.model.fit(self.X)

    def track_bic(self, name):
        model = self.model.fit(self.X)
        return model.log_likelihood_ - model.n_parameters_ / 2 * np.log(len(self.X))


class Covariates:
    """Three components. With subjects, the rows are about five to each."""

    models = *KINDS, "membership", "subjects", "random effects", "latent classes"
    params, param_names = (list(models), [1000, 100_000]), ("model", "rows")

    def setup(self, name, n):
        warnings.simplefilter("ignore")
        if name == "latent classes":
            self.X = classes_with_covariate(n, 0)
            self.model = rbbm.Mixture("categorical", 3, membership="z", n_threads=1)
            return
        if name in ("subjects", "random effects"):
            problem = regressions("gaussian", n // 5, 3, 3, 0, visits=5, random=name != "subjects")
        elif name == "membership":
            problem = regressions("gaussian", n, 3, 3, 0, membership=True)
        else:
            problem = regressions(name, n, 3, 3, 0)
        self.X, self.model = problem.frame, rbbm.MixtureRegression(**problem.settings, n_threads=1)

    def time_fit(self, name, n):
        self.model.fit(self.X)

    def track_log_likelihood(self, name, n):
        return self.model.fit(self.X).log_likelihood_


class FitMany:
    params, param_names = ([1, 2],), ("threads",)

    def setup(self, n_threads):
        self.tables = [separated(300, 2, 3, 4, seed) for seed in range(200)]
        self.model = rbbm.Mixture(Gaussian("full"), 3, n_threads=n_threads)

    def time_fit_many(self, n_threads):
        rbbm.fit_many(self.model, self.tables)


class Groups:
    params, param_names = (["skewed", "recorded", "curved", "many"],), ("kind",)

    def setup(self, kind):
        warnings.simplefilter("ignore")
        self.X, self.truth = problem(kind, 100)
        self.model = rbbm.MixtureClustering(n_threads=1)

    def time_fit(self, kind):
        self.model.fit(self.X)

    def track_adjusted_rand_index(self, kind):
        return adjusted_rand_score(self.truth, self.model.fit_predict(self.X))


class FullSteps:
    params, param_names = (COLUMNS,), ("columns",)

    def setup(self, d):
        self.steps = own_steps(*blobs(N, d, 8, 1.0))

    def time_steps(self, d):
        self.steps()


def timeraw_command_on_iris():
    setup = """
    import os, sys, tempfile, csv, importlib.util, pathlib
    home = pathlib.Path(importlib.util.find_spec("sklearn").origin).parent
    rows = [row[:4] for row in csv.reader(open(home / "datasets/data/iris.csv"))][1:]
    folder = tempfile.TemporaryDirectory()
    with open(path := os.path.join(folder.name, "iris.csv"), "w") as file:
        csv.writer(file).writerows([list("abcd"), *rows])
    sys.argv[1:] = "fit", path
    """
    code = """
    import contextlib, io, rbbm.cli
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        rbbm.cli.main()
    """
    return code, setup
