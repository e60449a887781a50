"""``rbbm reproduce``: the figures and claims of both papers."""

from pathlib import Path
from typing import Annotated

import typer

from rbbm.cli import output

_FORMAT_VERSION = 1


def reproduce(
    outdir: Annotated[
        Path, typer.Argument(metavar="OUTDIR", help="The folder for the figures and CSV files.")
    ],
    seed: Annotated[int, typer.Option(min=0, help="For the samples.")] = 0,
    replicates: Annotated[int, typer.Option(min=2, help="For Figures 4 and 6.")] = 50,
    jobs: Annotated[int, typer.Option(min=1, help="Processes. They change no number.")] = 1,
    as_json: output.AsJson = False,
    progress: output.Progress = None,
) -> None:
    """Redraw the figures of both papers, and print each claim beside the measured value.

    Example: rbbm reproduce figures --jobs 2
    """
    outdir.mkdir(parents=True, exist_ok=True)

    from rbbm.cli import reproduce_bayes, reproduce_gaussian, reproduce_newton
    from rbbm.gaussian import claims, paper

    shown = output.shows_progress(progress)
    experiments = paper.run(seed, replicates, jobs, shown)
    reproduce_gaussian.write_figures(experiments, outdir)
    papers = {
        "Akaho and Kappen": claims.claims(experiments),
        "Yamazaki, Aoyagi and Watanabe": [
            *reproduce_newton.reproduce(outdir),
            *reproduce_bayes.reproduce(outdir, seed, shown),
        ],
    }
    if as_json:
        rows = [
            {"paper": name, "claim": claim, "measured": measured, "agrees": bool(agrees)}
            for name, found in papers.items()
            for claim, measured, agrees in found
        ]
        output.print_json("reproduce", _FORMAT_VERSION, {"seed": seed, "claims": rows})
        return
    for name, found in papers.items():
        print(name)
        for claim, measured, agrees in found:
            print(f"  {'agrees ' if agrees else 'DIFFERS'}  {claim}\n           {measured}")
    print(f"The figures and their numbers are in {outdir}")
