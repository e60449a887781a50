"""``rbbm rlct``: the learning coefficient of a formula."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from rbbm.cli.output import check_figure_path, print_json, save_figure

if TYPE_CHECKING:
    from rbbm.singular.result import LearningCoefficient

_FORMAT_VERSION = 1
_LISTS = "--variables", "--at", "--nonnegative"


class RlctCommand(TyperCommand):
    """Refuses ``--nonnegative a b``, where b would silently become one more formula."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [part for arg in args for part in arg.split("=", arg.startswith("--"))]
        for option, value, word in zip(words, words[1:], words[2:], strict=False):
            if option in _LISTS and word.partition("=")[0].strip(",").isidentifier():
                raise ValueError(
                    f"{word} after {option} {value} would be read as a formula. Write a list as "
                    f"{option} {value.rstrip(',')},{word}, or put the formulas first"
                )
        return super().parse_args(ctx, args)


def rlct(
    formulas: Annotated[
        list[str],
        typer.Argument(
            metavar="FORMULA",
            help="One formula is the function H. Several stand for the sum of their squares.",
        ),
    ],
    variables: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", help="The variables in order, as x,y,z. Default: all, sorted."
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="POINT", help="The point, as p=1/3,q=0.5. Other variables are 0."),
    ] = None,
    nonnegative: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Variables that may not go below 0, as a,b."),
    ] = None,
    prior: Annotated[
        str | None, typer.Option(metavar="MONOMIAL", help="The prior density, as a^(-1/2).")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="After this time, settle for bounds.")
    ] = 60,
    explain: Annotated[bool, typer.Option("--explain", help="Print the derivation too.")] = False,
    latex: Annotated[
        bool, typer.Option("--latex", help="Print only the derivation, as a LaTeX document.")
    ] = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the Newton diagram, for two or three variables."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON for a program.")] = False,
) -> None:
    """The learning coefficient λ of a function at a point, exact or bounded.

    Example: rbbm rlct "(a*b + c)^2 + 3*a^2*b^4"
    """
    from rbbm.singular.coefficient import learning_coefficient

    for formula in formulas:
        if formula.startswith("--"):
            raise ValueError(f"no such option: {formula}; see rbbm rlct --help")
        if formula.startswith("-") and formula[1:].isalpha():
            raise ValueError(f"no such option: {formula}; as a formula, write it as ({formula})")
    f = formulas[0] if len(formulas) == 1 else formulas
    point, signs = _point(at or []), ",".join(nonnegative or [])
    if plot:
        from rbbm.newton.diagram import NewtonDiagram
        from rbbm.plot.newton import diagram

        check_figure_path(plot)
        figure = diagram(NewtonDiagram(f, variables=variables, at=point))
    result = learning_coefficient(
        f, variables=variables, at=point, nonnegative=signs, prior=prior, timeout=timeout
    )
    if plot:
        save_figure(figure, plot)
    derivation = result.explain(latex=latex) if explain or latex else None
    if as_json:
        print_json("rlct", _FORMAT_VERSION, {**_fields(result), "derivation": derivation})
    elif latex:
        print(derivation)
    else:
        print(f"{derivation}\n\n{_summary(result)}" if explain else _summary(result))


def _point(options: list[str]) -> dict[str, str]:
    point = {}
    for assignment in (part for option in options for part in option.split(",")):
        name, _, value = (text.strip() for text in assignment.partition("="))
        if not name or not value:
            raise ValueError(f"--at takes name=value, as in p=1/3, not {assignment!r}")
        if name in point:
            raise ValueError(f"--at gives {name} twice")
        point[name] = value
    return point


def _fields(result: "LearningCoefficient") -> dict[str, object]:
    return {
        "exact": result.exact,
        "value": str(result.value) if result.exact else None,
        "multiplicity": result.multiplicity,
        "lower": str(result.lower),
        "upper": str(result.upper),
        "variables": result.variables,
        "reason": result.reason,
    }


def _summary(result: "LearningCoefficient") -> str:
    from rbbm.singular.result import expansions

    if result.value is not None and result.multiplicity is not None:
        pair = f"λ = {result.value}, m = {result.multiplicity} (exact)"
        return "\n".join([pair, *expansions(result.value, result.multiplicity)])
    known = (
        f"λ = {result.lower} is proven, but m is not"
        if result.lower == result.upper
        else f"{result.lower} ≤ λ ≤ {result.upper} (proven bounds)"
    )
    return f"{known}\nNot exact: {result.reason}."
