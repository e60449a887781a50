"""Writing a polynomial in the later nodes of a circuit, which keeps it short.

Each move adds a multiple of a node less its definition. That is 0, so the function never changes.
"""

from rbbm.algebra.circuit import POLYNOMIAL, Circuit, Known
from rbbm.algebra.sparse import Monomial, Sparse


class Folding:
    """The definitions are read with the ``known`` nodes as numbers."""

    def __init__(self, circuit: Circuit, known: Known) -> None:
        self._circuit, outputs = circuit, set(circuit.outputs)
        self._definitions: dict[int, Sparse] = {}
        self._ending_in: dict[Monomial, list[int]] = {}  # the nodes, by their last monomial
        for n, gate in enumerate(circuit.gates):
            if gate.function == POLYNOMIAL and n not in outputs:
                shorter = gate.argument.given(known)
                self._definitions[n] = p = shorter if len(shorter.terms) > 1 else gate.argument
                self._ending_in.setdefault(max(p.terms, key=lambda m: m[::-1]), []).append(n)

    def _folded_in(self, p: Sparse, n: int, monomial: Monomial) -> Sparse:
        """With node n in the place of this monomial of its definition."""
        definition = self._definitions[n]
        share = p.terms[monomial] / definition.terms[monomial]
        return p + (Sparse.symbol(n) - definition).scaled(share)

    def folded(self, p: Sparse) -> Sparse:
        """With nodes in the place of the definitions that occur in it whole."""
        waiting = sorted(p.terms)
        while waiting:
            monomial = waiting.pop()
            for n in self._ending_in.get(monomial, ()) if monomial in p.terms else ():
                terms = self._definitions[n].terms
                share = p.terms[monomial] / terms[monomial]
                if all(p.terms.get(m) == share * c for m, c in terms.items()):
                    p = self._folded_in(p, n, monomial)
                    waiting.append((n,))
                    break
        return p

    def centred(self, p: Sparse, n: int) -> Sparse:
        """If node n is an entry less a mean, as in a layer norm, a combination of the entries whose
        shares sum to 0 is written in such nodes.
        """
        if not self._is_difference(n):
            return p
        (mean,), moved = max(self._definitions[n].terms), p
        for user in filter(self._is_difference, self._circuit.users[mean]):
            if (entry := min(self._definitions[user].terms)) in moved.terms:
                moved = self._folded_in(moved, user, entry)
        return p if mean in moved.symbols else moved

    def _is_difference(self, n: int) -> bool:
        return n in self._definitions and list(map(len, self._definitions[n].terms)) == [1, 1]
