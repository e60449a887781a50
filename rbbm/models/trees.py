"""Latent trees and hidden Markov models: Markov processes on a tree, of which a part is seen."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import partial
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

from rbbm.algebra.limits import MAX_VARIABLES, require
from rbbm.algebra.text import listed
from rbbm.models import parts
from rbbm.models.parts import Row
from rbbm.models.processes import Parents, Process, model_of_rows, moment_gaps
from rbbm.singular.families import is_tree
from rbbm.singular.model import Model

_HALF = Fraction(1, 2)


class _Tree(NamedTuple):
    """Node 0 is the root, and node k is the child of the k-th edge, counted from 1."""

    parents: dict[int, int]
    leaves: list[int]

    def path_to_root(self, node: int) -> set[int]:
        edges = set()
        while node:
            edges.add(node)
            node = self.parents[node]
        return edges


def _tree(edges: Any) -> _Tree:
    pairs = [tuple(listed(edge)) for edge in listed(edges)]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError("edges must be one or more pairs (parent, child)")
    number: dict[Hashable, int] = {child: k for k, (_, child) in enumerate(pairs, 1)}
    if len(number) < len(pairs) or len({parent for parent, _ in pairs} - number.keys()) != 1:
        raise ValueError(
            "edges must form a tree of pairs (parent, child): one node is the root, "
            "and every other has one parent"
        )
    parents = {k: number.get(parent, 0) for k, (parent, _) in enumerate(pairs, 1)}
    if not is_tree(parents):
        raise ValueError("edges must form a tree, and these hold a cycle")
    degrees = Counter([*parents, *parents.values()])
    return _Tree(parents, [k for k in sorted(degrees) if degrees[k] == 1])


def gaussian_latent_tree(edges: Any, true_correlations: Any = 0) -> Model:
    """A centred Gaussian on a tree, of which only the leaves are seen.

    Edge k has the correlation rk, and two leaves have the product of those on the path between
    them. The variances of the leaves are s1, s2, …, and truly 1. A centred Gaussian is a regular
    model in its variances and correlations, so the gaps in those are the generators.

    Parameters
    ----------
    edges : sequence of pairs
        Each is (parent, child), for nodes of any names. The leaves are the nodes of one edge.
    true_correlations : number or sequence, default 0
        One for each edge, or one for all, strictly between −1 and 1.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> star = gaussian_latent_tree([("hub", 1), ("hub", 2), ("hub", 3)])
    >>> rbbm.learning_coefficient(star)
    LearningCoefficient(value=9/4, multiplicity=1)
    """
    tree = _tree(edges)
    given = _for_each_edge(parts.numbers_of(true_correlations, "true_correlations"), tree)
    if len(given) != len(tree.parents) or not all(-1 < x < 1 for x in given):
        raise ValueError("true_correlations needs a number between -1 and 1 for each edge")
    correlations = parts.flat(parts.names("r", len(given)))
    variances = parts.flat(parts.names("s", len(tree.leaves)))
    ranges = dict.fromkeys(correlations, (-1, 1)) | dict.fromkeys(variances, (0, None))
    return Model(
        f"Gaussian latent tree of {len(variances)} leaves",
        partial(_correlation_gaps, tree, correlations, variances, given),
        correlations + variances,
        dict(ranges),
        _domain=ranges,
        _reach=parts.reach(),
        _closed_form=parts.closed_form_if_valid(
            "gaussian tree",
            parents=list(tree.parents.values()),
            true_edges=_edges_between_correlated_leaves(tree, given),
        ),
    )


def _correlation_gaps(
    tree: _Tree, correlations: Sequence[str], variances: Sequence[str], truth: Sequence[Fraction]
) -> list[str]:
    require(len(correlations), MAX_VARIABLES, "the number of edges")
    to_root = map(tree.path_to_root, tree.leaves)
    paths = [sorted(a ^ b) for a, b in combinations(to_root, 2)]
    parts.require_terms(sum(map(len, paths)))
    gaps = [f"{s} - 1" for s in variances]
    for path in paths:
        fitted = "*".join(correlations[k - 1] for k in path)
        gaps.append(fitted + parts.minus(prod(truth[k - 1] for k in path)))
    return gaps


def _edges_between_correlated_leaves(tree: _Tree, truth: Sequence[Fraction]) -> list[int]:
    """The edges of non-zero correlation, less each branch of them that ends at a hidden node."""
    edges_at = defaultdict(set)
    for k, parent in tree.parents.items():
        if truth[k - 1]:
            edges_at[k].add(k)
            edges_at[parent].add(k)
    leaves, waiting = set(tree.leaves), list(edges_at)
    while waiting:
        node = waiting.pop()
        if node not in leaves and len(edges_at[node]) == 1:
            (k,) = edges_at[node]
            for end in (k, tree.parents[k]):
                edges_at[end].remove(k)
                waiting.append(end)
    return sorted(set().union(*edges_at.values()))


def _for_each_edge(values: list[Any], tree: _Tree) -> list[Any]:
    return values * len(tree.parents) if len(values) == 1 else values


def binary_latent_tree(
    edges: Any, true_probabilities: Any = ((_HALF, _HALF),), true_root: Any = _HALF
) -> Model:
    """Binary variables on a rooted tree, of which only the leaves are seen.

    This is the general Markov model, under uniform priors. The root is 1 with probability a1. The
    child of edge k is 1 with probability bk_1 if its parent is 1, and bk_2 if it is 0. The
    generators are the gaps in the means of products of leaves, which determine the cells linearly.

    Parameters
    ----------
    edges : sequence of pairs
        Each is (parent, child), for nodes of any names. The leaves are the nodes of one edge, and
        the root may be one. λ can depend on the root, since the prior does.
    true_probabilities : sequence of pairs, optional
        The true (bk_1, bk_2) for each edge, or one pair for all, strictly between 0 and 1. By
        default all nodes are independent and fair.
    true_root : number, default 1/2
        The true a1, strictly between 0 and 1.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> rbbm.learning_coefficient(binary_latent_tree([("left", "hidden"), ("hidden", "right")]))
    LearningCoefficient(value=3/2, multiplicity=2)
    """
    tree, root = _tree(edges), parts.number(true_root, "true_root")
    require(len(tree.parents), MAX_VARIABLES, "the number of edges")
    table = _for_each_edge(parts.table(true_probabilities, "true_probabilities"), tree)
    if len(table) != len(tree.parents) or len(table[0]) != 2:
        raise ValueError("true_probabilities needs a pair of numbers for each edge")
    if not all(0 < p < 1 for row in (*table, [root]) for p in row):
        raise ValueError("true_probabilities and true_root must lie strictly between 0 and 1")
    start = parts.dirichlet(2, Fraction(1))
    rows = {k: [parts.simplex([f"b{k}_{j}"], Fraction(1)) for j in (1, 2)] for k in tree.parents}
    parents: Parents = {0: ()} | {k: (parent,) for k, parent in tree.parents.items()}
    fitted = {0: [start.formulas]} | {k: [row.formulas for row in rows[k]] for k in rows}
    truth = {0: [(root, 1 - root)]} | {k: [(p, 1 - p) for p in table[k - 1]] for k in rows}
    return model_of_rows(
        f"binary latent tree of {len(tree.leaves)} leaves",
        [start, *(row for pair in rows.values() for row in pair)],
        partial(moment_gaps, tree.leaves, Process(parents, fitted), Process(parents, truth)),
    )


def hidden_markov(
    n_states: int,
    length: int,
    true_emissions: Any = (_HALF, _HALF),
    true_transitions: Any = None,
    *,
    true_start: Any = None,
    concentration: Any = 1,
) -> Model:
    """A hidden Markov model of symbols, for independent sequences of one length.

    State i moves to state j with probability ai_j, and emits symbol j with probability bi_j. The
    last of each row is 1 minus the others. The generators are the gaps in the means of products
    of the symbols' indicators, which determine each sequence's probability linearly. So n counts
    sequences: nothing is claimed of a single sequence that grows.

    Parameters
    ----------
    n_states, length : int
        The number of hidden states, and of symbols in each sequence.
    true_emissions : sequence of rows, optional
        For each true state, the positive probabilities of the symbols. By default a fair coin.
    true_transitions : sequence of rows, optional
        For each true state, the probabilities of the next. Needed for more than one true state.
    true_start : sequence, optional
        The true distribution of the first state. If it is given, the model has one too, as c1,
        c2, …. Otherwise both are known to start in state 1.
    concentration : number, default 1
        Of the Dirichlet prior on each row of transitions. The other priors are uniform.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> rbbm.learning_coefficient(hidden_markov(2, length=2))
    LearningCoefficient(value=1, multiplicity=2)
    """
    k, length = parts.size(n_states, "n_states"), parts.size(length, "length")
    emissions = parts.table(true_emissions, "true_emissions")
    r, m = len(emissions), len(emissions[0])
    if any(min(row) <= 0 or sum(row) != 1 for row in emissions) or m < 2:
        raise ValueError("each row of true_emissions must be positive and sum to exactly 1")
    if r > k:
        raise ValueError(f"{k} states cannot make up {r} true ones")
    require(k * (k + m - 2), MAX_VARIABLES, "the number of parameters")
    require(length, MAX_VARIABLES, "the length")
    moves: list[Row] = parts.table(
        1 if true_transitions is None else true_transitions, "true_transitions"
    )
    if len(moves) != r:
        raise ValueError(f"true_transitions needs a row for each of the {r} true states")
    true_moves = [parts.distribution(row, r, "each row of true_transitions") for row in moves]
    alpha, first = parts.concentration(concentration), [1] + [0] * (k - 1)
    a = [parts.simplex(row, alpha) for row in parts.names("a", k, k - 1)]
    b = [parts.simplex(row, Fraction(1)) for row in parts.names("b", k, m - 1)]
    c = []
    if true_start is not None:
        c.append(parts.simplex(parts.flat(parts.names("c", k - 1)), Fraction(1)))
    start = parts.distribution(true_start if c else first[:r], r, "true_start")
    # Node t is the state at the time t, and node length + t is the symbol that it emits.
    hidden, seen = range(1, length), range(length, 2 * length)
    parents: Parents = {0: ()} | {t: (t - 1,) for t in hidden} | {t: (t - length,) for t in seen}

    def process(root: Sequence[Any], moving: Any, emitting: Any) -> Process:
        tables = {0: [root]} | dict.fromkeys(hidden, moving) | dict.fromkeys(seen, emitting)
        return Process(parents, tables)

    fitted = process(
        c[0].formulas if c else first, [x.formulas for x in a], [x.formulas for x in b]
    )
    return model_of_rows(
        f"hidden Markov model of {k} states, for sequences of {length} symbols",
        [*a, *b, *c],
        partial(moment_gaps, seen, fitted, process(start, true_moves, emissions)),
    )
