"""Penalised log-splines, averaged over their smoothing weight by Laplace's approximation to the evidence.

A large weight on third derivatives leaves a normal, cut to the support. On second derivatives it leaves an
exponential or a uniform.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.linalg import lapack

from episplines.constraints.region import SupportRegion
from episplines.inputs import Array
from episplines.numerics.cubature import Rule, product_rule
from episplines.pilots.fading import ramp
from episplines.pilots.plane.candidate import Candidate
from episplines.pilots.plane.meshing import graded
from episplines.pilots.plane.prior import Shapes
from episplines.pilots.plane.strays import Bulk
from episplines.splines.mesh import Mesh
from episplines.splines.plane import PlaneBasis, gram_of
from episplines.splines.product_design import ProductDesign
from episplines.splines.surface import Surface

_WEIGHTS = 20 * 0.15 ** np.arange(15)
_OUTSIDE_SLOPE = 3.0
_LOST_CAUSE = 1.5, 3.0
"""Nats below the best evidence so far, between which the search along the weights fades out."""


@dataclass(frozen=True, eq=False)
class _LogSpline:
    """exp(-spline), falling steadily beyond its mesh, with its probabilities at a rule's points."""

    spline: Surface
    rule: Rule
    masses: Array

    def logpdf(self, x: Array) -> Array:
        basis = self.spline.basis
        u, ends = basis.frame.to_frame(x), np.transpose([line.landmarks[[0, -1]] for line in basis.lines])
        beyond = np.abs(u - np.clip(u, *ends)) @ np.full(2, _OUTSIDE_SLOPE)
        return np.log(basis.frame.area) - self.spline.in_frame(u) - beyond

    def nodes(self) -> tuple[Array, Array]:
        return self.spline.basis.frame.to_user(self.rule.points), self.masses


def _basis(bulk: Bulk, area: SupportRegion) -> PlaneBasis:
    """Cubics on a box around the data, with cells that are narrow where the data crowd."""
    cells, margin = int(np.clip(3.5 * bulk.size**0.17, 4, 26)), 1.2 + 4 / np.sqrt(bulk.size)
    u = bulk.frame.to_frame(bulk.outline)
    corners = 1.1 * np.array([u.min(axis=0), u.max(axis=0)]) + [[-margin], [margin]]
    corners[:, 0] = np.clip(corners[:, 0], *np.array(bulk.frame.box(area.lower, area.upper))[:, 0])
    # The second axis is sheared, so its bounds count only above that stretch of the first.
    lower, upper = area.lower.copy(), area.upper.copy()
    lower[0], upper[0] = bulk.frame.to_user(corners)[:, 0]
    corners = np.clip(corners, *bulk.frame.box(lower, upper))
    first, second = (Mesh(graded(corners[:, axis], cells, u[:, axis], bulk.counts)) for axis in (0, 1))
    return PlaneBasis((first, second), 3, frame=bulk.frame)


