"""The search for the most likely mixture of k components.

EM finds only a local maximum of the likelihood, and its start decides which. So the search climbs
from one start after another, and gives up each climb once it is unlikely to beat the best so far.

- *Independent starts* know nothing of the best fit. The first is a tree of splits, which cuts one
  component in two until there are k. The second is k-means, and the others are random rows.
- *Moves* change the best fit. Some delete a component, and split another (Ueda et al. 2000) or
  insert one where rows fit badly. The others shake rows loose from their components (Wood 2001).

The search stops as soon as one of these holds:

1. Five independent starts have led to the best maximum. Had there been a better one with as wide a
   basin, each of those starts would have been as likely to find it. An easy table ends here, after
   a few moves if it has more than three components.
2. 6k² climbs in a row have gained nothing.
3. The budget of work is spent (``budget.py``).

All that is compiled, in ``_native/mixture_search.pxi``. With many rows it runs on a subsample, and
its best fit is then climbed on all of them. ``sweep.py`` decides which sizes and covariance models
are searched.

The random numbers have a fixed seed, so the result depends only on the data. Every tolerance is a
difference in the total log-likelihood.

References
----------
Arthur, D. and Vassilvitskii, S. (2007). k-means++: the advantages of careful seeding. Proceedings
of the ACM-SIAM Symposium on Discrete Algorithms, 1027–1035.
Ueda, N., Nakano, R., Ghahramani, Z. and Hinton, G. E. (2000). SMEM algorithm for mixture models.
Neural Computation 12, 2109–2128.
Wood, S. N. (2001). Minimizing model fitting objectives that contain spurious local minima by
bootstrap restarting. Biometrics 57, 240–244.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbbm._native import mixture as native
from rbbm.mixture import budget
from rbbm.mixture.climb import FINAL_TOL, TOL, climb, onto_boundary, sorted_components
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import NEGLIGIBLE, Likelihood, flattened, unflattened
from rbbm.mixture.membership import guessed_responsibilities
from rbbm.mixture.sample import Sample
from rbbm.mixture.sparse import climb_sparsely
from rbbm.mixture.subsample import importance_sample

# A search whose fits all degenerate repairs them at most this often.
_MOST_REPAIRS = 12
# One repair replaces at most one component in this many.
_COMPONENTS_PER_REPAIR = 8
# With more components than this, a large model does far better from the tree than from k-means.
_MOST_FOR_K_MEANS = 8
# The compiled search holds two numbers for each row and component, so those are limited.
_MOST_RESPONSIBILITIES = 2**21
# A climb on all the rows, from the maximum of a subsample, takes about this many steps.
_USUAL_STEPS = 8
# The loss of a deletion is known only roughly before a climb, so this many are climbed.
_LEAST_USEFUL = 3


@dataclass(eq=False)
class Ledger:
    """What the searches of one sample have in common."""

    work: float = 0  # The multiply-adds so far.
    subsamples: dict[int, Sample] = field(default_factory=dict)  # By the number of components.


class _Task(NamedTuple):
    """One use of the compiled search."""

    k: int
    try_starts: Callable[[native.Search], None]
    parent: Estimate  # A fit of fewer components, from which starts are made.
    nearest: Estimate  # The known fit that best shows which rows are important.
    target: float = -math.inf
    seed: int = 0
    n_repairs: int = 0  # How many times a degenerate result may still be repaired.


@dataclass(frozen=True, eq=False)
class Search:
    """The search of one family, at any size. Each covariance model is a family of its own.

    Each method returns the best fit that it finds, or None if all are degenerate. A fit with a
    lower log-likelihood than a ``target`` is of no use, so its climbs are given up early.
    """

    likelihood: Likelihood
    ledger: Ledger = field(default_factory=Ledger)
    is_alone: bool = False  # Whether its fits are only polished, and compared with no others.
    tol: float | None = None  # By default this suits the family and the size.

    def work_for(self, k: int) -> float:
        return budget.work_for(self.likelihood, k, self.is_alone)

    # The ways to get a fit.

    @cached_property
    def smallest(self) -> Estimate | None:
        """The fit of the least size. That needs one start, and a membership may suggest another."""
        likelihood = self.likelihood
        starts = [likelihood.smallest]
        guess = guessed_responsibilities(likelihood.sample)
        if guess is not None:
            start = likelihood.m_steps(likelihood.smallest, guess, 2)
            if start is not None:
                starts.append(start)
        maxima = climb(likelihood, starts, TOL)
        return maxima[0] if maxima else None

    def best(
        self, k: int, known: Estimate | None = None, share: float = 1, seed: int = 0
    ) -> Estimate | None:
        """Search with a ``share`` of the budget, from nothing or from a ``known`` fit of size k."""
        likelihood = self.likelihood
        if k == likelihood.smallest.k:
            return self.smallest
        is_large = likelihood.is_large(k)
        by_growth = None
        if known is None and not is_large and k > 2 and self._positions_mislead:
            by_growth = self._grown_from_smallest(k)

        def try_starts(search: native.Search) -> None:
            if by_growth:
                search.climb_from(flattened(by_growth))
            if known:
                search.climb_from(flattened(known))
            elif is_large and likelihood.is_regularised:
                # The ridge decides which fit is the most likely, so a search would only chase ties.
                search.from_k_means()
                return
            else:
                search.from_tree()
                if k <= _MOST_FOR_K_MEANS or not is_large:
                    search.from_k_means()
            search.run(share * self.work_for(k))

        self.ledger.subsamples.pop(k, None)
        parent = self.smallest or likelihood.smallest
        task = _Task(k, try_starts, parent, known or parent, seed=seed, n_repairs=_MOST_REPAIRS)
        found = self._on_all_rows(task)
        was_on_subsample = k in self.ledger.subsamples
        if found and was_on_subsample and not is_large and self._may_spare_one(found):
            return self._swapped(found) or found
        return found

    def _may_spare_one(self, fit: Estimate) -> bool:
        """Whether deleting some component loses less on the subsample than its sampling error.

        If none does, any move that would pay on all the rows has already shown on the subsample.
        """
        k = fit.k
        on_subsample = self.subsample(k, fit)
        nearly = on_subsample.log_likelihood(fit) - self._sampling_loss(on_subsample, k)
        starts = [fit.without(np.array([c])) for c in on_subsample.by_loss(fit)[:_LEAST_USEFUL]]
        n_steps = budget.steps_for(on_subsample, k, self.work_for(k))
        smaller = on_subsample.em(starts, n_steps, self._tol(on_subsample, k), nearly)
        return len(smaller) < len(starts) or any(each.log_likelihood > nearly for each in smaller)

    @cached_property
    def _positions_mislead(self) -> bool:
        """Whether starts that are made from the rows' positions, as by k-means, may be poor.

        A missing cell or a row of noise puts a point where no group is. Such starts also know
        nothing of the classes that some rows are known to have.
        """
        likelihood = self.likelihood
        if likelihood.is_bounded:
            return False
        if likelihood.smallest.k > 1 or likelihood.has_noise:
            return True
        return not likelihood.family.observed(likelihood.sample.values).all()

    def _grown_from_smallest(self, k: int) -> Estimate | None:
        """Each size on the way starts from the one before."""
        fit = self.smallest
        size = self.likelihood.smallest.k
        while fit and size < k:
            size = min(size + budget.stride(size), k)
            fit = self.grown(fit, size, share=1 / k) or fit
        return fit if fit and fit.k == k else None

    def _swapped(self, fit: Estimate) -> Estimate | None:
        """A better fit from deleting one component and adding another, or else None.

        A subsample cannot tell close groups apart, and spends a component on its own noise. So the
        most promising such moves are also tried on all the rows, or on as many as memory allows.
        """
        k, likelihood = fit.k, self.likelihood

        def try_starts(search: native.Search) -> None:
            search.climb_from(flattened(fit))
            search.swap()

        task, n_draws = _Task(k, try_starts, likelihood.smallest, fit), _MOST_RESPONSIBILITIES // k
        if len(likelihood.sample.repeats) <= n_draws:
            found = self._on(likelihood, task)
        elif n_draws > 2 * len(self.ledger.subsamples[k].repeats):
            drawn = importance_sample(likelihood, fit, n_draws, np.random.default_rng(k))
            found = self._on(replace(likelihood, sample=drawn), task)
            if found is not None:
                found = self._climbed_on_all_rows(found, task)
        else:
            return None
        return found if found and found.log_likelihood > fit.log_likelihood else None

    def grown(
        self, parent: Estimate, k: int, target: float = -math.inf, share: float = 0
    ) -> Estimate | None:
        """From a fit of fewer components, by splitting some. A search with a ``share`` follows."""

        def try_starts(search: native.Search) -> None:
            search.grow()
            if parent.k > 1 and k >= 2 * parent.k:  # So small a parent says little of this size.
                search.from_k_means()
            search.run(share * self.work_for(k))

        return self._on_all_rows(_Task(k, try_starts, parent, parent, target))

    def shrunk(self, larger: Estimate, k: int, target: float = -math.inf) -> Estimate | None:
        """From a fit of more components, by deleting those that its rows would miss least.

        Where only one is to go, the second such component is tried too.
        """
        order = self.subsample(k, larger).by_loss(larger)
        starts = [larger.without(order[: larger.k - k])]
        if k == larger.k - 1:
            starts.append(larger.without(order[1:2]))
        return self.climbed(starts, target)

    def climbed(self, starts: Sequence[Estimate], target: float = -math.inf) -> Estimate | None:
        """From these starts alone, which have one size."""
        k, smallest = starts[0].k, self.likelihood.smallest
        if k == smallest.k:
            return self.smallest

        def try_starts(search: native.Search) -> None:
            for start in starts:
                search.climb_from(flattened(start))

        return self._on_all_rows(_Task(k, try_starts, smallest, starts[0], target))

    # The last climb.

    def maximum(self, start: Estimate, may_repair: bool = True) -> Estimate | None:
        """The maximum that a start leads to, at full precision, or None if that is degenerate."""
        likelihood = self.likelihood
        if likelihood.is_large(start.k):
            found = climb_sparsely(likelihood, start, self._repaired if may_repair else None)
        else:
            maxima = climb(likelihood, [start], FINAL_TOL)
            found = maxima[0] if maxima else None
        if found is None or likelihood.is_degenerate(found):
            return None
        return onto_boundary(likelihood, found)

    def polished(self, fit: Estimate) -> Estimate | None:
        """That ``maximum``, with its components sorted.

        A large model gets moves on all the rows only if it has a component of very few draws.
        """
        likelihood, found = self.likelihood, self.maximum(fit)
        if found is None:
            return None
        if likelihood.is_large(fit.k) and fit.k in self.ledger.subsamples:
            few_rows = self._few_rows(self.subsample(fit.k, found))
            if likelihood.sample.n * found.weights[: fit.k].min() < few_rows:
                swapped = self._swapped(found)
                if swapped is not None:
                    found = self.maximum(swapped) or found
        return sorted_components(likelihood.family, found)

    # From all the rows to a subsample, and to the compiled search.

    def subsample(self, k: int, nearest: Estimate) -> Likelihood:
        """The likelihood on which size k is searched. With few rows it is the whole one."""
        likelihood, subsamples = self.likelihood, self.ledger.subsamples
        n_draws = budget.draws_for(k, nearest.theta.shape[1])
        if len(likelihood.sample.repeats) <= 2 * n_draws:
            return likelihood
        if k not in subsamples or len(subsamples[k].repeats) < n_draws / 2:
            rng = np.random.default_rng(k)
            subsamples[k] = importance_sample(likelihood, nearest, n_draws, rng)
        return replace(likelihood, sample=subsamples[k])

    def _on_all_rows(self, task: _Task) -> Estimate | None:
        """Carry out the task, on a subsample if the rows are many, and then climb on them all."""
        k, likelihood = task.k, self.likelihood
        on_subsample = self.subsample(k, task.nearest)
        if on_subsample is likelihood:
            return self._on(likelihood, task)
        found = self._on(on_subsample, task._replace(target=-math.inf))
        if found is None:
            return None

        # One pass shows whether the fit may reach its target on all the rows.
        found = found._replace(log_likelihood=likelihood.log_likelihood(found), converged=False)
        if found.log_likelihood + self._sampling_loss(on_subsample, k) < task.target:
            return found
        if self.is_alone and likelihood.is_large(k):
            return found  # The polishing that follows is its only climb on all the rows.
        return self._climbed_on_all_rows(found, task)

    def _sampling_loss(self, on_subsample: Likelihood, k: int) -> float:
        """The most that a fit to the subsample is taken to lose on all the rows."""
        n_parameters, n = self.likelihood.family.n_parameters(k), self.likelihood.sample.n
        return budget.sampling_loss(n_parameters, n, len(on_subsample.sample.repeats))

    def _climbed_on_all_rows(self, start: Estimate, task: _Task) -> Estimate | None:
        k, likelihood = task.k, replace(self.likelihood, negligible=self._negligible)
        n_steps, tol = budget.steps_for(likelihood, k, self.work_for(k)), self._tol(likelihood, k)
        end, is_sound = likelihood.last_estimate(start, n_steps, tol, task.target)
        self.ledger.work += _USUAL_STEPS * likelihood.step_cost(k)
        if is_sound and not likelihood.is_degenerate(end):
            return end
        if not task.n_repairs:
            return None
        repaired = self._repaired(end, _MOST_REPAIRS - task.n_repairs)
        if repaired is None:
            return None
        return self._climbed_on_all_rows(repaired, task._replace(n_repairs=task.n_repairs - 1))

    def _on(self, likelihood: Likelihood, task: _Task) -> Estimate | None:
        """Carry out the task on these rows, and repair its result if no fit is sound."""
        k, noise, search = task.k, likelihood.has_noise, self._compiled(likelihood, task)
        task.try_starts(search)
        self.ledger.work += search.work
        if search.log_likelihood > -math.inf:
            return unflattened(search.best, k, noise, search.log_likelihood, search.converged)
        if not (task.n_repairs and search.has_unsound):
            return None
        parent = self._without_small(likelihood, unflattened(search.unsound, k, noise))
        if parent is None:
            return None

        def regrow(search: native.Search) -> None:
            search.grow()
            search.run(self.work_for(k) / k)

        repair = _Task(k, regrow, parent, parent, task.target, task.seed + 1, task.n_repairs - 1)
        return self._on(likelihood, repair)

    def _compiled(self, likelihood: Likelihood, task: _Task) -> native.Search:
        k, family, sample = task.k, likelihood.family, likelihood.sample
        is_large, least_half = self.likelihood.is_large(k), 0.0
        if is_large:
            # It gets few climbs, so none should begin with a component that is about to collapse.
            least_half = min(self._few_rows(likelihood), sample.n / (4 * k))
        kernels = family.kernel(k), family.kernel(2)
        return native.Search(
            native.Starts(*kernels, sample.for_search, self._negligible, least_half, task.seed),
            family.kernel(task.parent.k),
            flattened(task.parent),
            self._tol(likelihood, k),
            budget.steps_for(likelihood, k, self.work_for(k)),
            task.target,
            likelihood.least_rows,
            counts_draws=likelihood is not self.likelihood and not is_large,
        )

    @property
    def _negligible(self) -> float:
        """What the sums may leave out. A bounded likelihood is often too flat for inexact sums."""
        return 0 if self.likelihood.is_bounded else NEGLIGIBLE

    def _tol(self, likelihood: Likelihood, k: int) -> float:
        """On a subsample it is coarser, since each of its rows stands for several."""
        tol = budget.tol_for(likelihood, k) if self.tol is None else self.tol
        return tol * self._rows_per_draw(likelihood)

    def _rows_per_draw(self, likelihood: Likelihood) -> float:
        return len(self.likelihood.sample.repeats) / len(likelihood.sample.repeats)

    # Repairs. Among many components, nearly every climb may lose one of them on a few rows. Splits
    # of the others then take the place of the smallest.

    def _repaired(self, fit: Estimate, n_earlier: int) -> Estimate | None:
        """A new start, which has not been climbed.

        The best split may be what leads to the collapse, so each earlier repair rules one out.
        """
        parent = self._without_small(self.likelihood, fit)
        if parent is None:
            return None
        task = _Task(fit.k, lambda _: None, parent, fit)
        start = self._compiled(self.subsample(fit.k, parent), task).tree(n_earlier % parent.k)
        return None if start is None else unflattened(start, fit.k, fit.noise)

    def _without_small(self, likelihood: Likelihood, fit: Estimate) -> Estimate | None:
        """The fit without its smallest components.

        It is None if no component is small enough to be at fault, or if the rest are not sound.
        """
        rows = likelihood.sample.n * fit.weights[: fit.k]
        n_small = int((rows < self._few_rows(likelihood)).sum())
        if likelihood is not self.likelihood:
            n_small = max(n_small, 1)  # A few draws of a subsample can weigh as much as many rows.
        most = min(math.ceil(fit.k / _COMPONENTS_PER_REPAIR), fit.k - likelihood.smallest.k)
        n_deleted = min(n_small, most)
        if not n_deleted:
            return None
        rest = fit.without(np.argsort(rows)[:n_deleted])
        return rest if likelihood.status(rest) == native.Status.VALID else None

    def _few_rows(self, likelihood: Likelihood) -> float:
        """A component with fewer rows than this may be the cause of a degenerate fit.

        In d columns, one of 2(d + 1) rows is never spurious. On a subsample it also needs d + 1
        draws, since any fewer lie in a plane.
        """
        return max(2, self._rows_per_draw(likelihood)) * (len(likelihood.family.columns) + 1)
