"""The library's messages, with the options of the command line for its keywords."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rbbm.families.base import BY_NAME

_OPTIONS = {
    "max_components": "--max-components",
    "n_components=": "--components ",
    "n_components": "--components",
    "n_clusters": "--groups",
    "sample_weight": "--weights",
    "survey_weight": "--survey-weights",
    "level must": "--level must",
    "covariance=": "--covariance ",
    "covariance must be None,": "--covariance must be",
    "criterion must": "--criterion must",
    "family must be a Family, a mapping or": "--family must be",
    "its own family": "its own --family",
    **{f"Try the {name} family": f"Try --family {name}" for name in BY_NAME},
    "X is": "the table is",
    "give stderr": "give --stderr",
    "or None to": "or none to",
    "X has": "the table has",
    **{
        f"{role} is needed: a number, or an array with an entry for each row": (
            f"--{role} is needed: a number, or the name of a column"
        )
        for role in ("trials", "exposure", "stderr")
    },
}
# What is in quotes is the user's own text.
_TERM = re.compile(r"(?<!\w)('[^']*'|" + "|".join(map(re.escape, _OPTIONS)) + ")")


def _reworded(message: object) -> str:
    return _TERM.sub(lambda found: _OPTIONS.get(found[0], found[0]), str(message))


@contextmanager
def reworded() -> Iterator[list[str]]:
    """Yields a list, which has the warnings once the context has ended."""
    messages: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield messages
    except ValueError as error:
        raise ValueError(_reworded(error)) from None
    finally:
        messages += dict.fromkeys(_reworded(warning.message) for warning in caught)
        for message in messages:
            warnings.warn(message, stacklevel=1)
