"""The Jacobian of a network and its kernel, guessed modulo a prime.

A *generator* is one output on one row. The generators are numbered row by row.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from rbbm.algebra.circuit import SIGN
from rbbm.algebra.expansion import exact
from rbbm.singular.proof.network import Network
from rbbm.singular.search import modular
from rbbm.singular.search.modular import PRIME, Matrix
from rbbm.singular.search.passes import FLOATS, RESIDUES, Floats, Pass, Residues, in_batches

# A sampled system has this many equations beyond its unknowns, so that it seldom lacks rank.
SPARE = 20


class Evaluator:
    """Evaluates a network's generators, with each kink kept on its side at the point.

    After the network's rows comes one more, whose inputs and signs are arbitrary unless all rows
    share them. What holds there is likely to be an identity.
    """

    def __init__(self, network: Network, outputs: Sequence[int]) -> None:
        self.network, self.circuit, self.outputs = network, network.circuit, np.array(outputs)
        self.size, self.n_rows = len(network.names), len(network.rows)
        self.count = self.n_rows * len(outputs)
        self.rng = np.random.default_rng(0)
        self._signs = [n for n, gate in enumerate(self.circuit.gates) if gate.function == SIGN]
        self._tables = {FLOATS: self._constants(FLOATS), RESIDUES: self._constants(RESIDUES)}

    def _constants(self, arithmetic: Floats | Residues) -> Matrix:
        """The inputs and then the signs, with a column for each row."""
        nodes = [*range(self.size, self.circuit.n_leaves), *self._signs]
        knowns = [*(row.known for row in self.network.rows), self.network.common]
        shape = len(nodes), len(knowns)
        table = self.random(*shape) if arithmetic is RESIDUES else np.zeros(shape)
        for j, known in enumerate(knowns):
            for i, n in enumerate(nodes):
                if n in known:
                    table[i, j] = arithmetic.number(known[n])
        return table

    def random(self, *shape: int) -> Matrix:
        return self.rng.integers(1, PRIME, shape)

    def point(self, arithmetic: Floats | Residues) -> Matrix:
        return np.array([arithmetic.number(exact(x)) for x in self.network.point])

    def run(self, point: Matrix, rows: Matrix, arithmetic: Floats | Residues = RESIDUES) -> Pass:
        """``point`` is one vector of parameters, or has a column for each of the rows."""
        inputs, signs = np.split(
            self._tables[arithmetic][:, rows], [self.circuit.n_leaves - self.size]
        )
        by_node = dict(zip(self._signs, signs, strict=True))
        return Pass(self.circuit, arithmetic, point.reshape(self.size, -1), inputs, by_node)

    def jacobian(
        self, point: Matrix, generators: Matrix, arithmetic: Floats | Residues = RESIDUES
    ) -> Matrix:
        def work(batch: Matrix) -> Matrix:
            rows, outputs = np.divmod(batch, len(self.outputs))
            adjoints = self.run(point, rows, arithmetic).adjoints(self.outputs[outputs])
            return adjoints[: self.size].T.copy()

        return in_batches(self.circuit, work, generators)

    def changed(self, point: Matrix, direction: Callable[[Pass], Matrix]) -> Matrix:
        """The generators whose derivative along a direction is not 0."""

        def work(rows: Matrix) -> Matrix:
            run = self.run(point, rows)
            return np.asarray(run.rates(direction(run))[0][self.outputs].T)

        return np.flatnonzero(in_batches(self.circuit, work, range(self.n_rows)))

    @cached_property
    def smooth(self) -> Matrix:
        """The generators that no kink through the point reaches, with the rows shuffled."""
        found = np.arange(self.count).reshape(self.n_rows, -1)
        for index, row in enumerate(self.network.rows):
            reached = set(row.open)
            for n in range(min(reached, default=len(row.values)), len(row.values)):
                if n not in row.known and not reached.isdisjoint(
                    self.circuit.gates[n].argument.symbols
                ):
                    reached.add(n)
            found[index, [n in reached for n in self.outputs]] = -1
        shuffled = found[self.rng.permutation(self.n_rows)].ravel()
        return np.asarray(shuffled[shuffled >= 0])

    def solutions(
        self,
        first: Matrix,
        equations: Callable[[Matrix], Matrix],
        violated: Callable[[Matrix], Matrix],
    ) -> Matrix:
        """The null space of the equations of all generators, from those of as few as will do.

        A unit that is on for one row in a hundred has few generators, which a sample would miss.
        """
        basis = modular.null_space(equations(first))
        while len(basis):
            wrong = violated(modular.product(self.random(1, len(basis)), basis)[0])
            if not len(wrong):
                break
            more = np.resize(self.rng.permutation(wrong), len(basis) + SPARE)
            shares = modular.null_space(modular.product(equations(more), basis.T))
            if len(shares) == len(basis):
                break
            basis = modular.product(shares, basis)
        return basis


class Kernel:
    """The null space, at one point, of the Jacobian of the generators ``among``.

    ``basis`` has a row for each of its dimensions. Only some ``generators`` were needed to find it,
    and ``jacobian`` has their rows, which span those of all.
    """

    def __init__(self, evaluator: Evaluator, point: Matrix, among: Matrix) -> None:
        self.point = point
        self.generators, self.jacobian = among[:0], np.zeros((0, evaluator.size), np.int64)

        def equations(generators: Matrix) -> Matrix:
            generators = np.unique(generators)
            rows = evaluator.jacobian(point, generators)
            self.generators = np.concatenate([self.generators, generators])
            self.jacobian = np.vstack([self.jacobian, rows])
            return rows

        def violated(direction: Matrix) -> Matrix:
            return np.intersect1d(evaluator.changed(point, lambda _: direction), among)

        self.basis = evaluator.solutions(among[: evaluator.size + SPARE], equations, violated)
        self.rank = evaluator.size - len(self.basis)
        # For each parameter, whether the kernel moves it, and whether an output depends on it.
        self.moves: Matrix = np.asarray(self.basis.any(axis=0))
        self.is_used: Matrix = np.asarray(self.jacobian.any(axis=0))
