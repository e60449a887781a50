"""A proof in words. Formulas stand between dollar signs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from rbbm.algebra.germ import minimal
from rbbm.algebra.linear import Vector
from rbbm.singular.display import listing, monomial_text, polynomial_text
from rbbm.singular.pairs import Pair
from rbbm.singular.proof import steps
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.chain import Bounds
from rbbm.singular.proof.ends import Above
from rbbm.singular.proof.network import Network
from rbbm.singular.proof.polynomials import Named
from rbbm.singular.proof.readings import Root
from rbbm.singular.proof.regular import Flow, Regular, Slice
from rbbm.singular.proof.replay import Side, Witness
from rbbm.singular.proof.statement import Statement
from rbbm.singular.proof.structure import Buchberger

_MAX_STEPS = 40


def setting(statement: Statement) -> str:
    names, at = statement.problem["variables"], statement.problem["at"]
    text = f"The variables are ${listing(names)}$"
    if at is None:
        text += ", and every true parameter counts."
    elif moved := [
        f"{name} = {x if len(x) < 99 else '…'}"
        for name, x in zip(names, at.values(), strict=True)
        if x != "0"
    ]:
        text += f", measured from the point ${listing(moved)}$."
    else:
        text += ", near the origin."
    if statement.is_design:
        rows = len(statement.problem["f"]["rows"])
        text += f" The inputs are drawn from the ${rows}$ given ones, and the point is the truth."
    if statement.constraints:
        constraints = (
            f"{polynomial_text(constraint, names)} ≥ 0" for constraint in statement.constraints
        )
        text += f" They are confined to ${listing(constraints)}$."
    if statement.densities:
        powers = (f"|{polynomial_text(p, names)}|^({h})" for p, h in statement.densities)
        text += f" The prior is ${'*'.join(powers)}$."
    return text + " A pair is $(λ, m)$: the smaller has the smaller $λ$, or else the larger $m$."


def upper_bound(root: Root, signs: Vector, witness: Witness) -> list[str]:
    """The steps that lead to the point of the upper bound."""
    _, path, last, end = witness
    cases, names = [*(case for case, _, _ in path), last], list(root.names)
    opening = []
    if signs:
        shown = listing(map(str, signs))
        opening.append(f"Take the chamber in which the kinks have the signs ${shown}$.")
    told = [f"Up to bounded positive factors, {_size(cases[0], names)}."]
    if cases[0].opaque:
        told[0] += " Each $θ$ is an analytic function, from the remainder of a series."
    for (case, step, branch), after in zip(path, cases[1:], strict=True):
        sentence = " ".join(_step(case, step, branch, names))
        if isinstance(step, steps.Rename):
            names = [names[i] for i in step.order]
        elif isinstance(step, steps.Lift):
            names = [*names, names[step.variable] + "'"]
        if sentence and len(told) < _MAX_STEPS:
            changed = [g.text for g in case.generators] != [g.text for g in after.generators]
            told.append(f"{sentence} Then {_size(after, names)}." if changed else sentence)
    if len(told) == _MAX_STEPS:
        told.append(f"After further steps, {_size(last, names)}.")
    return [*opening, *root.notes, *told, _newton(last, end, names)]


def _size(case: Case, names: Sequence[str]) -> str:
    generators, k = (
        listing(polynomial_text(g.polynomial, names) for g in case.generators),
        case.power,
    )
    size = "|g|" if k == 1 else f"|g|^{k}" if k.denominator == 1 else f"|g|^({k})"
    if not case.generators:
        return "$H$ is $0$, but for small terms" if case.errors else "$H$ is $0$"
    if len(case.generators) == 1:
        return f"$H$ is ${size}$ for the generator $g = {generators}$"
    return f"$H$ is the sum of ${size}$ over the generators $g = {generators}$"


def _step(case: Case, step: steps.Step, branch: int, names: Sequence[str]) -> Iterator[str]:
    def text(p: Named) -> str:
        return polynomial_text(p.polynomial, names)

    match step:
        case steps.Split(p):
            yield f"Take the points where ${text(p)}$ is {'' if branch else 'not '}$0$."
        case steps.BlowUp(weights):
            k, sign, _ = step.charts(case)[branch]
            yield f"Blow up with the weights $({_weights(weights, names)})$,"
            yield f"and take the chart of ${'-' if sign < 0 else ''}{names[k]}$."
        case steps.Substitute(i, p):
            yield f"As in Algorithm 1, take ${names[i]}' = {text(p)}$ as a coordinate,"
            yield f"and call it ${names[i]}$ again."
        case steps.Lift(i, p):
            yield f"Take ${names[i]}' = {text(p)}$ as a coordinate,"
            yield f"so that ${names[i]}$ becomes a function of the coordinates."
        case steps.Shrink(weights):
            moved = (names[i] for i, a in enumerate(weights) if a and i not in case.zero)
            yield f"By homogeneity, the least pair is where ${listing(moved)}$ vanish."
        case Regular(_, variables):
            yield f"Take generators as the coordinates ${listing(names[i] for i in variables)}$."
        case Slice(variables):
            yield f"By a continuous symmetry, set ${listing(names[i] for i in variables)}$ to $0$."
        case Flow(i):
            yield f"By a continuous symmetry, take the points where ${names[i]}$ is $0$."
        case steps.Relax(constraints):
            sides = (f"{text(case.constraints[j])} ≥ 0" for j in constraints)
            yield f"Stay strictly inside ${listing(sides)}$."
        case steps.Combine() | steps.Echelon() | Buchberger():
            yield "Combine the generators."


def _weights(weights: Sequence[int], names: Sequence[str]) -> str:
    return listing(f"{name}: {a}" for name, a in zip(names, weights, strict=True) if a)


def _newton(case: Case, end: Above, names: Sequence[str]) -> str:
    pair, kept = end.bound(case), [i in case.zero - case.hidden for i in range(case.size)]
    if not pair.value:
        return "That holds on a set of positive volume, so the pair is $(0, 1)$."
    points = (v for g in (*case.generators, *case.errors) for v in g.points)
    least = minimal(tuple(e * keep for e, keep in zip(v, kept, strict=True)) for v in points)
    measure = sum(a * c for a, c in zip(end.weights, case.measure, strict=True))
    return (
        f"The generators' least terms are ${listing(monomial_text(v, names) for v in least)}$. "
        f"The linear programme picks the weights $({_weights(end.weights, names)})$, under which "
        f"the measure has weight ${measure}$ and $H$ has weight ${measure / pair.value}$. Their "
        f"ratio is ${pair.value}$, and the best weights form a cone of dimension "
        f"${pair.multiplicity}$. So the Newton pair is ${pair}$, which is an upper bound."
    )


def lower_bound(sides: Sequence[Side], pair: Pair) -> str:
    uses = Counter(entry.get("rule") for side in sides for entry in side.steps)
    uses["blow up"] += uses["symmetric blow up"]
    ends = "the monomial generators"
    if "degenerate" in uses:
        ends += " or the initial terms"
    chambers = f", in {len(sides)} chambers" if len(sides) > 1 else ""
    if not uses["blow up"] + uses["split"]:
        return f"{ends.capitalize()} alone give the lower bound ${pair}${chambers}."
    solver = ""
    if "unsolvable" in uses:
        solver = f", {uses['unsolvable']} of them on the word of the solver z3"
    return (
        f"The certificate covers every other point and chart, with {uses['blow up']} blow-ups and "
        f"{uses['split']} splits{chambers}. Each branch ends where {ends} alone give at "
        f"least ${pair}$, or else with no real point{solver}."
    )


def _symmetries(certificate: Mapping[str, Any]) -> list[str]:
    fixed = certificate.get("fixed", ())
    held = certificate["symmetries"]["held"] if "symmetries" in certificate else ()
    count = len(set(held) - set(fixed))
    if not count:
        return []
    if fixed:
        return [
            f"While ${len(fixed)}$ of the parameters keep their values, there are ${count}$ "
            "independent vector fields along which nothing changes. Their flows sweep out a "
            "manifold of true parameters."
        ]
    return [
        f"There are ${count}$ independent vector fields along which nothing changes. So the pair "
        f"is that of a slice across them, in which ${count}$ of the parameters rest."
    ]


def by_symmetry(network: Network, certificate: Mapping[str, Any]) -> list[str]:
    minor = certificate["minor"]
    rank, n_outputs = len(minor["generators"]), len(network.rows) * len(network.circuit.outputs)
    told = [
        f"The network has ${len(network.names)}$ parameters. The inputs are drawn from the "
        f"${len(network.rows)}$ given ones, and the point is the truth.",
        f"A minor shows that the Jacobian of the outputs has a rank of at least ${rank}$.",
        *_symmetries(certificate),
    ]
    if rank == n_outputs:
        told.append("That is the number of outputs over all the inputs, so they are coordinates.")
    if minor["hinges"]:
        told.append("In each direction that is left, an output that is on its kink rises.")
    return told


def by_minimum(network: Network, certificate: Mapping[str, Any]) -> list[str]:
    radius = float(Fraction(certificate["radius"]))
    where = f"within {radius:.1e} of the point" if certificate["near"] else "at the point"
    return [
        f"The loss has ${len(network.names)}$ variables.",
        *_symmetries(certificate),
        f"In the variables that are free, the loss has a critical point {where}, and its Hessian "
        "is positive definite there. By the Morse lemma, the loss less its minimum is a sum of "
        "their squares.",
    ]


def by_normal_form(bounds: Bounds, problem: Mapping[str, Any]) -> list[str]:
    told = [
        f"The network is linear, and the product of its ${len(problem['layers'])}$ layers has the "
        f"rank ${bounds.rank}$ on the span of the inputs."
    ]
    if not bounds.form:
        return [*told, "After a change of bases, all that counts are regular coordinates."]
    widths = listing(map(str, bounds.form.sizes["widths"]))
    relation = "is" if bounds.is_exact else "is no more singular than"
    return [
        *told,
        f"After a change of bases, and beside regular coordinates, the point {relation} the "
        f"deepest one of a linear network of the widths ${widths}$ and the true rank "
        f"${bounds.form.sizes['true_rank']}$, which has a closed form.",
    ]
