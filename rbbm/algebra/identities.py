"""The identities among atoms that are known: of quotients, roots, exponentials and angles."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import mul

from flint import ctx, fmpq, fmpq_mat

from rbbm.algebra.atoms import INVERSE, ROOT, Atoms
from rbbm.algebra.balls import PRECISIONS, sign_of_ball
from rbbm.algebra.limits import LimitError
from rbbm.algebra.sparse import ONE, ZERO, Sparse

# Each is a rational function of exp(k·x), or of tan(k·x/2), for this k.
_HYPERBOLIC = {"exp": 1, "sinh": 1, "cosh": 1, "tanh": 2}
_CIRCULAR = {"sin": 1, "cos": 1, "tan": 2}
_MOST_ATOMS, _LARGEST_POWER = 60, 48  # past these, a relation is not worth its degree


class UndecidedError(LimitError):
    """A constant that no enclosure parts from 0, and that no known identity makes 0."""


def cleared(atoms: Atoms, p: Sparse, *, signed: bool = False) -> Sparse:
    """Times a unit, which is positive if ``signed``: with no quotient, and no root's full power."""
    while True:
        for s in reversed(atoms.among([p], (INVERSE, ROOT))):
            function, x, degree, _ = atoms[s]
            parts = p.by_power(s)
            if function == INVERSE:
                if signed and len(parts) % 2 == 0:  # Only an even power of x keeps the sign.
                    parts.append(ZERO)
                p = reduce(lambda total, part: total * x + part, parts)
                break
            if len(parts) > degree:
                powers = (divmod(k, degree) for k in range(len(parts)))
                pairs = zip(parts, powers, strict=True)
                p = Sparse.total(c * x**q * Sparse.symbol(s) ** r for c, (q, r) in pairs)
                break
        else:
            return p


def _basis(xs: Sequence[Sparse]) -> tuple[list[Sparse], list[list[int]]] | None:
    """Fewer polynomials of which these are small whole combinations, and the combinations."""
    monomials = sorted({m for x in xs for m in x.terms})
    table = fmpq_mat([[x.terms.get(m, 0) for m in monomials] for x in xs])
    whole, scale = table.numer_denom()
    if whole.rank() == len(xs):
        return None
    basis = fmpq_mat([row for row in whole.lll().tolist() if any(row)]) / scale
    shares = (basis * basis.transpose()).solve(basis * table.transpose()).transpose()
    if shares * basis != table or any(c.q > 1 or abs(c) > _LARGEST_POWER for c in shares.entries()):
        return None
    rows = ({m: c for m, c in zip(monomials, row, strict=True) if c} for row in basis.tolist())
    return list(map(Sparse, rows)), [[int(c) for c in row] for row in shares.tolist()]


def _hyperbolic(atoms: Atoms, function: str, basis: list[Sparse], shares: list[int]) -> Sparse:
    def exponential(side: int) -> Sparse:
        pairs = zip(basis, shares, strict=True)
        return reduce(mul, (atoms.power(atoms.call("exp", x), side * k) for x, k in pairs))

    if function in ("exp", "tanh"):
        up = exponential(1)
        return up if function == "exp" else (up - ONE) * atoms.call(INVERSE, up + ONE)
    return (exponential(1) + exponential(-1).scaled(1 if function == "cosh" else -1)).scaled(
        fmpq(1, 2)
    )


def _circular(atoms: Atoms, function: str, basis: list[Sparse], shares: list[int]) -> Sparse:
    """With t = tan(x/2), Π (1 ± it)^|k| is a real multiple of exp(i Σ k x/2)."""
    real, imaginary, norm = ONE, ZERO, ONE
    for x, k in zip(basis, shares, strict=True):
        t = atoms.call("tan", x.scaled(fmpq(1, 2))).scaled(1 if k > 0 else -1)
        for _ in range(abs(k)):
            real, imaginary = real - imaginary * t, imaginary + real * t
            norm *= atoms.call(INVERSE, ONE + t * t)
    if function == "tan":
        return imaginary * atoms.call(INVERSE, real)
    top = (real * imaginary).scaled(2) if function == "sin" else real * real - imaginary * imaginary
    return top * norm


def _has_half_angle(atoms: Atoms, x: Sparse) -> bool:
    with ctx.workprec(PRECISIONS[0]):
        return bool(sign_of_ball((atoms.value(x, {}) / 2).cos()))


def simplified(atoms: Atoms, ps: Sequence[Sparse], signed: int = 0) -> list[Sparse]:
    """Each times a unit, in atoms among which fewer identities hold.

    The unit is positive for the first ``signed`` of them.
    """
    ps = [cleared(atoms, p, signed=j < signed) for j, p in enumerate(ps)]
    images: dict[int, Sparse] = {}
    for family, rewrite in ((_HYPERBOLIC, _hyperbolic), (_CIRCULAR, _circular)):
        for constant in (False, True):
            members = [s for s in atoms.among(ps, family) if constant != bool(atoms[s].variables)]
            xs = [atoms[s].argument.scaled(family[atoms[s].function]) for s in members]
            if not 1 < len(xs) <= _MOST_ATOMS or (found := _basis(xs)) is None:
                continue
            if family is _HYPERBOLIC or all(_has_half_angle(atoms, x) for x in found[0]):
                for s, shares in zip(members, found[1], strict=True):
                    images[s] = rewrite(atoms, atoms[s].function, found[0], shares)
    return [cleared(atoms, p.substituted(images.get), signed=j < signed) for j, p in enumerate(ps)]


def is_zero(atoms: Atoms, p: Sparse) -> bool:
    """True only if the function is 0 near the point."""
    with suppress(LimitError):
        return not p or not simplified(atoms, [p])[0]
    return False


def sign_at_point(atoms: Atoms, p: Sparse) -> int:
    value = atoms.restricted(p)
    if (number := value.rational) is not None:
        return (number > 0) - (number < 0)
    for precision in PRECISIONS:
        with ctx.workprec(precision):
            if sign := sign_of_ball(atoms.value(value, {})):
                return sign
        if precision == PRECISIONS[0] and is_zero(atoms, value):
            return 0
    raise UndecidedError("a constant seems to be 0, and no known identity proves it")
