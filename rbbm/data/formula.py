"""Formulas in the notation of Wilkinson and Rogers, such as ``y ~ dose * sex + log(age)``.

formulaic parses the text into *terms*, each a product of *factors*. Its own evaluation runs a
factor as Python, so it is not used: ``factors.py`` computes them, and ``design.py`` the matrix.

References
----------
Wilkinson, G. N. and Rogers, C. E. (1973). Symbolic description of factorial models for analysis of
variance. Applied Statistics 22, 392–399.
"""

import math
import re
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from rbbm.data.factors import variables_of, without_quotes
from rbbm.diagnostics import InputError, Message, error

# Each * may double the terms, and a power raises their number to it. These keep parsing quick.
_MOST_CHARACTERS, _MOST_CROSSED = 10_000, 10_000

Term = tuple[str, ...]
"""The factors of a product. The intercept has none."""


class Terms(NamedTuple):
    """One side of a formula."""

    terms: tuple[Term, ...] = ()
    variables: tuple[str, ...] = ()  # The columns that they read.


def of_columns(names: Iterable[Hashable]) -> Terms:
    """An intercept, and each column as it is."""
    variables = tuple(map(str, names))
    return Terms(((), *((name,) for name in variables)), variables)


def _n_crossed(tokens: list[Any]) -> float:
    """A bound on the terms that the parser makes of these tokens, from the tree of the formula."""
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokens_to_ast

    def count(node: Any) -> float:
        if not hasattr(node, "operator"):
            return 1
        counts = [count(argument) for argument in node.args]
        if node.operator.symbol == "**":
            power = str(getattr(node.args[1], "token", ""))
            return float(max(counts[0], 2) ** min(int(power), 20)) if power.isdecimal() else 1
        if node.operator.symbol in ("*", ":"):
            return math.prod(counts) + (sum(counts) if node.operator.symbol == "*" else 0)
        return sum(counts)

    return count(tokens_to_ast(tokens, DefaultFormulaParser().operator_resolver))


def _parsed_terms(plain: str, has_intercept: bool) -> Any:
    """formulaic's terms of one side, in the order of their degrees."""
    from formulaic.parser import DefaultFormulaParser

    flags = DefaultFormulaParser.FeatureFlags.NONE
    parser = DefaultFormulaParser(include_intercept=has_intercept, feature_flags=flags)
    tokens = list(parser.get_tokens(plain))
    if tokens and _n_crossed(tokens) > _MOST_CROSSED:
        raise InputError("it has too many interactions")
    return sorted(parser.get_terms(plain).root, key=lambda term: term.degree)


def _without_dot(text: str, others: tuple[str, ...] | None) -> str:
    """A dot that stands alone, and outside of any quotes, becomes the sum of the other columns."""

    def replaced(found: re.Match[str]) -> str:
        if found[0] != ".":
            return found[0]
        if others is None:
            raise error("a dot is only for the right of ~ in {formula}: name the columns")
        names = (name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`" for name in others)
        return f"({' + '.join(names) or 1})"

    quotes_or_dot = r"""`[^`]*`|'[^']*'|"[^"]*"|(?<![\w.])\.(?![\w.])"""
    return re.sub(quotes_or_dot, replaced, text)


@lru_cache(maxsize=256)
def _side(text: str, has_intercept: bool, others: tuple[str, ...] | None) -> Terms:
    from formulaic.errors import FormulaicError

    plain, quoted = without_quotes(_without_dot(text, others))
    if "|" in plain:
        raise InputError(Message("| has no meaning here: see {subject}, {random} and {membership}"))
    try:
        parsed = _parsed_terms(plain.replace("^", "**"), has_intercept)
    except (FormulaicError, SyntaxError, RecursionError) as fault:
        reason = fault.msg if isinstance(fault, SyntaxError) else str(fault)
        raise InputError(reason.partition("\n")[0]) from None

    terms, variables = [], []
    for term in parsed:
        factors = []
        for factor in term.factors:
            if factor.eval_method.value == "lookup":
                factors.append(quoted.get(factor.expr, factor.expr))
                variables.append(factors[-1])
            elif factor.eval_method.value == "python":
                factors.append(re.sub(r"_quoted_\d+_", lambda m: f"`{quoted[m[0]]}`", factor.expr))
                variables += variables_of(factors[-1])
            elif factor.expr != "1":
                raise InputError(f"the number {factor.expr} must be inside I()")
        terms.append(tuple(factors))
    return Terms(tuple(terms), tuple(dict.fromkeys(variables)))


def terms_of(
    text: object, setting: str, has_intercept: bool = True, others: Iterable[Hashable] | None = None
) -> Terms:
    """A right-hand side, which may begin with ~. A dot in it stands for any ``others``."""
    name = Message(f"{{{setting}}}")
    if not isinstance(text, str) or len(text) > _MOST_CHARACTERS:
        template = "{name} must be text such as 'age + sex', of at most {most:,} characters"
        raise error(template, name=name, most=_MOST_CHARACTERS)
    dotted = tuple(map(str, others)) if "." in text and others is not None else None
    try:
        return _side(text.strip().removeprefix("~"), has_intercept, dotted)
    except InputError as fault:
        template = "cannot read {name} {text!r}: {reason}"
        raise error(template, name=name, text=text.strip(), reason=fault.message) from None


def sides_of(formula: object) -> tuple[Terms, str]:
    """The response, as one term, and the text of the right-hand side."""
    sides = re.fullmatch(r"((?:`[^`]*`|[^`~])+)~(.*)", str(formula), re.DOTALL)
    if not isinstance(formula, str) or not sides:
        raise error("{formula} must be text such as 'y ~ x + z', not {given!r}", given=formula)
    response = terms_of(sides[1], "formula", has_intercept=False)
    if [len(term) for term in response.terms] != [1] or len(response.variables) != 1:
        raise error(
            "{formula} must have one column before ~, not {given!r}. For successes out of several "
            "trials, give {trials}",
            given=sides[1].strip(),
        )
    return response, sides[2]
