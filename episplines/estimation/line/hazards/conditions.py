"""Where facts about the hazard and the cdf are imposed, and in what form.

With s = -log f and S the survival function, the hazard h rises where G = f - s' S = S (h - s') is positive,
and G' = -s'' S. On a panel [a, b] of a cubic s'' is linear, so G can dip inside only if s''(a) > 0 > s''(b),
and then by at most s''(a) S(a) / (1.5 / (b - a) + h(a)), if S falls by under two nats. So h - s' is held to
its sign at both ends, and at a with that dip taken off. A constant hazard meets all three exactly.

Bounds, and shapes of other kinds of function, are imposed at close points. Where the audit finds a miss
between them, more are added.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import logit

from episplines.constraints import records
from episplines.constraints.admissible.line import fact_landmarks, needing_zeros, span
from episplines.constraints.facts import Facts
from episplines.densities.hazard_audit import CURVE_TOLERANCE, DEEPEST, curve_misses
from episplines.estimation.line.hazards.ratios import HazardSlopes, Ratios
from episplines.inputs import Array
from episplines.numerics.quadrature import subdivide
from episplines.pilots.line.guide import Guide
from episplines.splines.line import LineBasis
from episplines.splines.links import Link

_FIRMNESS = 10.0
"""A hard row is this many times a change in a log, which keeps the solver's slack inside the audit's."""
SLACK = 1e-8
"""Room for the quadrature's error, so that a constant hazard counts as both rising and falling."""
MOST_CELLS = 600
"""Each row involves every later coefficient, so time grows like the cube of this."""
_NATS_A_PANEL = 4.0
_ALONG_A_TAIL = 2.0 ** np.arange(-5, 40, 0.5)


@dataclass(frozen=True, eq=False)
class Repairs:
    """Further `points` at which to impose the facts, and a `margin` by which to tighten the bounds.

    `logpdf` is that of the density which needed them.
    """

    points: Array = field(default_factory=lambda: np.empty(0))
    margin: float = 0.0
    logpdf: Callable[[Array], Array] | None = None

    def after(self, density: Any, facts: Facts, nodes: Array) -> Repairs:
        """With points across each stretch on which `density` misses a hard fact."""
        points, margin = [self.points], self.margin
        for fact in (fact for fact in along(facts) if fact.weight is None):
            x, misses = curve_misses(density, facts, fact, np.unique(nodes))
            starts, stops = (
                np.flatnonzero(np.diff(misses > CURVE_TOLERANCE, prepend=0, append=0)).reshape(-1, 2).T
            )
            for start, stop in zip(starts, stops, strict=True):
                across = np.linspace(x[max(start - 1, 0)], x[min(stop, len(x) - 1)], 7)
                points.append(np.append(across, x[start + np.argmax(misses[start:stop])]))
            if len(starts):
                margin = max(margin, min(misses.max() / 8, 1e-3))
        return Repairs(np.unique(np.concatenate(points)), margin, density.logpdf)


NO_REPAIRS = Repairs()


