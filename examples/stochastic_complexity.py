"""F(n) and G(n) when two binomials are fitted to one, and how well F(n) is approximated.

Theorem 2 of Yamazaki, Aoyagi and Watanabe gives F(n) = (3/4) log n + C and G(n) = 3/(4n).
Counting parameters, as BIC does, gives 3/2 in place of 3/4.
"""

import numpy as np

from rbbm.selection.learning_curve import learning_curve


def report(curve):
    n = curve["n"]
    laws = {
        "F - 3/4 log n": curve["F"] - 3 / 4 * np.log(n),
        "F - 3/2 log n": curve["F"] - 3 / 2 * np.log(n),
        "n G": n * curve["G"],
    }
    print(curve[["n", "F", "G"]].assign(**laws).round(5).to_string(index=False))
    print("\nEach method's mean error in F(n)")
    print(curve[["n", "mcmc", "wbic", "variational", "bic"]].round(3).to_string(index=False))


if __name__ == "__main__":
    report(learning_curve())
