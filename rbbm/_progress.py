"""A progress bar on standard error, for the calls that take ``progress``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[str], None]
"""Counts one step as done, and says in a few words where the work stands."""


def silent(_: str) -> None:
    """The report that shows nothing."""


@contextmanager
def progress_bar(shown: bool, title: str, total: int | None = None) -> Iterator[Report]:
    if not shown:
        yield silent
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(title), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda status: bar.update(task, advance=1, description=status)
