"""Proving that no density on the line meets some constraints, whatever its mesh or form."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from episplines.constraints.admissible.line import check_facts
from episplines.constraints.facts import Facts, sources
from episplines.constraints.records import StatisticBound
from episplines.feasibility.explanation import Proof, Undecided, part_of, raise_if_proven
from episplines.feasibility.line import implied
from episplines.feasibility.line.branching import refined, search
from episplines.feasibility.line.families import FamilySearch
from episplines.feasibility.line.frame import Frame
from episplines.feasibility.line.histogram import of_histogram
from episplines.feasibility.line.log_concavity import prove_by_log_concavity
from episplines.feasibility.line.relaxation import Relaxation
from episplines.feasibility.program import Solver
from episplines.inputs import Array
from episplines.numerics.quadrature import EPS
from episplines.observations.lattice import Lattice

_CLEAR_MISS = 1e-6
_ROUNDS = 3
_MANY_STATISTICS, _ADDED_STATISTICS = 40, 16
_FIRST_WORK, _LATER_WORK, _ENOUGH_WORK, _MOST_WORK = 400, 30, 300, 560
"""In the solver's units: for the first proof, at least for each later one, for an explanation, and in all."""
A_GLANCE = 12
"""The work for a first proof before anything has failed."""


class LineProver:
    """Called on constraints, gives a proof that they clash, or None."""

    def __init__(
        self, whole: Facts | None = None, lattice: Lattice | None = None, work: float = _FIRST_WORK
    ) -> None:
        self.whole, self.lattice, self.solver = whole or Facts.collect([], 1), lattice, Solver()
        self._allowance, self._has_proof = work, False
        self._family_search = FamilySearch()

    def __call__(self, constraints: list[Any]) -> Proof | None:
        facts = part_of(self.whole, constraints)
        check_facts(facts)
        shapes = len(facts.derivatives) + len(facts.symmetries) + len(facts.peaks) + len(facts.hazards)
        if not (facts.has_integrals or facts.envelopes or facts.curves or facts.margins or shapes > 1):
            return None
        before = self.solver.work
        proof = prove_by_log_concavity(facts) or _prove_by_ranges(facts)
        if not proof and before > _MOST_WORK:
            raise Undecided
        lattice = self.lattice if any(fact.source in constraints for fact in facts.lattices) else None
        proof = proof or self._prove_in_family(facts) or self._prove_on_cells(facts, lattice)
        if not proof and lattice and (spread := of_histogram(facts, lattice)):
            proof = self._prove_on_cells(spread, None)
        if proof and not self._has_proof:  # the questions that explain a conflict are about as hard as it was
            self._allowance, self._has_proof = _LATER_WORK + 1.5 * (self.solver.work - before), True
        return proof

    def _prove_in_family(self, facts: Facts) -> Proof | None:
        proof, evaluations = self._family_search(facts)
        self.solver.work += evaluations / (3 if facts.families and facts.families[0].name == "beta" else 8)
        return proof

    def _prove_on_cells(self, facts: Facts, lattice: Lattice | None) -> Proof | None:
        """Of many statistics, a few are tried first, and the worst missed are added in each round."""
        statistics, work = implied.hard(facts.statistics), self._allowance
        last = self.solver.work + work
        is_many = len(statistics) > _MANY_STATISTICS
        is_used = np.array([not (is_many and len(bound.kinks)) for bound in statistics], bool)
        is_used[:: len(statistics) // _ADDED_STATISTICS + 1] = True
        edges = np.empty(0)
        for round_ in range(_ROUNDS * (1 + is_many)):
            if is_many or not round_:
                frame = Frame.of(replace(facts, statistics=tuple(compress(statistics, is_used))), (), lattice)
                edges = frame.edges()
            clear = _CLEAR_MISS + 256 * EPS * abs(frame.centre) / frame.detail
            # The fit is a density, but for the atoms that are declared and the points of a lattice.
            is_point = lattice.holds(edges) if lattice else np.isin(edges, frame.marks)
            points = edges[is_point & facts.allows(edges[:, None]) & bool(facts.lattices)]
            relaxation = Relaxation.outer(frame, edges, points)
            self.solver.work += is_used.sum() / 8  # for sampling the functions
            solution = search(relaxation, self.solver, None, clear, 0.7 * (last - self.solver.work)).solution
            if solution.bound > clear:
                return Proof(
                    solution.bound,
                    solution.suspects + sources(facts.supports, facts.exclusions, self.whole.lattices),
                )
            if self.solver.work > last - work / 3:
                break
            if is_many:
                misses = _misses(statistics, relaxation.masses.places, solution.masses)
                is_used[np.argsort(misses * is_used - misses)[:_ADDED_STATISTICS]] = True
            edges = refined(relaxation, solution)
        if not relaxation.masses.is_defined.all():
            raise Undecided
        return Proof(clear) if _needs_point_mass(facts) else None


def _misses(statistics: list[StatisticBound], places: Array, masses: Array) -> Array:
    """About how far each statistic lies outside its limits, as a share of its function's spread."""
    is_held = masses[: len(places)] > 0
    points, weights, misses = places[is_held, None], masses[: len(places)][is_held], np.zeros(len(statistics))
    for index, bound in enumerate(statistics):
        if bound.function:
            with np.errstate(all="ignore"):
                value = weights @ (values := bound.function(points))
                miss = max(bound.lower - value, value - bound.upper, 0)
                misses[index] = miss / (miss + np.sqrt(weights @ (values - value) ** 2) + abs(value))
    return np.nan_to_num(misses)


def _prove_by_ranges(facts: Facts) -> Proof | None:
    """A proof that the limits on the variance cross, or None."""
    spreads = implied.spreads(facts)
    least, most = max((s.lower for s in spreads), default=0), min((s.upper for s in spreads), default=np.inf)
    return Proof(least - most) if least > most * (1 + _CLEAR_MISS) else None


def _needs_point_mass(facts: Facts) -> bool:
    """Whether the mean must lie on an end of the support, which only a point mass allows."""
    low, high = implied.mean_range(facts)
    return not (facts.lattices or facts.atoms) and (high == facts.lower[0] or low == facts.upper[0])


def refuse_if_proven(facts: Facts, lattice: Lattice | None = None, work: float = _FIRST_WORK) -> None:
    """Raise InfeasibleError if no density at all can be shown to meet the facts."""
    prover = LineProver(facts, lattice, work)
    raise_if_proven(facts.constraints, prover, is_spent=lambda: prover.solver.work > _ENOUGH_WORK)
