"""The largest mixtures that a fit takes on. Anything larger is refused before the search."""

from rbbm.diagnostics import error
from rbbm.families import optional
from rbbm.families.base import Family

MAX_COLUMNS = 50_000  # A search on a hundred rows then takes gigabytes.
MAX_COMPONENTS = 1000  # A search fits each smaller size on the way.
MAX_NUMBERS = 2**23  # In all components' parameters. Each thread's sums take ten times as many.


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


def check_numbers(family: Family, k: int) -> None:
    """For a fitted family, by the largest of its variants."""
    count = k * max(len(each.initial) for each in optional.variants(family)[0])
    if count > MAX_NUMBERS:
        raise error(
            "{k:,} components hold {count:,} numbers, and the limit is {most:,}: take fewer "
            "components, fewer columns or a simpler model, such as {this_covariance}",
            k=k,
            count=count,
            most=MAX_NUMBERS,
            code="diag",
        )
