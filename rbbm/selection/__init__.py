"""The choice among fitted models: every criterion, the evidence, and the table of sizes.

One mixture, for ``rbbm/fitting.py``
    ``choice.py`` applies the criterion, or ``streamed.py`` where the rows are too many to hold.
    ``initialised.py`` climbs from a start of the user's own. ``overdispersion.py`` checks the
    family of the chosen fit.
All sizes side by side, for ``select_components``
    ``sizes.py`` fits and scores them, ``result.py`` is what the user gets, and ``report.py`` is the
    table that a paper prints.
The criteria
    The likelihood ratio test is in ``bootstrap.py``, and ``stepwise.py`` applies it size by size.
    The singular BIC is in ``singular_bic.py``, with a mixture's λ from ``coefficients.py``. The
    evidence and the WBIC are in ``integrals.py``. ``evidence.py`` is ``log_evidence``, whose
    arguments ``problems.py`` checks.
The rank of a matrix
    ``reduced_rank.py`` chooses that of a regression, with the test of ``largest_root.py``, and
    ``factors.py`` the number of factors. ``ranks.py`` has what they share.
"""
