"""Closed forms for the learning coefficients of model families, each with its conditions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isqrt
from typing import Any

from rbbm.singular.certificate import CLOSED_FORM, envelope
from rbbm.singular.pairs import Pair
from rbbm.singular.result import LearningCoefficient, exact_result


def mixture_pair(n_components: int, n_true: int, dimension: int, concentration: Fraction) -> Pair:
    """Each spare component has the weight 0 or joins a true one, whichever costs less."""
    spare, joining = n_components - n_true, Fraction(dimension, 2)
    value = Fraction(n_true * (dimension + 1) - 1, 2) + spare * min(concentration, joining) / 2
    return Pair(value, spare + 1 if concentration == joining else 1)


def _holds(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"the closed form needs {what}")


def _counts(least: int, *sizes: object) -> None:
    whole = all(type(size) is int and least <= size < 10**9 for size in sizes)
    _holds(whole, f"whole sizes of at least {least}, and below 10⁹")


def _mixture(
    n_components: int, n_true: int, dimension: int, concentration: list[int], trials: int | None
) -> Pair:
    top, bottom = concentration
    _counts(1, n_components, n_true, dimension, top, bottom, 1 if trials is None else trials)
    _holds(n_true <= n_components, "no more true components than fitted ones")
    _holds(trials is None or trials >= 2 * n_true, "twice as many trials as true components")
    return mixture_pair(n_components, n_true, dimension, Fraction(top, bottom))


def _rbbm(n_components: int, dimension: int) -> Pair:
    _counts(1, n_components, dimension)
    return Pair(Fraction(dimension * (n_components + 1), 4), 1)


def _reduced_rank(n_inputs: int, n_outputs: int, rank: int, true_rank: int) -> Pair:
    _counts(1, n_inputs, n_outputs, rank)
    _counts(0, true_rank)
    m, n, h = n_inputs - true_rank, n_outputs - true_rank, rank - true_rank
    _holds(min(m, n, h) >= 0, "a true rank that the model can reach")
    # The cost is convex in t, and least at the whole numbers nearest to (h + n − m)/2.
    nearest = {min(max(t, 0), h, n) for t in ((h + n - m) // 2, (h + n - m + 1) // 2)}
    costs = [(h - t) * (n - t) + m * t for t in nearest]
    return Pair(Fraction(true_rank * (m + n + true_rank) + min(costs), 2), costs.count(min(costs)))


def _deep_linear(widths: list[int], true_rank: int) -> Pair:
    _counts(1, *widths)
    _counts(0, true_rank)
    _holds(len(widths) > 1 and true_rank <= min(widths), "a true rank that the model can reach")
    s, k = sorted(width - true_rank for width in widths), 1
    total = s[0] + s[1]
    while k + 1 < len(s) and k * s[k + 1] < total:
        k += 1
        total += s[k]
    a = total % k
    regular = true_rank * (widths[0] + widths[-1] - true_rank)
    products = (total**2 - sum(x * x for x in s[: k + 1])) // 2  # over all pairs
    value = Fraction(regular + products, 2) + Fraction(a * (k - a) - (k - 1) * total**2, 4 * k)
    return Pair(value, a * (k - a) + 1)


def _tanh_network(n_hidden: int) -> Pair:
    _counts(1, n_hidden)
    k = isqrt(n_hidden)
    return Pair(Fraction(k * k + k + n_hidden, 4 * k + 2), 2 if k * k == n_hidden else 1)


def _naive_bayes(n_features: int) -> Pair:
    _counts(3, n_features)
    return Pair(Fraction(n_features + 1, 2), 1)


def is_tree(parents: Mapping[int, int]) -> bool:
    """Whether there are edges, and every node descends from the root 0, which has no parent."""
    children = defaultdict(list)
    for child, parent in parents.items():
        children[parent].append(child)
    reached = [0]
    for node in reached:
        reached += children[node]
    return len(reached) == len(parents) + 1 > 1


def _gaussian_tree(parents: list[int], true_edges: list[int]) -> Pair:
    """Edge k joins node k to its parent. The true edges are those between correlated leaves."""
    _counts(0, *parents, *true_edges)
    edges = dict(enumerate(parents, 1))
    _holds(is_tree(edges) and {*true_edges} <= edges.keys(), "a tree")
    degrees = Counter([*edges, *parents])
    true = Counter(node for k in {*true_edges} for node in (k, edges[k]))
    _holds(2 not in degrees.values(), "three or more edges at each hidden node")
    _holds(all(n > 1 or degrees[node] == 1 for node, n in true.items()), "paths between leaves")
    leaves = [node for node, n in degrees.items() if n == 1]
    dimension = len(leaves) + len({*true_edges}) - sum(n == 2 for n in true.values())
    loose_ends = sum(degrees[node] - true[node] for node in {*leaves, *true})
    return Pair(Fraction(dimension, 2) + Fraction(loose_ends, 4), 1)


_FAMILIES: dict[str, tuple[Callable[..., Pair], str]] = {
    "mixture": (
        _mixture,
        "mixtures with Dirichlet weights, whose true components are distinct and inside the range",
    ),
    "rbbm": (_rbbm, "equal-weight Gaussian mixtures, where the truth is one kernel"),
    "reduced rank": (_reduced_rank, "reduced-rank regression, by Aoyagi and Watanabe"),
    "deep linear": (_deep_linear, "deep linear networks, by Aoyagi"),
    "tanh network": (
        _tanh_network,
        "tanh networks of one input and one output whose truth is 0, by Aoyagi and Watanabe",
    ),
    "naive bayes": (
        _naive_bayes,
        "two classes of binary features that are truly independent, by Rusakov and Geiger",
    ),
    "gaussian tree": (_gaussian_tree, "Gaussian latent trees, by Drton, Lin, Weihs and Zwiernik"),
}


@dataclass(frozen=True)
class ClosedForm:
    family: str
    sizes: Mapping[str, Any]

    def pair(self) -> Pair:
        """Raises ``ValueError`` outside the formula's conditions."""
        _holds(self.family in _FAMILIES, f"a family among {', '.join(_FAMILIES)}")
        try:
            return _FAMILIES[self.family][0](**self.sizes)
        except TypeError:
            raise ValueError(f"these are not the sizes of the family {self.family}") from None

    def result(self, variables: Sequence[str]) -> LearningCoefficient:
        pair, source = self.pair(), f"the closed form for {_FAMILIES[self.family][1]}"
        problem = {"family": self.family, "sizes": dict(self.sizes)}
        certificate = envelope(CLOSED_FORM, pair, problem=problem)
        told = [f"The model meets the conditions of {source}."]
        return exact_result(pair, variables, None, certificate, [source], told)
