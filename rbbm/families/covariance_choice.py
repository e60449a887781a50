"""The covariance models among which a fit chooses, where the user has named none.

Each model is a family of its own, which encodes rows as the user's family does. The *main* models
are searched at every size. The *secondary* ones are tried near the best size, from the fits of the
main ones (``mixture/sweep.py``).
"""

from dataclasses import replace

from rbbm.families.base import Family
from rbbm.families.covariance import CODES, DEPEND_ON_UNITS
from rbbm.families.elliptical import Elliptical
from rbbm.families.factors import FactorAnalysers, factor_ladder

# With more columns than this, the models that turn axes are too costly, and factors replace them.
_MOST_FOR_EVERY_MODEL = 40
# The default tries at most this many factors.
_MOST_DEFAULT_FACTORS = 16
# The models with these numbers of factors are main ones.
_MAIN_FACTORS = 4, 1
# These are the freest model, the one that pools the components, and the one that needs few rows.
_MAIN_MODELS = "VVV", "EEE", "VVI"
# These take their place where the table is too wide or too short for full matrices.
_MAIN_DIAGONAL_MODELS = "VVI", "EEI"


def default_factors(d: int, n_rows: int) -> list[int] | None:
    """The numbers of factors that a default Gaussian tries, or None if the shape rules that out.

    With under two rows to a column, a factor fits so much noise that it beats the real groups.
    """
    if not _MOST_FOR_EVERY_MODEL < d <= n_rows / 2:
        return None
    return [q for q in factor_ladder(d, n_rows) if q <= _MOST_DEFAULT_FACTORS]


def models_to_try(family: Family) -> tuple[list[Family], list[Family]]:
    """The main and the secondary models of a fitted family that is no mixed table.

    A family that leaves nothing to choose is its own only model.
    """
    if isinstance(family, FactorAnalysers):
        if family.factors != "auto":
            return [family], []
        # The model with the most factors is the freest, and so comes first.
        return [replace(family, factors=q) for q in reversed(family.learnt["ladder"])], []
    if not isinstance(family, Elliptical) or family.covariance:
        return [family], []
    if family.d == 1:
        codes = ("V", "E") if len(family.columns) == 1 else _MAIN_DIAGONAL_MODELS
        return [replace(family, covariance=code) for code in codes], []

    ladder = family.learnt.get("ladder", [])
    main_codes, all_codes = _codes(family.d, family.learnt["correlated"], bool(ladder))
    main: list[Family] = [
        *(FactorAnalysers.variant_of(family, q) for q in _MAIN_FACTORS if q in ladder),
        *(_with_model(family, code) for code in main_codes),
    ]
    secondary: list[Family] = [
        *(_with_model(family, code) for code in all_codes if code not in main_codes),
        *(FactorAnalysers.variant_of(family, q) for q in ladder if q not in _MAIN_FACTORS),
    ]
    return main, secondary


def _codes(d: int, correlated: bool, has_factors: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The codes of the main models, and those of all the models, for d > 1 columns."""
    diagonal = tuple(code for code in CODES if code[2] == "I")
    if not correlated:
        return _MAIN_DIAGONAL_MODELS, diagonal
    if d <= _MOST_FOR_EVERY_MODEL:
        return _MAIN_MODELS, CODES
    # One main model must allow for correlations. That is EEE, unless a model with factors does.
    main = _MAIN_DIAGONAL_MODELS if has_factors else ("EEE", *_MAIN_DIAGONAL_MODELS)
    return main, (*diagonal, "EEE", "VVV")


def _with_model(family: Elliptical, code: str) -> Elliptical:
    """A model that depends on the units is fitted to standardised columns."""
    return replace(family, covariance=code, standardize=code in DEPEND_ON_UNITS)
