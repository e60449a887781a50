"""The choice of a minor of a network's Jacobian that enclosures can show not to be 0."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize

from rbbm.singular.proof.minor import Minor
from rbbm.singular.search import modular
from rbbm.singular.search.kernel import Evaluator
from rbbm.singular.search.modular import Matrix
from rbbm.singular.search.passes import FLOATS, RESIDUES
from rbbm.singular.search.pivoting import best_columns, scaled

# The rows of a minor are chosen from this many times as many generators as it needs.
_CHOICE = 3
# The weights of hinges are whole numbers of about this size.
_WEIGHT = 2**30


def clear_minor(
    evaluator: Evaluator, spanning: Matrix, rank: int, parameters: Sequence[int]
) -> Minor:
    """The largest minor in some of the parameters, up to the rank, that floats show not to be 0."""
    generators = np.union1d(spanning, evaluator.smooth[: _CHOICE * rank])
    table = evaluator.jacobian(evaluator.point(FLOATS), generators, FLOATS)[:, parameters]
    if not np.isfinite(table).all():
        return Minor((), (), ())
    columns = list(range(len(parameters)))
    if len(parameters) > rank:
        columns = best_columns(table, rank)[0]
    rows = best_columns(scaled(table[:, columns], axis=0).T, len(columns))[0]
    if len(rows) < len(columns):
        columns = best_columns(table[rows], len(rows))[0]
        rows = [rows[i] for i in best_columns(table[rows][:, columns].T, len(columns))[0]]
    if len(rows) < len(columns):
        return Minor((), (), ())
    return _minor(evaluator, generators[rows], [parameters[j] for j in columns])


def minor_of(evaluator: Evaluator, spanning: Matrix, rank: int, parameters: Sequence[int]) -> Minor:
    """Of this order, in some of the parameters. The generators ``spanning`` have that rank."""
    if len((clear := clear_minor(evaluator, spanning, rank, parameters)).parameters) == rank:
        return clear
    # Neighbouring inputs give nearly equal rows, whose minor takes more bits to prove.
    generators = evaluator.rng.permutation(spanning)
    table = evaluator.jacobian(evaluator.point(RESIDUES), generators)[:, parameters]
    columns, rows = modular.pivots(table), modular.pivots(table.T)
    return _minor(evaluator, generators[rows], [parameters[j] for j in columns])


def _minor(evaluator: Evaluator, generators: Matrix, parameters: Sequence[int]) -> Minor:
    chosen = (divmod(g, len(evaluator.outputs)) for g in sorted(generators.tolist()))
    return Minor(tuple(chosen), tuple(parameters), ())


def with_hinges(evaluator: Evaluator, minor: Minor, parameters: Sequence[int]) -> Minor | None:
    """A minor in all these parameters, if outputs on their kinks hold what is left free."""
    network, circuit = evaluator.network, evaluator.circuit
    hinges, slopes = [], []
    for index, row in enumerate(network.rows):
        if not row.open:
            continue
        for output, n in enumerate(circuit.outputs):
            # An output is one node, which is the relu if it holds a sign.
            below = (circuit.gates[s].argument.symbols for s in circuit.gates[n].argument.symbols)
            for sign in set(row.open).intersection(set().union(*below)):
                u = circuit.gates[sign].argument
                hinges.append((index, output, sign))
                slopes.append(
                    [float(x * u.lead) for x in row.gradients([*u.symbols], parameters)[0]]
                )
    if not hinges:
        return None
    nodes = [(index, circuit.outputs[output]) for index, output in minor.generators]
    smooth = np.array(network.jacobian(nodes, parameters), float).reshape(-1, len(parameters))
    free = (np.array(slopes) @ linalg.qr(smooth.T)[0][:, len(smooth) :]).T
    own, are_enough = best_columns(free, len(free))
    # If a positive combination of their slopes is 0, no direction makes all the hinges fall.
    balance = optimize.linprog(
        np.ones(len(hinges)), A_eq=free, b_eq=0 * free[:, 0], bounds=(1, None)
    )
    if not (are_enough and balance.success):
        return None
    weights = [0 if j in own else round(_WEIGHT * y) for j, y in enumerate(balance.x)]
    weighted = tuple((*hinge, weight) for hinge, weight in zip(hinges, weights, strict=True))
    return Minor(minor.generators, tuple(parameters), weighted)
