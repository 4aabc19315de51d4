"""The audit's own quadrature in two dimensions, and the lines along which it checks shapes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from episplines.constraints import records
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Payoff, Rank, Share
from episplines.constraints.region import SupportRegion
from episplines.densities.audit import Line, Survey
from episplines.densities.plane.density import PlaneDensity
from episplines.densities.plane.panels import Integrand, Panels, weighted
from episplines.inputs import Array
from episplines.numerics.cubature import NO_LINES, Pair, grid_points, product_rule, refine, with_upright_lines
from episplines.numerics.frame import Frame
from episplines.numerics.quadrature import EPS, gauss

_NODES, _TOLERANCE = 8, 1e-10
_RARE = 1e-3
_STRIDE = 37
_STEPS = np.unique(np.rint(64 * np.sinh(np.linspace(-9, 9, 401))))
"""Whole numbers of steps along a line: close in the middle, then out to thousands of deviations."""


def _followed(facts: Facts) -> list[records.StatisticBound]:
    """Those whose functions need panels of their own, beyond the cuts along their kinks.

    The density's serve a probability that is not rare, and a payoff's serve those with lower strikes.
    """
    payoffs = [bound.kind for bound in facts.statistics if isinstance(bound.kind, Payoff)]
    rarest = {kind.coefficients: kind for kind in sorted(payoffs, key=lambda kind: kind.strike)}.values()

    def is_served(bound: records.StatisticBound) -> bool:
        if isinstance(bound.kind, Share | Rank):
            return all(_RARE < limit < 1 - _RARE for limit in (bound.lower, bound.upper) if 0 < limit < 1)
        return isinstance(bound.kind, Payoff) and bound.kind not in rarest

    return [bound for bound in facts.statistics if bound.function and not is_served(bound)]


def panels_for(density: PlaneDensity, facts: Facts) -> Panels:
    """Panels that resolve the density together with every integral fact's function."""

    def centred(function: Any) -> Integrand:
        level = np.nan_to_num(function(density.peak_on_mesh[None]), posinf=0, neginf=0)
        return weighted(lambda points: function(points) - level)

    def term_of(divergence: records.DivergenceBound) -> Integrand:
        return lambda points, log_density: divergence.term(points, log_density)[0]

    integrands = [centred(bound.function) for bound in _followed(facts) if bound.function]
    integrands += [term_of(divergence) for divergence in facts.divergences]
    kinks = np.concatenate([NO_LINES, *(bound.kinks for bound in facts.statistics)])
    return Panels(density.spline, density.is_log, density.area, integrands, kinks, bool(facts.informations))


def survey_plane(density: PlaneDensity, facts: Facts) -> Survey:
    """A survey of the density as users evaluate it, on other nodes than any solver's."""
    panels, frame = panels_for(density, facts), density.spline.basis.frame
    is_plain = not (panels.integrands or len(panels.kinks) or panels.with_information)
    nodes = density.nodes if is_plain else density.nodes_for(panels, panels.edges(_NODES, _TOLERANCE))
    points, probabilities = frame.to_user(nodes.points), nodes.probabilities * nodes.mass
    # A grid is evaluated by a quicker route than users' points, so some of it is done again by theirs.
    probabilities[::_STRIDE] *= np.exp(density.logpdf(points[::_STRIDE]) - nodes.log_density[::_STRIDE])
    elsewhere: dict[records.Fact, float] = {
        bound: np.inf for index, bound in enumerate(_followed(facts)) if panels.diverges[index]
    }
    elsewhere |= {near: outside_area(near, density.area, frame) for near in facts.divergences}
    noise = 16 * EPS * float(np.max(np.abs(frame.matrix) @ np.abs(frame.centre)))
    lines = _lines(density, facts)
    return Survey(points, probabilities, lines, noise, density.score, elsewhere)


def outside_area(divergence: records.DivergenceBound, area: SupportRegion, frame: Frame) -> float:
    """The integral of a divergence's term where the density is zero."""
    if not len(area.borders):
        return 0.0

    def term(u: Array) -> Array:
        return divergence.term(frame.to_user(u), np.full(len(u), -np.inf))[0]

    def on_panels(edges: Pair) -> Array:
        axes = gauss(edges[0], _NODES)[0], gauss(edges[1], _NODES)[0]
        return np.minimum(term(grid_points(axes)), 1e200).reshape(1, len(axes[0]), -1)

    lines, wide = frame.lines(area.borders), np.sinh(np.linspace(-9, 9, 21))
    edges = refine(on_panels, with_upright_lines((wide, wide), lines), _NODES, _TOLERANCE)
    rule = product_rule(edges, _NODES, lines, lambda u: ~area.allows(frame.to_user(u)))
    return float(rule.weights @ term(rule.points)) / frame.area


def _lines(density: PlaneDensity, facts: Facts) -> Iterator[Line]:
    """Lines parallel to the axes of x, and slanted ones that fan out evenly in the spline's frame."""
    basis = density.spline.basis
    frame, count = basis.frame, 24 if facts.envelopes else 5
    shares = (np.arange(count) + 0.4) / count
    u, v = (np.quantile(line.landmarks, shares) for line in basis.lines)
    angles = np.pi * (np.arange(2 * count) + 0.3) / (2 * count)
    origins = frame.to_user(np.column_stack([u, v]))
    slanted = np.column_stack([np.cos(angles), np.sin(angles)]) @ frame.inverse.T
    upright = np.diag(1 / np.linalg.norm(frame.matrix, axis=0))
    pairs = [(origin, step) for origin in (*origins, density.peak_on_mesh) for step in upright]
    pairs += zip(
        frame.to_user(grid_points((u, v))[np.arange(2 * count) * 7 % count**2]), slanted, strict=True
    )
    # Origins and steps on the lattice of floats keep a line straight where the data lie far from zero.
    grain = 4 * np.spacing(np.abs(frame.centre) + np.abs(origins).max(axis=0))
    for origin, direction in pairs:
        step = np.rint(direction / 64 / grain) * grain
        if step.any():
            length = np.hypot(*step)
            yield Line(np.rint(origin / grain) * grain, step / length, _STEPS * length)