@dataclass(frozen=True, eq=False)
class HazardConditions:
    """The constraints on a `basis` with this `support`, for a fit that starts near `guide`."""

    basis: Any
    link: Link
    facts: Facts
    support: tuple[float, float]
    guide: Guide
    repairs: Repairs

    def __post_init__(self) -> None:
        facts, found = self.facts, along(self.facts)
        if self._is_spline and self.basis.space.mesh.cells > MOST_CELLS:
            facts.refuse(found, because=f"the limit with this fact is a mesh of {MOST_CELLS} cells")
        is_forced = needing_zeros(facts) or any(not bound.limits_on(log=True) for bound in facts.derivatives)
        if not (self.link.is_log or is_forced):
            facts.refuse(
                facts.hazards, because="a hazard has no slope where the density is zero; use link='log'"
            )

    @property
    def _is_spline(self) -> bool:
        return isinstance(self.basis, LineBasis)

    def panels(self, edges: Array) -> Array:
        """`edges` with each point where a fact is imposed, and fine enough for a far survival function."""
        if not along(self.facts):
            return edges
        points = np.unique(np.concatenate([self._points(fact) for fact in along(self.facts)]))
        edges = np.union1d(edges, points)
        if self.repairs.logpdf:
            heights = self.repairs.logpdf(edges)
            deepest = max(heights[np.isfinite(heights)].max() - 450, self.repairs.logpdf(points[-1:])[0] - 30)
            falls = -np.diff(np.clip(heights, deepest, 1e3))
            return subdivide(edges, 1 + np.clip(falls // _NATS_A_PANEL, 0, 40).astype(int))
        if not self._is_spline:
            return edges
        # The fit can fall far faster than its guide, and then a cell's mass all lies at its start.
        later = self.basis.landmarks[self.basis.landmarks > self.guide.frame[0]]
        return np.union1d(edges, later[:-1] + np.diff(later) * np.array([[0.04], [0.12], [0.3], [0.6]]))

    def terms(self, facts: Facts, nodes: Array, padded: Callable[[Array], Any]) -> Iterator[Ratios]:
        """Those of `facts`, on a grid with these sorted `nodes`. `padded` widens rows to all the unknowns."""
        for fact in along(facts):
            points = self._points(fact)
            if isinstance(fact, records.CurveBound):
                yield from self._bound(fact, points, nodes, padded)
            elif len(points) > 1:
                yield self._shape(fact, points, nodes, padded)

    def _points(self, fact: records.HazardShape | records.CurveBound) -> Array:
        """The mesh within the fact's region; closer where nothing certifies the gaps."""
        lower, upper = np.clip(span(fact.region, self.facts), *self.support)
        mesh = self.basis.landmarks if self._is_spline else self.basis.probes
        is_certified = isinstance(fact, records.HazardShape) and self._certifies
        pieces = [subdivide(mesh, 1 if is_certified or not self._is_spline else 3), self.repairs.points]
        if is_certified:  # across the last cells, S falls by more than the certificate allows
            pieces.append(subdivide(mesh[-3:], 3))
        pieces += [fact_landmarks(self.facts, False), np.array([atom.at for atom in self.facts.atoms])]
        if isinstance(fact, records.CurveBound) and not fact.constant:
            pieces += [self._on_tail(fact, mesh, side) for side in (0, 1) if np.isinf(self.support[side])]
        points = np.concatenate([*pieces, [lower, upper]])
        return np.unique(points[np.isfinite(points) & (points >= lower) & (points <= upper)])

    @property
    def _certifies(self) -> bool:
        return self._is_spline and self.link.is_log and self.basis.space.order <= 3

    def _on_tail(self, bound: records.CurveBound, mesh: Array, side: int) -> Array:
        """Points along a tail, as far and as close as a density that lay on the bound would need."""
        tail = self.basis.tails[side]
        reach = _ALONG_A_TAIL[: None if not tail or tail.kind == "power" else 28]
        x = mesh[-side] + (2 * side - 1) * (tail.length if tail else np.ptp(mesh)) * np.append(0, reach)
        with np.errstate(all="ignore"):
            heights = np.nan_to_num(bound.height(x[:, None]), posinf=0)
            if bound.of == "hazard":
                nats = np.append(0, np.cumsum(np.maximum(heights[:-1], 0) * np.abs(np.diff(x))))
            else:
                nats = -np.log(np.clip(heights if (bound.of == "sf") == side else 1 - heights, 1e-300, 1))
        kept = 2 + np.count_nonzero(np.maximum.accumulate(nats) < DEEPEST)
        parts = 1 + np.minimum(np.abs(np.diff(nats[:kept])) // _NATS_A_PANEL, 12).astype(int)
        return subdivide(x[:kept], parts)

    def _shares(self, places: Array) -> Array:
        """Each place's share of the guide's probability, over which a soft fact's miss is averaged."""
        widths = np.gradient(places) if len(places) > 1 else np.ones(1)
        masses = widths * np.exp(self.guide.tempered(places)) + 1e-300
        return masses / masses.sum() + 1e-6

    def _shape(self, shape: records.HazardShape, points: Array, nodes: Array, padded: Any) -> Ratios:
        """Rows from left to right, each of which has the sign of the hazard's slope."""
        basis, a, b = self.basis, points[:-1], points[1:]
        widths, onward = b - a, basis.rows(a, 1, "right")
        breaks = np.concatenate([basis.breaks(0), basis.breaks(1), [atom.at for atom in self.facts.atoms]])
        closing = np.isin(b, [*breaks, b[-1], np.nan if shape.turn is None else shape.turn])
        if not any(atom.at >= b[-1] for atom in self.facts.atoms):
            # Nothing survives an upper bound; and where an exponential tail starts, h = s' whatever s is.
            tail = basis.tails[1]
            is_flat = tail and tail.kind == "linear" and b[-1] >= basis.landmarks[-1]
            closing[-1] = not (is_flat or b[-1] == self.support[1])
        jumps = np.isin(b, basis.breaks(0)) & (b < b[-1])
        opening = np.ones(len(a), bool) if self._is_spline else ~np.isin(a, basis.poles)
        # Each panel's rows, in order: its start, its certificate, its end, and a jump there.
        used = np.column_stack([opening, opening & self._certifies, closing, jumps])
        bends = np.zeros((len(a), 4, basis.size))
        bends[:, 1] = basis.rows(a, 2, "right")
        first, last = basis.rows(a, 0, "right"), basis.rows(b, 0, "left")
        leap = (basis.rows(b, 0, "right") - last) / widths[:, None]
        slopes = np.stack([onward, onward, basis.rows(b, 1, "left"), leap], axis=1)[used]
        heights = np.stack([first, first, last, last], axis=1)[used]
        split = np.column_stack([np.searchsorted(nodes, a, "right")] * 2 + [np.searchsorted(nodes, b)] * 2)[
            used
        ]
        panel, role = np.nonzero(used)
        places = (a[:, None] + widths[:, None] * [0, 0.5, 1, 1])[used]
        if shape.weight is None:
            # A family's hazard is a power of the distance from its pole.
            gaps = np.abs(places[:, None] - getattr(basis, "poles", [])).min(axis=1, initial=np.inf)
            weights = _FIRMNESS * np.minimum(widths[panel], gaps)
        else:
            weights = self.guide.frame[1] * np.sqrt(self._shares(places))
        signs = np.where(a[panel] < (np.inf if shape.turn is None else shape.turn), *(shape.signs * 2)[:2])
        signs = signs * (len(shape.signs) == 1 or shape.turn is not None)
        way = -1 if self.link.is_log else 1
        return HazardSlopes(
            shape,
            places,
            split,
            weights,
            *signed_limits(signs),
            heights=padded(heights),
            slopes=padded(way * slopes),
            bends=padded(way * bends[used]),
            widths=widths[panel],
            bare=role == 3,
            floors=None if self.link.is_log else 1e-6 * np.exp(self.guide.tempered(places)),
        )

    def _bound(self, bound: records.CurveBound, points: Array, nodes: Array, padded: Any) -> Iterator[Ratios]:
        """Limits on the log hazard, or on the log odds of the cdf."""
        split, rows = np.searchsorted(nodes, points, "right"), None
        if bound.of == "hazard":  # from both sides of a step in the density or in the bound
            breaks = np.concatenate(
                [self.basis.breaks(0), [atom.at for atom in self.facts.atoms], points[-1:]]
            )
            ends = points[1:][np.isin(points[1:], breaks)]
            rows = np.vstack([self.basis.rows(points[:-1], 0, "right"), self.basis.rows(ends, 0, "left")])
            split = np.append(split[:-1], np.searchsorted(nodes, ends))
            points = np.append(np.nextafter(points[:-1], np.inf), np.nextafter(ends, -np.inf))
        with np.errstate(divide="ignore", over="ignore"):
            heights = np.clip(bound.height(points[:, None]), 0, np.inf if bound.of == "hazard" else 1)
            limits = np.log(heights) if bound.of == "hazard" else logit(heights)
        is_floor = bound.is_floor != (bound.of == "sf")
        limits = limits * (-1 if bound.of == "sf" else 1)
        # An infinite limit is void, or is rounding's doing, or is for the audit to refuse.
        kept = (np.abs(limits) < 600) & (split < len(nodes)) & ((split > 0) | (rows is not None))
        if bound.of != "hazard":
            kept &= 1 - heights > 1e-13
        if kept.any():
            weights = np.full(kept.sum(), _FIRMNESS)
            if bound.weight is not None:
                spread = 1.0 if bound.of == "hazard" else heights[kept] * (1 - heights[kept])
                weights = np.sqrt(self._shares(points[kept]) * spread)
            limits = weights * limits[kept] + (weights * self.repairs.margin - SLACK) * (
                1 if is_floor else -1
            )
            lower, upper = (limits, limits + np.inf) if is_floor else (limits - np.inf, limits)
            yield Ratios(
                bound,
                points[kept],
                split[kept],
                weights,
                lower,
                upper,
                None if rows is None else padded(rows[kept]),
            )


def signed_limits(signs: Array) -> tuple[Array, Array]:
    """The limits of rows that must have these signs; none where the sign is 0."""
    return np.where(signs > 0, -SLACK, -np.inf), np.where(signs < 0, SLACK, np.inf)


def along(facts: Facts) -> list[records.HazardShape | records.CurveBound]:
    """The facts about the hazard and the cdf."""
    return [*facts.hazards, *facts.curves]
