"""The classical one-peak families, all as cases of one kernel.

The kernel is Prentice's log-F density, exp(a z) / (1 + exp(z) a / b)^(a + b) with z = (u - location)
/ scale. Its two shapes set the slopes of its tails. In u = x it runs from the normal to the logistic,
Laplace and Gumbel densities; in log x it gives the gamma, Weibull, lognormal and Pareto; in logit x
the beta. Bending z to 2 asinh(z) gives Student's t, and the skew t of Jones and Faddy;
bending it to 2 sinh(z) gives a flat top between steep sides.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, expit, logit

from episplines.inputs import Array
from episplines.pilots.line.coordinates import Coordinate
from episplines.pilots.line.laplace import Evaluation, Posterior, approximate
from episplines.pilots.line.learned import with_variants
from episplines.pilots.line.likelihood import Likelihood

LIMIT = 1e5  # a shape so large that it stands for infinity
WIDE = 2.0  # prior deviation of a location (in the family's own widths) and of a log scale
LOG_ODDS = np.linspace(-16, 16, 65)  # where the kernels' quantiles are tabulated

# Directions in which (shift, log scale, log a, log b) may vary.
SHIFT, SCALE, A, B = np.eye(4)
FREE_SCALE = WIDE * SCALE
FIXED = 0 * SCALE

# Each bend of z, and its derivative.
BENDS = {
    1: (lambda z: 2 * np.arcsinh(z), lambda z: 2 / np.hypot(1, z)),
    -1: (lambda z: 2 * np.sinh(z.clip(-30, 30)), lambda z: 2 * np.cosh(z.clip(-30, 30)) * (np.abs(z) < 30)),
}


class Family(NamedTuple):
    """A set of kernels: where its shapes are centred, and the prior deviations from there.

    A family that is its own mirror image has its lopsided freedom third, as the design expects.
    """

    name: str
    a: float
    b: float
    freedoms: tuple[Array, ...] = (FREE_SCALE,)
    scale: float = 0.0  # zero: matched to the sample
    bend: int = 0  # 1 for asinh, which makes the tails heavy; -1 for sinh, which makes them light
    pinned: bool = False  # the location is log(a / b), as for a beta density
    sharpens: bool = False  # the first freedom stands in for the scale


_EITHER_WAY = A + B + SCALE
_FROM_AN_EDGE = [
    Family("exponential", 1, LIMIT, (), 1),
    Family("exponential power", 0.5, LIMIT, (0.6 * (SCALE + A),), 0.5),
    Family("Pareto", 1, 2.5, (0.8 * B,), 1),
    Family("gamma", 3, LIMIT, (1.5 * A,), 1, sharpens=True),
    Family("lognormal", LIMIT, LIMIT),
]
_BETWEEN_EDGES = [
    Family("uniform", 1, 1, (), 1, pinned=True),
    Family("beta", 2, 2, (A + B, FIXED, 0.6 * (A - B)), 1, pinned=True, sharpens=True),
]
FAMILIES = {
    "x": [
        Family("normal", LIMIT, LIMIT),
        Family("Laplace", 0.05, 0.05),
        Family("log-F", 2, 2, (FREE_SCALE, _EITHER_WAY, A - B)),
        Family("Student t", 2.5, 2.5, (FREE_SCALE, 0.6 * (A + B + SCALE / 2)), bend=1),
        Family("skew t", 1.5, 1.5, (FREE_SCALE, 0.6 * (A + B + SCALE / 2), 0.4 * (A - B)), bend=1),
        Family("flat-topped", 0.2, 0.2, (FREE_SCALE, A + B + 0.3 * SCALE), bend=-1),
    ],
    "outward": [Family("Gumbel", LIMIT, 1)],
    "bound": [
        *_FROM_AN_EDGE,
        Family("half-normal", 0.5, LIMIT, (), 0.5),
        Family("Weibull", 1, LIMIT),
        Family("generalised beta prime", 2, 2, (FREE_SCALE, A + SCALE / 2, B + SCALE / 2)),
        Family("inverse gamma", LIMIT, 2, (FREE_SCALE, B + SCALE / 2)),
    ],
    "edge": _FROM_AN_EDGE,
    "bounds": [
        *_BETWEEN_EDGES,
        Family("logit-F", 1.5, 1.5, (FREE_SCALE, 0.7 * _EITHER_WAY, 0.7 * (A - B))),
        Family("logit-normal", LIMIT, LIMIT),
    ],
    "bound and edge": _BETWEEN_EDGES,
    "edges": _BETWEEN_EDGES,
    "angle": [Family("uniform", 1e-9, 1e-9, (), 1, pinned=True)],
}


@dataclass(frozen=True, eq=False)
class Families:
    """Families on the grid, a row each: natural parameters = centres + parameters @ loadings."""

    members: list[Family]
    tags: list[tuple[str, ...]]
    offsets: Array
    log_slopes: Array
    bends: Array
    centres: Array
    loadings: Array

    def name(self, row: int) -> str:
        """What the report calls a family."""
        return self.members[row].name

    def evaluate(self, parameters: Array, rows: Array) -> Evaluation:
        """Log densities, and their derivatives on demand."""
        loadings, bends = self.loadings.take(rows, 0), self.bends[rows]
        natural = self.centres.take(rows, 0) + (parameters[:, None] @ loadings)[:, 0]
        scale, a, b = np.exp(natural.T[1:, :, None])
        scaled = self.offsets.take(rows, 0) / scale
        z = scaled + natural[:, :1]
        bent = [(at, z[at], *BENDS[way]) for way in BENDS if len(at := (bends == way).nonzero()[0])]
        for at, straight, bend, _ in bent:
            z[at] = bend(straight)
        odds = z + np.log(a / b)
        lesser = np.exp(np.maximum(-np.abs(odds), -40))
        softplus = np.maximum(odds, 0) + np.log1p(lesser)
        rising, falling = a * (z - softplus), b * softplus

        def scores() -> Array:
            pull = (a + b) * np.maximum(lesser, odds > 0) / (1 + lesser)
            slope = a - pull
            for at, straight, _, rate in bent:
                slope[at] *= rate(straight)
            return loadings @ np.array([slope, -slope * scaled, rising - pull, pull - falling]).swapaxes(0, 1)

        return rising - falling + self.log_slopes.take(rows, 0), scores


class _Table(NamedTuple):
    """What does not depend on the sample, for the families of some kinds of coordinate."""

    members: list[Family]
    tags: list[tuple[str, ...]]
    owners: Array
    quantiles: Array
    widths: Array
    loadings: Array
    columns: Array


@cache
def _table(kinds: tuple[str, ...], cases: tuple[str, ...]) -> _Table:
    members = [family for kind in kinds for family in FAMILIES[kind]]
    owners = np.repeat(np.arange(len(kinds)), [len(FAMILIES[kind]) for kind in kinds])
    quantiles = np.array([_quantiles(max(f.a, 0.05), max(f.b, 0.05), f.bend) for f in members])
    loadings = np.zeros((len(members), 4, 4))
    for row, family in enumerate(members):
        loadings[row, 1 : 1 + len(family.freedoms)] = np.reshape(family.freedoms, (-1, 4))
        loadings[row, :, 0] = family.pinned * loadings[row] @ (B - A)
    columns = np.array([(np.log(f.a), np.log(f.b), f.scale, f.bend, f.pinned, f.sharpens) for f in members]).T
    widths = (quantiles[:, LOG_ODDS == 1.5] - quantiles[:, LOG_ODDS == -1.5])[:, 0] / 1.8
    tags = [
        with_variants(kind, *(f"{kind}: {family.name}{case}" for case in ("", *cases)))
        for kind in kinds
        for family in FAMILIES[kind]
    ]
    return _Table(members, tags, owners, quantiles, widths, loadings, columns)


@cache
def _quantiles(a: float, b: float, bend: int) -> Array:
    z = np.log(betaincinv(a, b, expit(LOG_ODDS)) / betaincinv(b, a, expit(-LOG_ODDS)) * b / a)
    return z if not bend else np.sinh(z / 2) if bend > 0 else np.arcsinh(z / 2)


def fit_families(
    coordinates: list[Coordinate], likelihood: Likelihood, cases: tuple[str, ...] = ()
) -> Posterior:
    """The posterior of each family, whose prior is centred on the line through its probability plot.

    The scale acts about the middle of what was seen. However heavy the censoring, the data then
    decide the shift and the scale almost separately, and their posterior is close to normal. `cases` name
    what the stated shapes say, for the constants that depend on it.
    """
    table = _table(tuple(coordinate.kind for coordinate in coordinates), cases)
    log_a, log_b, scale, bends, pinned, sharpens = table.columns
    values, log_slopes = np.array([(c.values, c.log_slope) for c in coordinates]).swapaxes(0, 1)[
        :, table.owners
    ]
    levels, rough = likelihood.levels, likelihood.rough
    # The probability plots read the kernels' quantiles backward where the coordinate falls.
    quantiles = np.where(values[:, -1:] < values[:, :1], table.quantiles[:, ::-1], table.quantiles)
    part, cell = np.modf((logit(levels).clip(-15.9, 15.9) - LOG_ODDS[0]) / (LOG_ODDS[1] - LOG_ODDS[0]))
    below, above = (quantiles.take(cell.astype(int) + step, 1) for step in (0, 1))
    z = below + part * (above - below)
    central, contrast = rough * levels * (1 - levels), rough * (levels - rough @ levels)
    central /= central.sum()
    middle, shift = values @ central, z @ central
    matched = np.abs((values @ contrast) / (z @ contrast)) + 1e-300  # an angle is not monotone
    start = np.zeros((len(values), 4))
    start[:, 1] = (-1.5 * sharpens * np.log(matched)).clip(-2, 4)
    start[:, 1] += 0.15 * (bends < 0)  # steep sides are quickly drawn in, but slowly pushed out
    start[:, 3] = pinned * sharpens * middle.clip(-4, 4) / 1.2
    scale = np.where(scale, scale, matched)
    loadings = table.loadings.copy()
    loadings[:, 0, 0] = (1 - pinned) * WIDE * table.widths * np.maximum(matched / scale, 1)
    centres = np.array([np.where(pinned, log_b - log_a, shift), np.log(scale), log_a, log_b]).T
    used = [coordinates[owner] for owner in table.owners.tolist()]
    tags = [own + c.tags for c, own in zip(used, table.tags, strict=True)]
    log_priors = likelihood.log_priors(tags) + [c.log_prior for c in used]
    offsets = values - (middle * (1 - pinned))[:, None]
    families = Families(table.members, tags, offsets, log_slopes, bends, centres, loadings)
    return approximate(families, start, log_priors, likelihood, reach=0.7)
