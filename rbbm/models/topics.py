"""Topic models, in which each document mixes the same few distributions of words."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any

from rbbm.models import parts
from rbbm.models.processes import model_of_rows
from rbbm.singular.model import Model

Table = list[list[Fraction]]


def topic_model(
    n_words: int,
    n_documents: int,
    n_topics: int,
    true_topics: Any = None,
    true_proportions: Any = None,
    *,
    concentration: Any = 1,
    local: bool = False,
) -> Model:
    """Latent Dirichlet allocation for a fixed set of documents, where n counts their words.

    A word of document d has the topic k with probability ad_k, and is then the word w with
    probability bk_w. The last of each row is 1 minus the others. Every document gets a positive
    share of the n words, and no true probability of a word is 0. So the generators are the gaps in
    the probabilities Σ_k ad_k bk_w.

    Parameters
    ----------
    n_words, n_documents, n_topics : int
        The size of the vocabulary, and the numbers of documents and of fitted topics.
    true_topics : sequence of rows, optional
        For each true topic, the probabilities of the words. By default there is one, and it is
        uniform.
    true_proportions : sequence of rows, optional
        For each document, the shares of the true topics. Needed for more than one true topic.
    concentration : number, default 1
        Of the Dirichlet prior on each document's proportions. The topics' prior is uniform.
    local : bool, default False
        Whether the pair is local, at the true parameter whose spare topics are copies of the last
        true one, and divide its share equally. That is much faster. It is also the global pair if
        ``concentration`` is 1, the truth's entries are positive, and its two tables each have the
        rank of the number of true topics.

    Returns
    -------
    Model

    References
    ----------
    Hayashi, N. (2021). The exact asymptotic form of Bayesian generalization error in latent
    Dirichlet allocation. Neural Networks 137, 127–137.

    Examples
    --------
    >>> import rbbm
    >>> rbbm.learning_coefficient(topic_model(n_words=2, n_documents=2, n_topics=2))
    LearningCoefficient(value=1, multiplicity=2)
    """
    n_words, k = parts.size(n_words, "n_words", 2), parts.size(n_topics, "n_topics")
    n_documents = parts.size(n_documents, "n_documents")
    parts.require_writable(n_documents * k + k * n_words)
    topics, proportions = _truth(n_words, n_documents, true_topics, true_proportions)
    if len(topics) > k:
        raise ValueError(f"{k} topics cannot make up {len(topics)} true ones")
    alpha = parts.concentration(concentration)
    a = [parts.simplex(row, alpha) for row in parts.names("a", n_documents, k - 1)]
    b = [parts.simplex(row, Fraction(1)) for row in parts.names("b", k, n_words - 1)]
    return model_of_rows(
        f"topic model of {k} topics, for {n_documents} documents and {n_words} words",
        [*a, *b],
        partial(_word_gaps, a, b, proportions, topics),
        _with_copies(proportions, topics, k) if local else None,
    )


def _truth(
    n_words: int, n_documents: int, true_topics: Any, true_proportions: Any
) -> tuple[Table, Table]:
    """The checked topics and proportions."""
    topics = [[Fraction(1, n_words)] * n_words]
    if true_topics is not None:
        given = parts.table(true_topics, "true_topics")
        topics = [parts.distribution(row, n_words, "each row of true_topics") for row in given]
    proportions = [[Fraction(1)]] * n_documents
    if true_proportions is not None or len(topics) > 1:
        given = [] if true_proportions is None else parts.rows(true_proportions, "true_proportions")
        if len(given) != n_documents:
            raise ValueError(
                f"true_proportions needs a row for each of the {n_documents} documents"
            )
        name = "each row of true_proportions"
        proportions = [parts.distribution(row, len(topics), name) for row in given]
    for used in {tuple(k for k, share in enumerate(row) if share) for row in proportions}:
        if not all(any(topics[k][w] for k in used) for w in range(n_words)):
            raise ValueError("every word must have a positive true probability in every document")
    return topics, proportions


def _with_copies(proportions: Table, topics: Table, n_topics: int) -> Table:
    """The rows of the true parameter in which the last true topic is split into equal copies."""
    copies = n_topics - len(topics) + 1
    shares = [row[:-1] + [row[-1] / copies] * copies for row in proportions]
    return shares + topics[:-1] + topics[-1:] * copies


def _word_gaps(
    a: Sequence[parts.Weights], b: Sequence[parts.Weights], proportions: Table, topics: Table
) -> list[str]:
    n_words = len(topics[0])
    parts.require_terms(len(a) * len(b) * n_words)
    gaps = []
    for fitted, shares in zip(a, proportions, strict=True):
        for w in range(n_words - 1):
            terms = (f"{x}*{row.formulas[w]}" for x, row in zip(fitted.formulas, b, strict=True))
            value = sum(x * row[w] for x, row in zip(shares, topics, strict=True))
            gaps.append(" + ".join(terms) + parts.minus(value))
    return gaps
