"""Text for a person: counts, and users' own text made safe for a terminal, a figure or a file."""

import unicodedata

# Controls, surrogates, line and paragraph separators. XML forbids most, and terminals obey them.
_UNSAFE_CATEGORIES = "Cc", "Cs", "Zl", "Zp"
# These reorder what follows them on a line, numbers included; the last two are not XML.
_UNSAFE = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")


def counted(n: float, noun: str) -> str:
    """A number with its noun, as in "1 row" and "1,200 rows"."""
    return f"1 {noun}" if n == 1 else f"{amount(n)} {noun}s"


def amount(n: float) -> str:
    """A number of rows, which weights can make a fraction."""
    return f"{n:,.0f}" if n == round(n) or n >= 100 else f"{n:.3g}"


def spreadsheet_text(text: object) -> str:
    """A cell that a spreadsheet shows, and does not run: an apostrophe disarms a formula."""
    shown = visible(text)
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown


def visible(text: object) -> str:
    r"""One line of text, with each control character spelt as Python does: ESC is ``\x1b``."""
    return "".join(
        c.encode("unicode_escape").decode()
        if c in _UNSAFE or unicodedata.category(c) in _UNSAFE_CATEGORIES
        else c
        for c in str(text)
    )
