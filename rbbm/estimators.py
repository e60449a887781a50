"""The mixture and its groups as scikit-learn estimators.

Importing scikit-learn takes longer than most fits, so ``rbbm fit`` uses the plain models.
"""

from typing import ClassVar

from sklearn.base import BaseEstimator, ClusterMixin, DensityMixin
from sklearn.utils import Tags

from rbbm.clustering.model import ClusteringModel
from rbbm.mixture.model import MixtureModel

# scikit-learn's metadata routing hands these to each method without being asked.
_BESIDE_THE_ROWS = {"trials": True, "exposure": True, "stderr": True}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    __metadata_request__fit: ClassVar = _BESIDE_THE_ROWS | {"survey_weight": True}
    __metadata_request__predict: ClassVar = _BESIDE_THE_ROWS
    __metadata_request__predict_proba: ClassVar = _BESIDE_THE_ROWS

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Mixture(MixtureModel, DensityMixin, _Estimator):  # type: ignore[misc]
    """A finite mixture p(x) = Σ_k π_k f(x | θ_k), of a size and a form that it can choose itself.

    The fit is the most likely one that is not degenerate, as far as a search can tell. That grows
    each size from the one before, and has nothing to tune. It is a function of the data.

    X is an array or a frame, in which NaN, None or a mask marks a missing cell. A frame's columns
    are matched by name. Every method takes ``trials``, ``exposure`` or ``stderr``, where the
    family has them: a number, or a value for each row, column or cell. A family can instead name
    the columns of X that hold them.

    ``sample_weight`` counts repeats. ``survey_weight`` holds design weights, on any scale.
    Repeats that are fractions give the maximum of a named model, but no number of rows, and so no
    choice of a model and no standard errors.

    X may also be a memory map, or a Dask array or frame. Past about 130,000 distinct rows it is
    read in blocks: the search is then of a sample, and the fit and its numbers are of all the rows.

    Parameters
    ----------
    family : str, Family or dict
        One of ``rbbm.families`` or its name. For a mixed table, a dict from a column, or a tuple
        of columns, to its family.
    n_components : int, None or "any"
        None chooses the number. "any" gives the nonparametric maximum, the most likely mixture of
        any size, for Poisson, binomial or multinomial counts and for Gaussians with ``stderr``.
    criterion : "auto", "bic", "icl", "nic", "bootstrap", "sbic", "evidence" or "wbic"
        What chooses the number of components and the covariance model. "auto" is a bootstrap test
        for counts, categories and known errors, and otherwise the BIC.
    max_components : int or None
        The most to try. By default the search goes on for as long as the criterion gains, to 100,
        or to 8 for the last three criteria.
        "any" is refused if it needs more, by default than 1,000.
    random_state : int, Generator, RandomState or None
        For ``sample``, and for the bootstrap of ``summary``.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    family_ : Family
        With the covariance model that was chosen.
    n_components_ : int
    weights_ : array of shape (n_components_,)
        They sum to one, less ``noise_weight_``.
    noise_weight_ : float
    parameters_ : dict
        Arrays in the data's units, with the components first. Each family names its own.
    log_likelihood_ : float
        The total over the rows, with all constants.
    n_parameters_ : int
    nic_ : float
        Tr H⁻¹D, the effective number of parameters. It is infinite where H is singular, and NaN
        for more than 2,048 parameters.
    gap_ : float
        No mixture of any size has a mean log-likelihood higher by more than this. It is infinite
        where none is known.
    gap_is_proven_ : bool
        True for one column of Poisson or binomial counts, or of Gaussians with ``stderr``, unless
        the rows were streamed. Otherwise a finite ``gap_`` is an estimate, and may be too low.
    converged_ : bool
    selection_ : Comparison
        Its ``to_frame()`` has a row for each candidate that was tried.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> X = np.r_[rng.normal(0, 1, 300), rng.normal(8, 3, 200)]
    >>> model = rbbm.Mixture().fit(X)
    >>> model.n_components_, model.family_
    (2, Gaussian(covariance='V'))
    """

    __metadata_request__score: ClassVar = _BESIDE_THE_ROWS | {"survey_weight": True}


class MixtureClustering(ClusteringModel, ClusterMixin, _Estimator):  # type: ignore[misc]
    """The groups in a table, each made of one or more components of a mixture.

    A skewed, flat or curved group takes several Gaussian or t components, which are joined. In
    three or more columns the groups are then refined, if one skewed, heavy-tailed density for each
    suits the rows better. In any other family each component is a group. The answer may be one
    group. It does not depend on the columns' units or on the order of the rows.

    X, the weights, ``trials``, ``exposure`` and ``stderr`` are as for ``Mixture``.

    Parameters
    ----------
    n_clusters : int or None
        None chooses the number of groups.
    family : str, Family, dict or None
        As for ``Mixture``. None is a Gaussian which, if it chooses ``n_components``, leaves out
        with a warning the columns that cannot help, and gives isolated rows to a uniform
        component of background.
    n_components, criterion, max_components, n_threads, progress
        As for ``Mixture``.
    random_state : int, Generator, RandomState or None
        For ``stability`` and ``mixture_.sample``.

    Attributes
    ----------
    labels_ : array of shape (n_rows,)
        The most probable group of each row. A family with ``noise=True`` labels noise −1.
    n_clusters_ : int
    weights_ : array of shape (n_clusters_,)
        The groups' shares of all rows but the background's.
    refined_ : bool
        Whether each group has a density of its own, which gives the labels and probabilities.
        Otherwise those are its components'. It never has if ``n_components``, a covariance model
        or a noise component was named.
    mixture_ : Mixture
        It takes the same X. It models the columns ``mixture_.family_.columns``.
    component_labels_ : array of shape (mixture_.n_components_,)
        The group of each component, or −1 for background: one that holds stray rows or the tails
        of several groups. Its rows get the nearest group's label, and about the same probability
        for every group. After refinement, some of a component's rows may be in other groups.
    hierarchy_ : Hierarchy
        A tree of the components, with ``cut(n_clusters)`` and ``to_linkage()``.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> X = np.r_[rng.uniform(0, 1, (400, 2)), rng.uniform(2, 3, (200, 2))]
    >>> groups = rbbm.MixtureClustering().fit(X)
    >>> np.bincount(groups.labels_)
    array([400, 200])
    """

    _MIXTURE = Mixture
