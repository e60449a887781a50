"""The maximum likelihood of a mixture of any family, and what can be inferred from it.

Read ``likelihood.py`` first: it has the EM algorithm, and defines the terms of this package.
``climb.py`` finds a local maximum, ``search.py`` the best one of a size, and ``sweep.py`` the best
size. ``result.py`` holds the finished fit.
"""
