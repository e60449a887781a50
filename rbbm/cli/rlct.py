"""``rbbm rlct``: the learning coefficient of a formula."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

import rbbm
from rbbm.cli import coefficient, files, options

if TYPE_CHECKING:
    from rbbm.singular.energy import FreeEnergy

_LISTS = "--variables", "--at", "--nonnegative", "--bounds"
_SAMPLE_SIZES = [10.0**k for k in range(2, 13, 2)]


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
    bounds: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RANGES",
            help="As a=0:1,x=-2:2,s=0: for every variable. Without --at, λ is then global.",
        ),
    ] = None,
    constraint: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMULA", help="A formula that may not go below 0. May be repeated."),
    ] = None,
    prior: Annotated[
        str | None, typer.Option(metavar="FORMULA", help="The prior density, as a^(-1/2).")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="After this time, give bounds.")
    ] = 60,
    certificate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write an exact result's proof, for rbbm verify."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Also measure the slope of F(n), by sampling.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="The random seed of --check.")] = 0,
    explain: options.Explain = False,
    latex: options.Latex = False,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Draw the Newton diagram, for two or three variables. With --check, draw F(n).",
        ),
    ] = None,
    as_json: options.AsJson = False,
    progress: options.Progress = None,
) -> None:
    """The learning coefficient λ of a function, at a point or over a region: exact or bounded.

    λ is the real log canonical threshold (RLCT), and m is its multiplicity.

    Example: rbbm rlct "(a*b + c)^2 + 3*a^2*b^4"
    """
    for formula in formulas:
        if formula.startswith("--"):
            raise ValueError(f"no such option: {formula}; see rbbm rlct --help")
        if formula.startswith("-") and formula[1:].isalpha():
            raise ValueError(f"no such option: {formula}; as a formula, write it as ({formula})")
    f = formulas[0] if len(formulas) == 1 else formulas
    ranges = {name: _ends(name, text) for name, text in _assigned("--bounds", bounds).items()}
    problem: dict[str, Any] = {
        "variables": variables,
        "at": _assigned("--at", at) if at or not bounds else None,
        "nonnegative": ",".join(nonnegative or []),
        "bounds": ranges or None,
        "constraints": constraint or (),
        "prior": prior,
    }
    if check and problem["at"] is None and any(None in ends for ends in ranges.values()):
        raise ValueError("--check samples a box, so each range of --bounds needs both its ends")
    files.check_targets(plot, certificate)
    if plot and not check:
        figure = rbbm.plot.diagram(rbbm.NewtonDiagram(f, variables=variables, at=problem["at"]))
    result = rbbm.learning_coefficient(f, **problem, timeout=timeout)
    if certificate and result.certificate:
        with files.replacing(certificate) as scratch:
            scratch.write_text(json.dumps(result.certificate) + "\n", encoding="utf-8")
    measured = _measured(f, problem, result.variables, seed, progress) if check else None
    if plot:
        files.save_figure(rbbm.plot.free_energy(measured, result) if measured else figure, plot)
    coefficient.show("rlct", result, measured, explain=explain, latex=latex, as_json=as_json)
    if certificate and not result.certificate:
        raise ValueError(f"{certificate} is not written: only an exact result has a certificate")


def _measured(
    f: Any, problem: dict[str, Any], names: Sequence[str], seed: int, progress: bool | None
) -> "FreeEnergy":
    from rbbm.algebra.syntax import quoted

    problem = problem | {"variables": list(map(quoted, names)) or problem["variables"]}
    return rbbm.free_energy(
        f, _SAMPLE_SIZES, **problem, random_state=seed, progress=options.shows_progress(progress)
    )


def _assigned(option: str, given: list[str] | None) -> dict[str, str]:
    values = {}
    for assignment in (part for word in given or () for part in word.split(",")):
        name, _, value = (text.strip() for text in assignment.partition("="))
        if not name or not value:
            example = "p=1/3" if option == "--at" else "p=0:1"
            raise ValueError(f"{option} takes name=value, as in {example}, not {assignment!r}")
        if name in values:
            raise ValueError(f"{option} gives {name} twice")
        values[name] = value
    return values


def _ends(name: str, text: str) -> list[str | None]:
    if len(ends := text.split(":")) != 2:
        raise ValueError(f"--bounds takes name=low:high, as in {name}=0:1, not {name}={text}")
    return [end.strip() or None for end in ends]
