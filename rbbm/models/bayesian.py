"""Bayesian networks of discrete nodes, of which some are hidden."""

from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import partial
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any

from rbbm.algebra.limits import MAX_VARIABLES, require
from rbbm.algebra.text import listed
from rbbm.models import parts
from rbbm.models.processes import Process, model_of_rows, moment_gaps
from rbbm.singular.model import Model


def bayesian_network(
    edges: Any,
    hidden: Any = (),
    n_states: int | Mapping[Any, int] = 2,
    true_probabilities: Mapping[Any, Any] | None = None,
    *,
    concentration: Any = 1,
    local: bool = False,
) -> Model:
    """Discrete nodes on a directed acyclic graph, each with a free distribution given its parents.

    The nodes are numbered from 1, in the order in which ``edges`` and then ``n_states`` name them.
    Node k has a table with a row for each joint state of its parents. Those are in the order of
    their edges, and the last changes fastest. In row i, state j has the probability pk_i_j, and the
    last state has 1 minus the others.

    If a node and all its parents are seen, its table is a conditional distribution of the data, and
    the gaps in its entries are generators. The other tables make up the distribution of the hidden
    nodes' seen children, given those other parents. Its generators are the gaps in the means of
    products of indicators, which determine its cells linearly.

    Parameters
    ----------
    edges : sequence of pairs
        Each is (parent, child), for nodes of any names.
    hidden : node or sequence of nodes, optional
        Those that are not seen.
    n_states : int or mapping, default 2
        For all nodes, or by node. One that is not named has 2. A node may be named only here.
    true_probabilities : mapping, optional
        By node, its true table, or one row that holds whatever the parents are. Each row sums to
        exactly 1, and is positive if the node is seen. A node that is not named is uniform.
    concentration : number, default 1
        Of the Dirichlet prior on each row of a hidden node. The other priors are uniform.
    local : bool, default False
        Whether the pair is local, at the true tables. That is much faster, and its λ is an upper
        bound on the global one.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> edges = [("illness", "fever"), ("illness", "cough"), ("illness", "rash")]
    >>> rbbm.learning_coefficient(bayesian_network(edges, hidden="illness"))
    LearningCoefficient(value=2, multiplicity=1)
    """
    by_node = n_states if isinstance(n_states, Mapping) else {}
    named_parents = _parents(edges, by_node)
    number = {node: k for k, node in enumerate(named_parents, 1)}
    given = {} if true_probabilities is None else true_probabilities
    if not isinstance(given, Mapping):
        raise TypeError("true_probabilities must map nodes to their tables")
    is_one_node = isinstance(hidden, Hashable) and hidden in number
    unseen = [hidden] if is_one_node else listed(hidden)
    for argument, nodes in ("hidden", unseen), ("true_probabilities", given):
        for node in nodes:
            if node not in number:
                raise ValueError(f"{argument} names {node!r}, which is no node of the network")
    if number.keys() <= set(unseen):
        raise ValueError("at least one node must be seen")

    common = 2 if isinstance(n_states, Mapping) else n_states
    states = {node: parts.size(by_node.get(node, common), "n_states", 2) for node in number}
    n_rows = {node: prod(states[parent] for parent in named_parents[node]) for node in number}
    n_parameters = sum(n_rows[node] * (states[node] - 1) for node in number)
    require(n_parameters, MAX_VARIABLES, "the number of parameters")

    alpha, rows, truth = parts.concentration(concentration), {}, {}
    for node, k in number.items():
        prior = alpha if node in unseen else Fraction(1)
        names = parts.names(f"p{k}_", n_rows[node], states[node] - 1)
        rows[k] = [parts.simplex(row, prior) for row in names]
        truth[k] = _true_table(node, given.get(node), n_rows[node], states[node])
        if node not in unseen and not all(map(all, truth[k])):
            raise ValueError(f"the true probabilities of the seen node {node!r} must be positive")
    parents = {k: [number[parent] for parent in named_parents[node]] for node, k in number.items()}
    fitted = Process(parents, {k: [row.formulas for row in rows[k]] for k in rows})
    hidden_numbers = {number[node] for node in unseen}
    return model_of_rows(
        f"Bayesian network of {len(number)} nodes, {len(hidden_numbers)} of them hidden",
        [row for table in rows.values() for row in table],
        partial(_gaps, hidden_numbers, fitted, Process(parents, truth)),
        [row for table in truth.values() for row in table] if local else None,
    )


def _parents(edges: Any, further_nodes: Mapping[Any, int]) -> dict[Hashable, list[Hashable]]:
    pairs = [tuple(listed(edge)) for edge in listed(edges)]
    if not (pairs or further_nodes) or any(len(pair) != 2 for pair in pairs):
        raise ValueError("edges must be one or more pairs (parent, child)")
    parents: dict[Hashable, list[Hashable]] = {node: [] for pair in pairs for node in pair}
    for parent, child in dict.fromkeys(pairs):
        parents[child].append(parent)
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as cycle:
        path = " → ".join(map(repr, cycle.args[1]))
        raise ValueError(f"edges must have no cycle, and these have {path}") from None
    return parents | {node: [] for node in further_nodes if node not in parents}


def _true_table(node: Hashable, given: Any, n_rows: int, n_states: int) -> list[list[Fraction]]:
    if given is None:
        return [[Fraction(1, n_states)] * n_states] * n_rows
    name = f"true_probabilities[{node!r}]"
    table = [
        parts.distribution(row, n_states, f"each row of {name}") for row in parts.table(given, name)
    ]
    if len(table) not in (1, n_rows):
        raise ValueError(
            f"{name} must have one row, or {n_rows}: one for each state of its parents"
        )
    return table * n_rows if len(table) == 1 else table


def _gaps(hidden: set[int], fitted: Process, truth: Process) -> list[str]:
    """The generators: the gaps in the regular tables, and in the moments of the rest.

    A table is regular if its node and all the parents are seen. The distribution of the data is the
    product of those tables and of one conditional distribution, which the other tables make up.
    """
    irregular = [k for k, parents in fitted.parents.items() if not hidden.isdisjoint([k, *parents])]
    gaps = [
        formula + parts.minus(value)
        for k in fitted.parents
        if k not in irregular
        for formulas, values in zip(fitted.tables[k], truth.tables[k], strict=True)
        for formula, value in zip(formulas[:-1], values[:-1], strict=True)
    ]

    # The nodes on which the rest is conditioned are made uniform. Any positive law would serve.
    conditions = {parent for k in irregular for parent in fitted.parents[k]} - set(irregular)
    parents = {k: fitted.parents[k] for k in irregular} | dict.fromkeys(sorted(conditions), ())
    uniform = {k: [[Fraction(1, fitted.n_states(k))] * fitted.n_states(k)] for k in conditions}
    rests = (Process(parents, {**process.tables, **uniform}) for process in (fitted, truth))
    return gaps + moment_gaps([k for k in parents if k not in hidden], *rests)
