"""The range of a quantile: on each side, the innermost edge beyond which too little mass can lie."""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from episplines.constraints import Quantile
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Rank
from episplines.feasibility.line.branching import Leaf, refined
from episplines.feasibility.line.implied import hard
from episplines.feasibility.line.masses import Integrand
from episplines.feasibility.line.relaxation import Relaxation
from episplines.feasibility.program import Solver
from episplines.guarantees.answer import TOLERANCE, End, Reach
from episplines.guarantees.fitted import pulled_fit
from episplines.guarantees.inner import witness_near
from episplines.guarantees.line import Line
from episplines.inputs import Array

_ROUNDS, _LOOSE_ROUNDS = 7, 3
_MOST_WORK = 500
_RETREATS = np.array([0.5, 1.8, 8, 30, 200])
"""How many tolerances short of the estimated end a witness aims."""
_OFFSETS = np.array([-8, -1, 1, 8])
"""Where new edges go, about the estimated crossing, in small steps."""


def quantile_ends(line: Line, p: float) -> tuple[End, End]:
    """The ends of the least x at which the cdf reaches `p`."""
    frame = line.frame()
    outer = line.relaxation(frame, frame.edges())
    return _end(line, outer, p, -1), _end(line, outer, p, 1)


def _end(line: Line, outer: Relaxation, p: float, sign: int) -> End:
    """The end on the side of `sign`. Places are multiplied by that sign here, so it is the greatest."""
    frame, solver, share = outer.frame, Solver(), 1 - p if sign > 0 else p
    bound, reached, witness = _stated_end(line.facts, p, sign), -np.inf, None
    # The cdf may equal p on a whole stretch, whose first point is the quantile.
    enough = -share * (1 + sign * 2e-8)
    for round_ in range(_ROUNDS if line.is_sharp else _LOOSE_ROUNDS):
        probes, edges = _Probes(line, outer, solver, sign, enough), sign * outer.cells.edges[::sign]
        first = probes.first_proven(edges, min(reached, bound), bound, is_near_high=round_ > 0)
        bound, last = min([bound, *edges[first : first + 1]]), edges[max(first - 1, 0)]
        at = bound if np.isfinite(bound) else 0.0
        tolerance = TOLERANCE * np.clip(
            abs(at), 1e-3 * frame.detail, abs(sign * at - frame.centre) + frame.detail
        )
        if reached >= bound - tolerance:
            break
        leaf, guess = probes(last), bound
        finer = refined(outer, leaf.solution, is_thorough=round_ > 3)
        if last < bound <= edges[-1] and bound - last > tolerance / 2:
            guess = probes.crossing(last, bound)
            step = max(0.4 * tolerance, 0.01 * (bound - last))
            cuts = np.append(guess + step * _OFFSETS, (last + bound) / 2)
            cuts = cuts[(cuts > last + step / 2) & (cuts < bound - step / 2)]
            if sign * bound in frame.marks:  # the mass beyond often stays level up to a mark, and drops there
                cuts = np.append(cuts, np.maximum(bound - tolerance * np.array([0.45, 3]), last))
            finer = np.append(finer[(sign * finer <= last) | (sign * finer >= bound)], sign * cuts)
        is_last = round_ == _ROUNDS - 1 or solver.work > _MOST_WORK
        # A witness that just misses its target falls back to the lump before, so the last round retreats.
        for behind in tolerance * _RETREATS[: len(_RETREATS) if is_last else 1] if line.is_sharp else ():
            target = min(guess - behind, bound - 0.9 * tolerance)
            target = sign * frame.centre + 200 * frame.reach if np.isinf(bound) else max(target, edges[0])
            if target <= reached:
                break
            further = Integrand(partial(_is_beyond, sign, target), 0.0, -1.0)
            found = witness_near(
                outer, leaf, finer, line.limits, further, solver, (sign * last, sign * target)
            )
            if found and (value := sign * float(found[0].ppf(p + sign * 1e-9 * share))) > reached:
                witness, reached = (
                    found[0],
                    bound if np.isinf(bound) and value >= target else min(value, bound),
                )
        if (
            reached >= bound - tolerance
            or (np.isinf(bound) and round_)
            or is_last
            or line.is_too_large(outer)
        ):
            break
        outer = line.relaxation(frame, frame.completed(finer))
    is_mark = np.isinf(bound) or line.lattice or sign * bound in frame.marks
    end = sign * float(bound if is_mark else bound + 1e-3 * tolerance)
    if line.is_sharp:
        return End(end, partial(Reach, witness, sign * reached if witness else np.nan))
    goal = Quantile(p, float(np.clip(end, frame.centre - 30 * frame.reach, frame.centre + 30 * frame.reach)))
    return End(
        end, partial(pulled_fit, line.facts, line.limits, line.solver, goal, lambda fit: fit.ppf(p), -sign)
    )


