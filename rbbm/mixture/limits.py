"""The largest mixtures that a fit takes on. Anything larger is refused before the search."""

from rbbm.diagnostics import error
from rbbm.families import optional
from rbbm.families.base import Family

# With more columns, a search on even a hundred rows would take gigabytes.
MAX_COLUMNS = 50_000
# A search holds a responsibility for each component and drawn row, so its memory grows as k².
MAX_COMPONENTS = 1000
# This counts the numbers in all the components. Each thread's sums take ten times as many.
MAX_NUMBERS = 2**23


def check_columns(d: int) -> None:
    if d > MAX_COLUMNS:
        raise error(
            "{X} has {d:,} columns, and the limit is {most:,}: keep those that vary most, or take "
            "principal components",
            d=d,
            most=MAX_COLUMNS,
        )


def check_components(k: int) -> None:
    if k > MAX_COMPONENTS:
        raise error("{n_components} is {k:,}, and the limit is {most:,}", k=k, most=MAX_COMPONENTS)


def has_room_for(model: Family, k: int) -> bool:
    return k * len(model.initial) <= MAX_NUMBERS


def check_numbers(family: Family, k: int) -> None:
    """Refuse k components if a main covariance model of this fitted family would be too large."""
    main_models, _ = optional.variants(family)
    count = k * max(len(model.initial) for model in main_models)
    if count > MAX_NUMBERS:
        raise error(
            "{k:,} components hold {count:,} numbers, and the limit is {most:,}: take fewer "
            "components, fewer columns or a simpler model, such as {this_covariance}",
            k=k,
            count=count,
            most=MAX_NUMBERS,
            code="diag",
        )