class _Likelihood:
    """The data's likelihood under exp(-s), in the Poisson form that leaves the mass free."""

    def __init__(self, bulk: Bulk, area: SupportRegion) -> None:
        self.basis = basis = _basis(bulk, area)
        frame, self.size = basis.frame, bulk.size
        edges = basis.meshes[0].breakpoints, basis.meshes[1].breakpoints
        count, borders = max(32 // basis.meshes[0].cells, 4), frame.lines(area.borders)
        rule, self.finer_rule = (
            product_rule(edges, nodes, borders, lambda u: area.allows(frame.to_user(u)))
            for nodes in (count, count + 2)
        )
        self._finer = ProductDesign(basis, self.finer_rule)
        self.design, self.weights = ProductDesign(basis, rule), rule.weights * self.size
        rows = basis.product_rows(frame.to_frame(bulk.points))
        self.total, self._own = rows.sparse().T @ bulk.counts, bulk.counts * bulk.own
        self._scatter = gram_of(rows, rows)(self._own)
        column, below = np.ogrid[: basis.size, : 3 * basis.shape[1] + 4]
        self._within = column + below < basis.size
        self._band = (column * (basis.size + 1) + below) * self._within
        """Where LAPACK's lower band lies in a Gram matrix of cubics."""

    def masses(self, x: Array) -> Array:
        """The masses on a finer rule than the fit could exploit."""
        return self.finer_rule.weights * np.exp(np.minimum(-self._finer.apply(x), 300))

    def cost(self, x: Array, penalty: Array) -> tuple[float, Array]:
        masses = self.weights * np.exp(np.minimum(-self.design.apply(x), 300))
        return self.total @ x + masses.sum() + x @ penalty @ x / 2, masses

    def maximise(self, x: Array, penalty: Array) -> tuple[Array, float, Array]:
        """The posterior's mode, the cost there and the banded Cholesky factor of its Hessian."""
        (cost, masses), banded = self.cost(x, penalty), penalty.take(self._band)
        for _ in range(60):
            gradient = self.total - self.design.pull(masses) + penalty @ x
            hessian = (self.design.gram(masses).take(self._band) + banded).T
            hessian[0] *= 1 + 1e-11
            factor = lapack.dpbtrf(hessian, lower=True, overwrite_ab=True)[0]
            step = lapack.dpbtrs(factor, gradient, lower=True)[0]
            for share in 0.4 ** np.arange(25):
                trial = self.cost(x - share * step, penalty)
                if trial[0] <= cost:
                    x, (cost, masses) = x - share * step, trial
                    break
            if not gradient @ step > 0.01:
                break
        return x, cost, factor

    def optimism(self, factor: Array) -> float:
        """What leaving each observation out in turn would take from the log-likelihood, to first order."""
        root = np.zeros(self._scatter.shape)
        root.ravel()[self._band[self._within]] = factor.T[self._within]
        inverse = lapack.dpotri(root.T, lower=True, overwrite_c=True)[0]  # its lower triangle
        trace = 2 * np.vdot(inverse.T, self._scatter) - inverse.diagonal() @ self._scatter.diagonal()
        return float(trace - self._own.sum() / self.size)


def smooth_candidates(bulk: Bulk, area: SupportRegion, shapes: Shapes) -> Iterator[Candidate]:
    """The smooth surface; and between two near borders, where it can have finite mass, the flat one."""
    likelihood, borders = _Likelihood(bulk, area), bulk.frame.lines(area.borders)
    near = np.sum(1 - ramp(np.abs(borders[:, 2]) / np.hypot(*borders[:, :2].T), 3, 5))
    for kind, derivative, share in (("a smooth surface", 3, 1.0), ("a flat surface", 2, ramp(near, 1, 2))):
        if not share:
            continue
        weights, modes, factors, evidences, trust = _path(likelihood, derivative)
        if not len(modes):
            continue
        shares = trust * np.exp(evidences - np.max(evidences))
        shares *= ramp(shares / shares.max(), 0.05, 0.15)
        shares /= shares.sum()
        optimism = sum(part * likelihood.optimism(f) for part, f in zip(shares, factors, strict=True) if part)
        sharp = shares @ modes
        x = sharp * bulk.size / (bulk.size + shapes.surface_widening)
        masses = likelihood.masses(x)
        x += np.log(masses.sum())
        gain = likelihood.total @ (x - sharp) - bulk.size * np.log(likelihood.masses(sharp).sum())
        fitted = bulk.size * np.log(bulk.frame.area) - likelihood.total @ x
        part = _LogSpline(Surface(likelihood.basis, x), likelihood.finer_rule, masses / masses.sum())
        smoothing = float(np.exp(shares @ np.log(weights)) / 2)
        yield Candidate(kind, part, fitted, optimism - gain, share * trust[0], smoothing)


def _path(likelihood: _Likelihood, derivative: int) -> list[Array]:
    """For falling weights: each with its mode, Cholesky factor, evidence, and how far it is to be trusted."""
    basis, size, found = likelihood.basis, likelihood.size, []
    roughness, rank = basis.roughness_matrix(derivative), basis.size - comb(derivative + 1, 2)
    x = np.add.outer(*(np.hypot(line.space.greville, 1) for line in basis.lines)).ravel()
    weights, trust, best = _WEIGHTS * max(size / 1000, 1) * 20 ** (3 - derivative), 1.0, -np.inf
    for weight in weights[weights > 3 / size**2]:  # with less, a few points would each get a spike
        x, cost, factor = likelihood.maximise(x, weight * roughness)
        evidence = rank / 2 * np.log(weight) - cost - np.log(np.abs(factor[0]) + 1e-300).sum()
        trust *= 1 - ramp(np.abs(np.log(likelihood.masses(x).sum() + 1e-300)) / (0.05 + 0.5 / size), 0.5, 1)
        if not (trust > 0 and np.isfinite(evidence)):
            break
        found.append((weight, x, factor, evidence, trust))
        best = max(best, evidence)
        if not (trust := trust * (1 - ramp(best - evidence, *_LOST_CAUSE))):
            break
    return [np.array([row[column] for row in found]) for column in range(5)]
