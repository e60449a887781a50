"""The search for coordinates in which the Newton polyhedron decides the pair."""

from fractions import Fraction

from rbbm.newton.change import Change
from rbbm.newton.display import germ_text, listing, polynomial_text
from rbbm.newton.generators import echelon, simplified
from rbbm.newton.ideal import Ideal
from rbbm.newton.limits import MAX_CHANGES, Deadline, LimitError, require
from rbbm.newton.problem import Space
from rbbm.newton.squares import find_square
from rbbm.singular import rough
from rbbm.singular.elimination import eliminate, regular_rank
from rbbm.singular.faces import Obstacle, survey, system_text
from rbbm.singular.pairs import Pair

_SPARE_CHANGES = 4


class Search:
    """One attempt, with series cut at ``order``.

    At every moment the pair sought is that of the current ideal, shifted by what was eliminated.
    ``lower`` and ``upper`` are the best bounds met in any coordinates; they meet when it is proven.
    """

    def __init__(self, ideal: Ideal, space: Space, order: int, deadline: Deadline) -> None:
        self._ideal, self._space, self._order, self._deadline = ideal, space, order, deadline
        self._offset = Fraction(0)
        self._lowers: list[Pair] = []
        self._uppers: list[Pair] = []
        self.sentences = [f"Up to bounded positive factors, {self._size()}."]
        self.reason: str | None = None
        self.wants_more_terms = False
        try:
            self._run()
        except LimitError as error:
            self.reason, self.wants_more_terms = str(error), False
            self._bound(roughly=True)

    @property
    def lower(self) -> Pair:
        return max(self._lowers)

    @property
    def upper(self) -> Pair:
        return min(self._uppers)

    def _size(self) -> str:
        generators = listing(germ_text(g, self._space.names) for g in self._ideal.generators)
        power = self._ideal.power
        size = (
            "|g|" if power == 1 else f"|g|^{power}" if power.denominator == 1 else f"|g|^({power})"
        )
        if len(self._ideal.generators) == 1:
            return f"$H$ is ${size}$ for the generator $g = {generators}$"
        return f"$H$ is the sum of ${size}$ over the generators $g = {generators}$"

    def _run(self) -> None:
        changes, idle, combined, best = 0, 0, False, None
        while True:
            self._reduce()
            obstacles = self._bound()
            if self.lower == self.upper:
                self.reason = None
                return
            self._deadline.check()
            # Changes can undo each other for ever. Those that improve no bound are rationed.
            idle, best = (
                idle + 1 if best == (self.lower, self.upper) else 0,
                (self.lower, self.upper),
            )
            if idle > _SPARE_CHANGES + self._ideal.generators[0].ring.nvars() // 4:
                self.reason = "the changes of variable in Algorithm 1 no longer improve the bounds"
                return
            if self._shift(obstacles):
                changes, combined = changes + 1, False
                require(changes, MAX_CHANGES, "the number of changes of variable")
            elif combined or not self._combine():
                return
            else:
                combined = True

    def _reduce(self) -> None:
        """Simplify and eliminate, until only monomials are left or nothing is regular."""
        names, told = self._space.names, self._size()
        while self._ideal.generators:
            self._ideal = simplified(self._ideal, self._space.nonnegative, self._deadline)
            if not self._ideal.generators:
                break
            if (size := self._size()) != told:
                lead = "Without what does not change its size" if told else "In what is left"
                self.sentences.append(f"{lead}, {size}.")
            if all(g.is_monomial for g in self._ideal.generators):
                break
            if (rank := regular_rank(self._ideal, self._space) or 0) > 1:
                amount = rank / self._ideal.power
                self._ideal, self._offset = Ideal((), self._ideal.power), self._offset + amount
                self.sentences.append(
                    f"The generators' gradients have rank ${rank}$, so the ideal is that of "
                    f"${rank}$ coordinates. They add ${amount}$ to $λ$."
                )
                break
            step = eliminate(self._ideal, self._space, self._order, self._deadline)
            if step is None:
                break
            self._ideal, self._offset = step.rest, self._offset + step.amount
            name, generator = names[step.variable], germ_text(step.generator, names)
            self.sentences.append(
                f"The generator ${generator}$ stands alone, and adds ${step.amount}$ to $λ$."
                if step.generator.is_monomial
                else f"Algorithm 1 takes ${name}' = {generator}$ from the ideal as a coordinate "
                f"in place of ${name}$. It adds ${step.amount}$ to $λ$, and is then set to $0$."
            )
            told = ""

    def _bound(self, *, roughly: bool = False) -> list[Obstacle]:
        """Bound the current ideal. Returns the faces that keep the bounds apart."""
        ideal, space = self._ideal, self._space
        if all(g.is_zero for g in ideal.generators):
            self.sentences.append("No generator is left.")
            self._record(Pair(Fraction(0), 1), Pair(Fraction(0), 1))
            return []
        upper = newton = rough.newton_bound(ideal, space)
        lower = rough.lower_bound(ideal, space, newton)
        obstacles: list[Obstacle] = []
        if lower.pair < upper.pair and not roughly:
            upper = min([upper, *rough.hypersurface_bounds(ideal, space)], key=lambda b: b.pair)
        if lower.pair < upper.pair and not roughly:
            faces = survey(ideal, space, newton.pair, upper, self._deadline)
            lower, upper, obstacles = max(lower, faces.lower or lower), faces.upper, faces.obstacles
            self.reason = faces.stopped or (self._describe(obstacles) if obstacles else None)
            self.wants_more_terms |= any(obstacle.truncated for obstacle in obstacles)
        self.sentences += dict.fromkeys(bound.proof for bound in (newton, upper, lower))
        self._record(lower.pair, upper.pair)
        return obstacles

    def _record(self, lower: Pair, upper: Pair) -> None:
        self._lowers.append(lower.shifted(self._offset))
        self._uppers.append(upper.shifted(self._offset))
        if self._offset and upper.value:
            low, high = self._lowers[-1], self._uppers[-1]
            where = f"is ${low}$" if low == high else f"lies between ${low}$ and ${high}$"
            self.sentences.append(f"With the ${self._offset}$ set aside, the pair {where}.")

    def _describe(self, obstacles: list[Obstacle]) -> str:
        worst = min(obstacles, key=lambda o: (not o.truncated, not o.proven))
        if worst.truncated:
            return f"no Taylor order up to {self._order} decides a face of the diagram"
        face = f"the face ${system_text(worst.system, self._space)}$"
        if worst.proven:
            return f"{face} has real zeros, and condition A1 fails on it"
        return f"it is not decided whether {face} has real zeros"

    def _shift(self, obstacles: list[Obstacle]) -> bool:
        """One step of Algorithm 1."""
        ideal, names = self._ideal, self._space.names
        for _, normal, system, truncated, _ in obstacles:
            self._deadline.check()
            if truncated:
                continue
            if square := find_square(normal, system, ideal.generators, self._space.free, 1):
                change = Change(square.variable, square.coordinate, self._order, self._deadline)
                moved = tuple(change.apply(g).numerator for g in ideal.generators)
                self._ideal, name = Ideal(moved, ideal.power), names[square.variable]
                self.sentences.append(
                    f"The face ${system_text(system, self._space)}$ has the factor "
                    f"${polynomial_text(square.root, names)}$. Algorithm 1 takes "
                    f"${name}' = {germ_text(square.coordinate, names)}$ as a coordinate, and calls "
                    f"it ${name}$ again. Then {self._size()}."
                )
                return True
        return False

    def _combine(self) -> bool:
        """Cancel the generators' lowest terms against each other, if that alters the terms."""
        before = self._ideal.generators
        after = tuple(echelon(before, lowest_first=True))
        if sorted(g.points for g in after) == sorted(g.points for g in before):
            return False
        self._ideal = Ideal(after, self._ideal.power)
        self.sentences.append(f"After linear combinations of the generators, {self._size()}.")
        return True
