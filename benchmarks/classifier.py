"""The accuracy of the default ``MixtureClassifier``, with row i in fold i mod 5.

python -m benchmarks.classifier FILE ...

Each file is a table of measurements with a last column named label.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import rbbm

# The same for MclustDA of mclust 6.0.0: with EDDA, and with a mixture for each class if it ran.
MCLUST_DA = {
    "iris": (0.973, 0.953),
    "wine": (0.994, 0.978),
    "ecoli": (0.661,),
    "glass": (0.589,),
    "penguins": (0.988, 0.988),
    "diabetes": (0.917, 0.945),
    "banknote": (0.995, 0.990),
    "thyroid": (0.963, 0.940),
    "crabs": (0.955, 0.950),
}


def accuracy(table):
    X, y = table.drop(columns="label"), table["label"]
    folds = PredefinedSplit(np.arange(len(table)) % 5)
    with warnings.catch_warnings(action="ignore"):  # Several tables have tied values.
        return float(np.mean(cross_val_predict(rbbm.MixtureClassifier(), X, y, cv=folds) == y))


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        peer = " | ".join(map(str, MCLUST_DA.get(path.stem, ())))
        print(f"| {path.stem} | {accuracy(pd.read_csv(path)):.3f} | {peer} |", flush=True)
