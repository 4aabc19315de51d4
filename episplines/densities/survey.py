"""The audit's own adaptive quadrature in one dimension."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from episplines.constraints import records
from episplines.constraints.admissible.line import fact_landmarks
from episplines.constraints.facts import Facts
from episplines.constraints.kinds import Payoff
from episplines.densities.audit import Line, Survey
from episplines.densities.univariate import Univariate
from episplines.inputs import Array
from episplines.numerics.quadrature import EPS, cover, gauss, remainders, resolve
from episplines.numerics.vectors import distinct

_TOLERANCE = 1e-10


def survey_line(
    density: Univariate, facts: Facts, score: Callable[[Array], Array] | None = None
) -> tuple[Survey, Array]:
    """A survey that resolves the density times every fact's function, and the panels' edges that it took."""
    marks = fact_landmarks(facts)
    edges = density.panel_edges(marks)
    statistics = _representatives(facts.statistics)
    integral_facts: list[records.Fact] = [*statistics, *facts.informations, *facts.divergences]
    # A statistic's influence depends on the density as a whole, so rough nodes go along with every call.
    if facts.statistics:
        anchors, anchor_weights = gauss(edges, 3)
        anchor_weights = anchor_weights * density.pdf(anchors)
        anchors, anchor_weights = anchors[anchor_weights > 0], anchor_weights[anchor_weights > 0]
    reach = edges[3 * len(edges) // 4] - edges[(len(edges) - 1) // 4]

    def integrands(x: Array) -> Array:
        log_density = density.logpdf(x)
        values = np.zeros((1 + len(integral_facts) + len(facts.envelopes) + len(facts.curves), len(x)))
        values[0] = np.exp(log_density)
        if len(values) == 1:
            return values
        alive, allowed = values[0] > 0, facts.allows(x[:, None])
        points, pdf, rows = x[alive, None], values[0, alive], iter(values[1:])
        with np.errstate(over="ignore", invalid="ignore"):
            for statistic in statistics:
                next(rows)[alive] = pdf * _influence(statistic, points, anchors, anchor_weights)
            for _ in facts.informations:
                assert score
                next(rows)[alive] = pdf * score(points)[:, 0] ** 2
            for divergence in facts.divergences:
                next(rows)[allowed] = divergence.term(x[allowed, None], log_density[allowed])[0]
            for envelope in facts.envelopes:
                next(rows)[alive] = np.clip(envelope.height(points), 0, 2 * pdf)
            for curve in facts.curves:  # so that nodes close in on its steps
                next(rows)[alive] = pdf * np.arctan(
                    curve.height(points) * (reach if curve.of == "hazard" else 1)
                )
        return values

    panels = resolve(integrands, edges, _TOLERANCE)
    unseen = np.zeros(len(integral_facts))
    if integral_facts:
        for start, last_edge in density.open_tails(edges, marks):
            unseen += np.abs(remainders(integrands, start, last_edge)[1 : 1 + len(unseen)])
    elsewhere = dict(zip(integral_facts, unseen.tolist(), strict=True))
    x = panels.nodes.ravel()
    line = Line(np.zeros(1), np.ones(1), distinct(x))
    probabilities = (panels.weights * panels.values[0]).ravel()
    for divergence in facts.divergences:  # its term goes on where the density has underflowed, or is zero
        terms = (panels.weights * panels.values[1 + integral_facts.index(divergence)]).ravel()
        elsewhere[divergence] += terms[probabilities == 0].sum() + outside_support(divergence, facts, edges)
    return Survey(x[:, None], probabilities, [line], float(panels.noise[0]), score, elsewhere), panels.edges


def _representatives(statistics: Sequence[records.StatisticBound]) -> list[records.StatisticBound]:
    """Between the edges all payoffs are straight, so panels that resolve a spread of strikes resolve all."""
    payoffs = {
        bound: (bound.kind.coefficients, bound.kind.strike)
        for bound in statistics
        if isinstance(bound.kind, Payoff)
    }
    ranked, kept = sorted(payoffs, key=payoffs.__getitem__), []
    for _, run in groupby(ranked, lambda bound: payoffs[bound][0]):
        alike = list(run)[::-1]
        kept += alike[:: 1 + len(alike) // 16]
    return [bound for bound in statistics if bound not in payoffs] + kept


def _influence(statistic: records.StatisticBound, points: Array, anchors: Array, weights: Array) -> Array:
    if statistic.function:
        values = statistic.function(np.concatenate([anchors[weights.argmax(), None, None], points]))
        return values[1:] - values[0]
    together = np.concatenate([points, anchors[:, None]])
    probabilities = np.concatenate([np.zeros(len(points)), weights / weights.sum()])
    return statistic.measure(together, probabilities).influence[: len(points)]


def outside_support(divergence: records.DivergenceBound, facts: Facts, edges: Array) -> float:
    """The integral of a divergence's term where the facts make the density zero."""

    bounds = np.concatenate([facts.lower, facts.upper])
    if not facts.exclusions and np.isinf(bounds).all():
        return 0.0
    marks = np.concatenate(
        [np.quantile(edges, [0.25, 0.75]), bounds[np.isfinite(bounds)], fact_landmarks(facts)]
    )

    def term(x: Array) -> Array:
        values = divergence.term(x[:, None], np.full(len(x), -np.inf))[0]
        blur = 16 * EPS * (np.abs(x) + np.ptp(marks))  # a reference's own bound can round to just past ours
        return np.where(facts.allows((x - blur)[:, None]) | facts.allows((x + blur)[:, None]), 0.0, values)

    everywhere = cover(marks, -np.inf, np.inf, lambda x: np.log(term(x)))
    return float(resolve(term, everywhere, _TOLERANCE).integrals[0])