def _is_beyond(sign: int, place: float, x: Array) -> Array:
    return 1.0 * (sign * x[:, 0] > place)


@dataclass
class _Probes:
    """Called on an edge, bounds the mass beyond it, starting from the branches of the nearest edge within."""

    line: Line
    outer: Relaxation
    solver: Solver
    sign: int
    enough: float
    leaves: dict[float, Leaf] = field(default_factory=dict)
    efforts: dict[float, float] = field(default_factory=dict)

    def __call__(self, edge: float, effort: float = 0.3) -> Leaf:
        if edge not in self.leaves or self.efforts[edge] < effort:
            within = self.leaves.get(max((at for at in self.leaves if at <= edge), default=np.nan))
            cost = -self.line.beyond(self.outer, self.sign * edge, self.sign)
            after = within if within and len(within.partition) > 1 else None
            self.leaves[edge] = self.line.least(self.outer, self.solver, cost, self.enough, effort, after)
            self.efforts[edge] = effort if self.outer.has_branches else np.inf
        return self.leaves[edge]

    def first_proven(self, edges: Array, start: float, end: float, is_near_high: bool) -> int:
        """The index of the first edge from `start` with little enough beyond it, as `end` has.

        It is first sought without branching, which is cheap and seldom far off.
        """

        def first(low: int, high: int, step: int, effort: float) -> int:
            def is_proven(index: int) -> bool:
                return self(edges[index], effort).solution.bound >= self.enough

            while high - step >= low:
                if not is_proven(high - step):
                    low = high - step + 1
                    break
                high, step = high - step, 2 * step
            return bisect_left(range(high), True, low, high, key=is_proven)

        low, high = np.searchsorted(edges, [start, end]).tolist()
        if is_near_high:
            return first(low, high, 3, 0.3)
        return first(low, first(low, high, len(edges) + 1, 0), 1, 0.3)

    def crossing(self, inner: float, outer: float) -> float:
        """About where the mass beyond becomes little enough, going by the best branch at the `inner` edge."""
        leaf, cost = self(inner), -self.line.beyond(self.outer, self.sign * outer, self.sign)
        further = self.solver.minimise(self.outer.padded(cost), *self.outer.program(leaf.branch)).bound
        if not leaf.solution.bound * (1 - 1e-12) < further < -1e-8:
            return outer
        at_inner, at_outer, wanted = np.log(np.negative([leaf.solution.bound, further, self.enough]))
        return float(inner + (outer - inner) * np.clip((at_inner - wanted) / (at_inner - at_outer), 0, 1))


def _stated_end(facts: Facts, p: float, sign: int) -> float:
    """How far out the support and the stated quantiles let this one lie."""
    end = max(sign * end for end in [facts.lower[0], facts.upper[0], *(atom.at for atom in facts.atoms)])
    for stated in hard(facts.statistics):
        rank, limit = stated.kind, stated.lower if sign > 0 else stated.upper
        if isinstance(rank, Rank) and sign * (rank.p - p) >= 0 and np.isfinite(limit):
            end = min(end, sign * rank.value)
    return float(end)
