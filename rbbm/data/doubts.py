"""Tables that can be read in two ways. The fit then stops with a question, and does not guess."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from rbbm.data import columns
from rbbm.data.columns import is_numeric, is_whole
from rbbm.diagnostics import Answer, Question

Families = Mapping[Hashable, str]
"""The name of the family of each column that is fitted."""

_LIKE_WEIGHTS = re.compile(r"(?i)(count|freq|frequency|frequencies|repeat)s?").fullmatch
# A plain "weight" is more often a mass, so the name must say more than that.
_LIKE_SURVEY_WEIGHTS = re.compile(
    r"(?i)pw|(p|s|hh|household|person|pop|case|final|fnl|design|survey|svy|samp(le|ling)?)"
    r"[\W_]?(weights?|wght|wgt|wt)"
).fullmatch
_LIKE_TRIALS = re.compile(r"(?i)n|(.*[\W_])?(total|trials|depth|coverage|size)").fullmatch
_LIKE_STDERR = re.compile(r"(?i)s\.?e\.?|sei|(std|standard)[\W_]*err(or)?\.?").fullmatch
_LIKE_CODES = re.compile(
    r"(?i)id(no|num|nr)|.*(id|code|num|zip|fips|psu|stratum|strata)|(.*[\W_])?n[or]"
).fullmatch
_LIKE_SAMPLE = re.compile(r"(?i)sample|biopsy|time.?point").search
_LIKE_TIME = re.compile(r"(?i)time|date|day|week|month|year|visit|wave|^age|period").search

MOST_CELLS = 50  # A wide table has at most this many cells for each row of a long one.
_MOST_CELLS_UNNAMED = 3  # The same, where no name says that a column holds the samples.
_MOST_KEYS = 50  # The subject and the sample are sought among this many columns.
_FEWEST_ORDERED = 20  # Fewer rows are often listed by the size of a measurement.
# Unrelated columns would repeat at least this many pairs, so that none repeats once in e⁸ tables.
_FEWEST_COLLISIONS = 8

# The usual codes for "missing", "refused" and "does not apply". A sign does not matter.
_NINES = [10**digits - 1 for digits in range(1, 10)]
_USUAL_CODES = [
    *(nines - less for nines in _NINES for less in (0, 1, 2)),
    *(nines // 9 * digit for nines in _NINES[1:] for digit in (7, 8)),
    *(float(f"{nines}.{decimals}") for nines in _NINES for decimals in (9, 99)),
]
_VERY_FAR = 5  # Any other value is in doubt if it lies this many ranges from the rest.
_LEAST_GAP = 2  # The next step of a scale is never in doubt.
_FEWEST_ANSWERS = 20  # A mean of fewer is not compared.
_CLEAR = 4  # A difference of this many standard errors is no chance.


def listed(names: Collection[Hashable], most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, list(names)[:most])) + more


def in_python(families: Families) -> str:
    """How to ask for exactly these families."""
    sets = {
        tuple(name for name in families if families[name] == family): family
        for family in dict.fromkeys(families.values())
    }
    if len(sets) > 1:
        return f"pass family={sets!r}"
    ((names, family),) = sets.items()
    return f"fit X[{list(names)!r}] with family={family!r}"


def only(meaning: str, families: Families) -> Answer:
    return Answer(meaning, in_python(families), [("columns", list(families))])


def _is_crossed(first: pd.Series, second: pd.Series, is_named: bool) -> bool:
    """Whether no pair of values repeats, although chance would make some repeat."""
    n, m = first.max() + 1, second.max() + 1
    if not len(first) <= n * m <= len(first) * (MOST_CELLS if is_named else _MOST_CELLS_UNNAMED):
        return False
    pairs = [(sizes * (sizes - 1) / 2).sum() for sizes in map(np.bincount, (first, second))]
    collisions = pairs[0] * pairs[1] / (len(first) * (len(first) - 1) / 2)
    return bool((is_named or collisions >= _FEWEST_COLLISIONS) and (first * m + second).is_unique)


def long_keys(
    frame: pd.DataFrame, identifiers: Collection[Hashable], by_name: bool = False
) -> tuple[Hashable, Hashable] | None:
    """The subject and the sample, if the table has one row for each pair of them.

    With ``by_name``, only a column whose name says so can hold the samples.
    """
    if by_name and not any(_LIKE_SAMPLE(str(name)) for name in frame):
        return None
    codes = {}
    for name, column in frame.iloc[:, :_MOST_KEYS].items():
        if (columns.is_discrete(column) or _LIKE_TIME(str(name))) and column.notna().all():
            own, values = column.factorize()
            if 1 < len(values) < len(frame):
                codes[name] = pd.Series(own)

    def likeness_to_a_subject(name: Hashable) -> tuple[bool, bool, bool, int]:
        text = str(name)
        return not _LIKE_SAMPLE(text), not _LIKE_TIME(text), name in identifiers, codes[name].max()

    for subject, sample in combinations(sorted(codes, key=likeness_to_a_subject, reverse=True), 2):
        is_key = subject in identifiers or not is_numeric(frame[subject])
        is_named = is_key and bool(_LIKE_SAMPLE(str(sample)))
        if (is_named or not by_name) and _is_crossed(codes[subject], codes[sample], is_named):
            return subject, sample
    return None


def long_question(subject: Hashable, sample: Hashable, families: Families) -> Question:
    return Question(
        f"the table is long: it has one row for each {subject} and {sample}",
        [
            Answer(
                f"To group each {subject} by all of its rows",
                f"fit X.pivot(index={subject!r}, columns={sample!r}, values={list(families)!r})",
                [("subject", subject), ("sample", sample)],
            ),
            Answer("To take the rows as unrelated", in_python(families), [("pool", None)]),
        ],
    )


def _is_count(column: pd.Series) -> bool:
    return is_whole(column) and column.min() >= 0


def named_as_weights(frame: pd.DataFrame) -> list[Hashable]:
    return [name for name, own in frame.items() if _LIKE_WEIGHTS(str(name)) and _is_count(own)]


def check_histogram(frame: pd.DataFrame, families: Families) -> None:
    """One column may say how often each row occurs, if no row of the others repeats."""
    counters = [name for name in families if columns.counts_up(frame[name])]
    heights = named_as_weights(frame)
    if counters and not heights:
        heights = [name for name in frame if name not in counters and _is_count(frame[name])][-1:]
    for name in heights:
        others = frame.drop(columns=[name])
        if others.empty or others.duplicated().any():
            continue
        weighted = Answer(
            f"If {name} says how often each row occurs",
            f"drop that column, and pass sample_weight=X[{name!r}]",
            [("weights", name)],
        )
        rest = {own: families[own] for own in families if own not in counters} or families
        plain = only("If each row counts once", rest)
        if name not in families:
            plain = Answer(plain.meaning, "drop that column", [("ignore", name)])
        raise Question("the table may be one of frequencies", [weighted, plain])


def check_survey_weights(frame: pd.DataFrame, families: Families) -> None:
    """A column of positive numbers may hold the design weights of a survey."""
    for name in families:
        column = frame[name]
        if _LIKE_SURVEY_WEIGHTS(str(name)) and is_numeric(column) and column.min() >= 0:
            python = f"drop that column, and pass survey_weight=X[{name!r}]"
            raise Question(
                f"{name} may hold the design weights of a survey",
                [
                    Answer("To weight the rows by it", python, [("survey_weights", name)]),
                    Answer("To leave it out", "drop that column", [("ignore", name)]),
                    only("If it is a measurement", families),
                ],
            )


def check_companions(frame: pd.DataFrame, families: Families) -> None:
    """A column may hold the trials or the standard errors of its neighbour."""
    names = [name for name in frame if is_numeric(frame[name])]
    measured = [name for name in families if families[name] in ("gaussian", "poisson")]
    trials: dict[Hashable, Hashable] = {}
    errors: dict[Hashable, Hashable] = {}
    for i, name in enumerate(names):
        column, before, after = frame[name], names[max(i - 1, 0) : i], names[i + 1 : i + 2]
        if name in families and _LIKE_STDERR(str(name)) and column.min() > 0:
            errors |= dict.fromkeys(before, name)
        if name in families and _LIKE_TRIALS(str(name)) and _is_count(column):
            counts = [own for own in before + after if _is_count(frame[own])]
            hits = [own for own in counts if frame[own].max() > 1 and not any(frame[own] > column)]
            trials |= dict.fromkeys(hits[:1], name)
    for role, noun, family, pairs in (
        ("trials", "trials", "Binomial", trials),
        ("stderr", "standard errors", "Gaussian", errors),
    ):
        # Among many other measurements, such a pair is only two more of them.
        if pairs and len(measured) <= 2 * len(pairs) + 2:
            own, beside = list(pairs), list(pairs.values())
            python = f"fit X[{own + beside!r}] with rbbm.families.{family}({role}={beside!r})"
            raise Question(
                f"{listed(beside)} may hold the {noun} of {listed(own)}",
                [
                    Answer("If so", python, [("columns", own), (role, beside)]),
                    only("If not", families),
                ],
            )


def numberings(frame: pd.DataFrame, families: Families) -> list[Hashable]:
    """The measurements that may be codes of schools or the like, by their name or their order."""

    def may_be_codes(name: Hashable, column: pd.Series) -> bool:
        if not is_whole(column) or column.nunique() <= columns.MOST_CODES:
            return False
        n_blocks = 1 + np.count_nonzero(np.diff(column))
        is_in_blocks = n_blocks == column.nunique() <= len(column) / 2
        is_ordered = len(column) >= _FEWEST_ORDERED and column.is_monotonic_increasing
        return bool(_LIKE_CODES(str(name)) or is_in_blocks or is_ordered)

    measured = [name for name in families if families[name] in ("gaussian", "poisson")]
    return [name for name in measured if may_be_codes(name, frame[name])]


def check_numbering(frame: pd.DataFrame, families: Families) -> None:
    codes = numberings(frame, families)
    if 0 < len(codes) < len(families):
        rest = {name: families[name] for name in families if name not in codes}
        raise Question(
            f"{listed(codes)} may number the rows or their sources, and not measure anything",
            [only("If so", rest), only("If not", families)],
        )


def _far_values(column: pd.Series) -> list[float]:
    """The values that lie far outside the rest, in the way that codes for missing values do."""
    values = np.unique(column[np.isfinite(column)])
    is_usual = np.isin(np.abs(values), _USUAL_CODES)
    rest, found = values[~is_usual], []
    if len(rest) > 1:
        gaps = np.maximum(rest[0] - values, values - rest[-1])
        is_far = (gaps >= max(rest[-1] - rest[0], _LEAST_GAP)) & is_usual
        # By itself, a 7 or an 8 is more often a value than a code.
        if not np.isin(values[is_far], (7, 8)).all():
            # Codes come in runs, as 97, 98 and 99 do, of which the first may lie nearer.
            is_next = np.isin(values + 1, values[is_far]) | np.isin(values + 2, values[is_far])
            found = values[is_far | (is_next & is_usual & (gaps >= _LEAST_GAP))].tolist()
    rest = values[~np.isin(values, found)]
    if len(rest) > columns.MOST_CODES:
        if rest[1] - rest[0] > _VERY_FAR * (rest[-1] - rest[1]):
            found.append(rest[0])
        if rest[-1] - rest[-2] > _VERY_FAR * (rest[-2] - rest[0]):
            found.append(rest[-1])

    # So do a few negative whole numbers, below values that are never negative.
    negative, rest = values[values < 0], values[values >= 0]
    if 0 < len(negative) <= 3 < len(rest) and not (negative % 1).any():
        steps = np.diff(rest)
        if rest[0] - negative[-1] >= max(_LEAST_GAP, 2 * np.median(steps)):
            found += negative.tolist()
    return sorted(set(map(float, found)))


def _with_zero_out_of_order(items: pd.DataFrame) -> list[Hashable]:
    """The items with the commonest highest answer, if 0 is no step of their scale.

    Those who answer 0 should give lower other answers than those who answer 1, and not higher.
    """
    if items.empty:
        return []
    highest = items.max()
    items = items.loc[:, highest == highest.mode().max()]
    with_zero = [name for name, column in items.items() if column.min() == 0]
    if len(with_zero) < max(columns.FEWEST_ITEMS, len(highest) / 2):
        return []
    x = items.to_numpy()
    given = x > 0
    others = np.where(given, x, 0).sum(axis=1, keepdims=True) - np.where(given, x, 0)
    n_others = given.sum(axis=1, keepdims=True) - given
    means = others / np.maximum(n_others, 1)
    zero, one, higher = (means[own & (n_others > 0)] for own in (x == 0, x == 1, x > 2))

    def exceeds(a: Any, b: Any) -> bool:
        if min(len(a), len(b)) < _FEWEST_ANSWERS:
            return False
        return bool(a.mean() - b.mean() > _CLEAR * np.sqrt(a.var() / len(a) + b.var() / len(b)))

    return with_zero if exceeds(higher, one) and exceeds(zero, one) else []


def _places_of_codes(numbers: pd.DataFrame) -> dict[float, list[Hashable]]:
    """Each value that may be a code, with the columns in which it may be one."""
    far = {name: _far_values(column) for name, column in numbers.items()}
    # A file uses its codes throughout. So a negative code of several columns is also one in a
    # column such as −1, 0, 1, 2, in which it does not stand out.
    uses = Counter(value for values in far.values() for value in values)
    common = {value for value, n in uses.items() if value < 0 and n >= columns.FEWEST_ITEMS}
    places: dict[float, list[Hashable]] = {}
    for name, column in numbers.items():
        values = set(far[name])
        if common and (negative := set(column[column < 0].unique().tolist())) <= common:
            values |= negative
        for value in sorted(values):
            places.setdefault(value, []).append(name)
    return places


def check_codes(frame: pd.DataFrame, families: Families) -> None:
    """A value that repeats far outside the rest of its column may stand for a missing one."""
    numbers = frame[[name for name in families if is_numeric(frame[name])]]
    places = _places_of_codes(numbers)
    times = {value: int((numbers[names] == value).sum().sum()) for value, names in places.items()}
    if max(times.values(), default=0) < 2:
        places = {}
    places = {v: own for v, own in places.items() if times[v] > 1 or abs(v) in _USUAL_CODES}
    causes = [
        f"{value:.15g} lies far outside the other values of {listed(names)} (in {times[value]:,} "
        f"of the cells)"
        for value, names in places.items()
    ]
    items = numbers[[name for name in numbers if families[name] in ("categorical", "ordinal")]]
    if not places and (names := _with_zero_out_of_order(items)):
        places[0] = names
        causes.append(
            f"in {listed(names)}, 0 seems to be no step of the scale, since those who answer 0 "
            "give higher other answers than those who answer 1"
        )
    if not places:
        return

    options: list[tuple[str, Any]] = []
    replacements: dict[Hashable, list[float]] = {}
    for value, names in places.items():
        is_a_value_elsewhere = (frame.drop(columns=names) == value).any(axis=None)
        code = f"{value:.15g}"
        options.append(("missing", (names, code) if is_a_value_elsewhere else code))
        for name in names:
            replacements.setdefault(name, []).append(value)
    these = "these are codes for missing values" if len(places) > 1 else "it means missing"
    raise Question(
        "; ".join(causes),
        [
            Answer(f"If {these}", f"fit X.replace({replacements!r}, float('nan'))", options),
            Answer("If not", in_python(families), [("keep_codes", None)]),
        ],
    )
