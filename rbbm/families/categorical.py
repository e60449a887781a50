"""Answers to questions: latent classes.

A row's values have an indicator for each answer to each question. A missing answer has none set.

References
----------
Goodman, L. A. (1974). Exploratory latent structure analysis using both identifiable and
unidentifiable models. Biometrika 61, 215–231.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Columns, Flags, Table, plain_answer
from rbbm.diagnostics import InputError
from rbbm.families.base import Family, with_learnt
from rbbm.families.entries import SHARE, Entry, Trait
from rbbm.families.proportions import Proportions
from rbbm.families.protocols import HasCategories, Itemised, Profiled
from rbbm.kernels.checks import Array

# A column with more different values than this holds measurements or names, and not answers.
_MAX_CATEGORIES = 200
# A missing cell has this in place of the index of its category.
_MISSING = -1
# An answer that the fit never saw has this.
_NEW = -2


def _coded(table: Table, column: int) -> tuple[NDArray[np.intp], list[Any]]:
    """Each cell's place among the distinct answers, or −1 if it is missing."""
    import pandas as pd

    table.refuse_unusable(column)
    codes, answers = pd.factorize(table.columns[column])
    return codes, [plain_answer(answer) for answer in answers]


@dataclass(frozen=True, repr=False)
class Categorical(Proportions, HasCategories, Itemised, Profiled):
    """Latent classes, in which the columns' answers are independent. Answers are text or codes.

    Its parameter is "probability", (k, d, the most categories), with zeros past a column's last
    category. After a fit, ``categories`` has each column's, in that order.

    Examples
    --------
    >>> import pandas as pd, rbbm
    >>> rows = [["yes", "yes", "often"], ["no", "no", "never"], ["no", None, "never"]]
    >>> survey = pd.DataFrame(rows * 10, columns=["votes", "reads", "argues"])
    >>> model = rbbm.Mixture(rbbm.families.Categorical(), 2).fit(survey)
    >>> model.family_.categories["argues"]
    ['never', 'often']
    >>> model.impute(survey).iloc[2].tolist()
    ['no', 'no', 'never']
    """

    name = "categorical"

    @property
    def categories(self) -> dict[Any, list[Any]]:
        """The answers in each column of a fit, in the order of their probabilities."""
        return dict(zip(self.columns, self.learnt["categories"], strict=True))

    def fitted_to(self, table: Table, weights: Array) -> Family:
        """An answer that only rows of weight 0 give is ``passed_over``: it counts as missing."""
        fitted = super().fitted_to(table, weights)
        if weights.all():
            return fitted
        unweighted = fitted.read(table).blanked(weights > 0)
        passed_over = [
            [answer for answer in _coded(unweighted, j)[1] if answer not in known]
            for j, known in enumerate(fitted.learnt["categories"])
        ]
        return with_learnt(fitted, {**fitted.learnt, "passed_over": passed_over})

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        found = []
        for j, name in enumerate(table.names):
            answers = set(_coded(table, j)[1])
            if len(answers) > _MAX_CATEGORIES:
                raise InputError(
                    f"column {name!r} has {len(answers):,} different answers, and the limit is "
                    f"{_MAX_CATEGORIES}: leave it out, or give it another family",
                    name,
                )
            found.append(self._in_order(answers, table, j) or [""])
        return {"categories": found, "outcomes": list(map(len, found))}

    def _in_order(self, answers: set[Any], table: Table, column: int) -> list[Any]:
        """The different answers of a column, as its categories."""
        return sorted(answers, key=lambda answer: (isinstance(answer, str), answer))

    def _places(self, table: Table, column: int) -> NDArray[np.intp]:
        """Each cell's index among the column's categories, or else ``_MISSING`` or ``_NEW``."""
        codes, answers = _coded(table, column)
        places = {answer: i for i, answer in enumerate(self.learnt["categories"][column])}
        if "passed_over" in self.learnt:
            places |= dict.fromkeys(self.learnt["passed_over"][column], _MISSING)
        of_answers = [places.get(answer, _NEW) for answer in answers]
        return np.array([*of_answers, _MISSING])[codes]  # The code −1 takes the last.

    def encode(self, table: Table) -> Array:
        values = np.zeros((len(table), self.ends[-1]))
        for j, known in enumerate(self.learnt["categories"]):
            places = self._places(table, j)
            new_rows = np.flatnonzero(places == _NEW)
            if len(new_rows):
                row = new_rows[0]
                answer = plain_answer(table.columns[j][row])
                table.fail(
                    row, j, f"the category {answer!r} is not among those of the fit, {known}"
                )
            rows = np.flatnonzero(places >= 0)
            values[rows, self.ends[j] - len(known) + places[rows]] = 1
        return values

    def new_answers(self, table: Table) -> dict[Hashable, Flags]:
        return {name: self._places(table, j) == _NEW for j, name in enumerate(self.columns)}

    def log_base(self, values: Array) -> Array:
        return np.zeros(len(values))

    def _by_column(self, chances: Array) -> Iterator[tuple[NDArray[Any], Array]]:
        parts = np.split(chances, self.ends[:-1], axis=1)
        for known, part in zip(self.learnt["categories"], parts, strict=True):
            plain = all(type(answer) in (int, float) for answer in known)
            yield np.array(known, None if plain else object), part

    def parameters(self, theta: Array) -> dict[str, Array]:
        table = np.zeros((len(theta), len(self.ends), max(self.learnt["outcomes"])))
        for j, (known, part) in enumerate(self._by_column(self.probabilities(theta))):
            table[:, j, : len(known)] = part
        return {"probability": table}

    def profile(self, theta: Array) -> list[Trait]:
        table = self.parameters(theta)["probability"]
        return [
            Trait(column, "probability", table[:, j, i], category=str(answer))
            for j, (column, answers) in enumerate(self.categories.items())
            for i, answer in enumerate(answers)
        ]

    def entries(self, theta: Array) -> Iterator[Entry]:
        for j, (column, answers) in enumerate(self.categories.items()):
            limits = SHARE if len(answers) > 1 else (1, 1)
            for i, answer in enumerate(answers):
                yield Entry("probability", (j, i), limits, column, answer)

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        columns = []
        for known, chances in self._by_column(self.probabilities(theta)):
            cumulative = chances.cumsum(axis=1)[labels, :-1]
            columns.append(known[(cumulative <= rng.random((len(labels), 1))).sum(axis=1)])
        return columns

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        chances = responsibilities @ self.probabilities(theta)
        return [known[part.argmax(axis=1)] for known, part in self._by_column(chances)]
