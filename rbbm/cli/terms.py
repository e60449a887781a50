"""The library's diagnostics and errors, in the words of the command line."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rbbm.diagnostics import Diagnostic, InputError, Terms, worded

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
