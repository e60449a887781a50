"""The option ``--missing``, which turns codes such as −99 into missing cells."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from rbbm.cli.tables.sheet import Sheet


def missing_codes(
    sheet: Sheet, entries: Sequence[str], spared: Iterable[Hashable] = ()
) -> dict[str, list[str]]:
    """The codes of each column. A code without columns is for all but the ``spared`` ones."""
    every = sheet.frame.columns.difference(list(spared), sort=False)
    found: dict[str, list[str]] = {}
    for entry in entries:
        wanted, _, code = entry.rpartition("=")
        if not code.strip():
            raise ValueError(f"--missing takes CODE or COLUMNS=CODE, and not {entry!r}")
        for name in sheet.frame.columns[sheet.positions([wanted])] if wanted else every:
            found.setdefault(name, []).append(code.strip())
    return found


def without_codes(sheet: Sheet, codes: Mapping[str, Sequence[str]]) -> Sheet:
    """Names are matched in any letter case, as those of a saved model are."""
    folded: dict[str, list[str]] = {}
    for name, own in codes.items():
        folded.setdefault(name.casefold(), []).extend(own)
    names = [name.casefold() for name in sheet.frame.columns]
    by_position = {i: folded[name] for i, name in enumerate(names) if name in folded}
    return sheet.with_missing(by_position) if by_position else sheet
