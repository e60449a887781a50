"""The library's diagnostics and errors, in the words of the command line."""

import shlex
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rbbm.diagnostics import Diagnostic, InputError, Question, Terms, worded

TERMS: Terms = {
    "X": "the table",
    "any_size": "--components any",
    "common": "--common",
    "covariance": "--covariance",
    "criteria": "--criteria",
    "criterion": "--criterion",
    "factors": "--factors",
    "family": "--family",
    "family_forms": "one of",
    "formula": "--formula",
    "free_weights": "--free-weights",
    "general_mixture": "rbbm fit",
    "give_beta": "give beta yourself, to rbbm.RBBM in Python",
    "level": "--level",
    "max_components": "--max-components",
    "membership": "--membership",
    "n_clusters": "--groups",
    "n_components": "--components",
    "no_size": "none",
    "noise": "--noise",
    "ordinal_levels": "--levels",
    "random": "--random",
    "role_is_needed": "--{role} is needed: a number, or the name of a column",
    "sample_weight": "--weights",
    "stderr": "--stderr",
    "subject": "--subject",
    "survey_weight": "--survey-weights",
    "this_covariance": "--covariance {code!r}",
    "this_criterion": "--criterion {name}",
    "this_factors": "--factors {q}",
    "this_family": "--family {name}",
    "trials": "--trials",
    "zero_inflated": "--zero-inflated",
}


def text_of(error: Exception) -> str:
    return worded(error.message, TERMS) if isinstance(error, InputError) else str(error)


def _words(setting: str, value: Any) -> list[str]:
    """A setting as options. A list is of columns, and a pair has columns and their code."""
    option = f"--{setting.replace('_', '-')}"
    if value is None:
        return [option]
    if not isinstance(value, list | tuple):
        return [option, str(value)]
    names, suffix = (value[0], f"={value[1]}") if isinstance(value, tuple) else (value, "")
    # A name that has a comma needs an option of its own.
    lists = names if any("," in name for name in names) else [",".join(names)]
    return [word for own in lists for word in (option, own + suffix)]


def lines_of(question: Question, arguments: Sequence[str]) -> list[str]:
    """With the whole command for each answer, made from the user's own ``arguments``."""
    lines = [f"error: {question.cause}."]
    for answer in question.answers:
        options = (word for option in answer.options for word in _words(*option))
        lines += [f"{answer.meaning}:", "  " + shlex.join(["rbbm", *arguments, *options])]
    return lines


def warn_of(diagnostics: Iterable[Diagnostic]) -> None:
    for each in diagnostics:
        warnings.warn(worded(each.message, TERMS), stacklevel=1)


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yields a list, which has the distinct warnings once the context has ended and shown them."""
    messages: list[str] = []
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield messages
    finally:
        messages += dict.fromkeys(str(warning.message) for warning in caught)
        for message in messages:
            warnings.warn(message, stacklevel=1)
