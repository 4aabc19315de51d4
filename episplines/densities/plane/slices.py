"""The marginal and conditional distributions of a 2-D density."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import chebyshev

from episplines.densities.plane.joint import Joint
from episplines.densities.univariate import Univariate
from episplines.errors import InputError
from episplines.inputs import Array, in_chunks
from episplines.numerics.quadrature import TO_CHEBYSHEV, gauss, resolve

_SPREAD = np.sinh(np.linspace(-4, 4, 17))


def _crossings(joint: Joint, axis: int, offsets: Array) -> Array:
    """Where the lines on which `axis` is fixed meet the panels' edges and the area's, in order: (m, k).

    Both coordinates are measured from the frame's centre.
    """
    frame, other = joint.spline.basis.frame, 1 - axis
    borders = joint.area.cuts(other) - frame.centre[other]
    cuts = [np.tile(borders[np.isfinite(borders)], (len(offsets), 1))]
    for wall in joint.area.walls:
        if wall[other]:
            cuts.append((wall[2] - wall[:2] @ frame.centre - wall[axis] * offsets[:, None]) / wall[other])
    for edges, row in zip(joint.edges, frame.matrix, strict=True):
        if row[other]:
            cuts.append((edges - row[axis] * offsets[:, None]) / row[other])
    return np.sort(np.clip(np.hstack(cuts), borders[0], borders[-1]), axis=1)


class Conditional(Univariate):
    """The other coordinate of `joint`, given that `axis` equals `value`."""

    def __init__(self, joint: Joint, axis: int, value: float) -> None:
        self.joint, self.axis, self.value = joint, axis, value
        self.labels = (joint.axis_names[1 - axis],)
        centre = joint.spline.basis.frame.centre
        marks = np.unique(_crossings(joint, axis, np.array([value - centre[axis]])) + centre[1 - axis])
        self._landmarks, self._log_total = np.unique(np.clip(marks, *self.support())), 0.0
        if len(self._landmarks) > 1:
            self._add_peak()
        self._log_total = self._logpdf(gauss(self._landmarks, 3)[0]).max(initial=-np.inf)
        if self._log_total == -np.inf:
            raise InputError(f"the density is zero wherever {joint.axis_names[axis]} is {value:g}")
        self._log_total += np.log(resolve(self.pdf, self.panel_edges(), 1e-13).integrals[0])

    def _add_peak(self) -> None:
        """Given a far value, the slice's mass may lie beyond the panels, or be lost in a wide one."""
        marks = self._landmarks
        reach = np.ptp(marks) * 2.0 ** np.arange(40)
        x = np.unique(np.clip([*marks, *(marks[0] - reach), *(marks[-1] + reach)], *self.support()))
        for _ in range(40):
            values = self._logpdf(x)
            around = np.clip(np.argmax(values) + np.array([-1, 1]), 0, len(x) - 1)
            if not values[around].min() < values.max() - 2:
                break
            x = np.linspace(x[around[0]], x[around[1]], 9)
            self._landmarks = np.union1d(self._landmarks, x)

    def _logpdf(self, points: Array) -> Array:
        pairs = np.full((len(points), 2), self.value)
        pairs[:, 1 - self.axis] = points
        return self.joint.logpdf(pairs) - self._log_total

    def support(self) -> tuple[float, float]:
        area, other = self.joint.area, 1 - self.axis
        lower, upper = float(area.lower[other]), float(area.upper[other])
        for wall in area.walls:
            if wall[other]:
                end = float((wall[2] - wall[self.axis] * self.value) / wall[other])
                lower, upper = (lower, min(upper, end)) if wall[other] > 0 else (max(lower, end), upper)
        return lower, upper

    def landmarks(self) -> Array:
        return self._landmarks


class Marginal(Univariate):
    """One coordinate of `joint`. Its density is integrated once, and kept as polynomials on panels."""

    def __init__(self, joint: Joint, axis: int) -> None:
        frame = joint.spline.basis.frame
        self._support = float(joint.area.lower[axis]), float(joint.area.upper[axis])
        self._centre = frame.centre[axis]
        corners = np.array([edges[[0, -1]] for edges in joint.edges]) * frame.inverse[axis, :, None]
        borders = joint.area.cuts(axis) - self._centre
        marks = [np.sort(corners).sum(axis=0), borders]
        if frame.inverse[axis].all():
            marks.append(joint.mean()[axis] - self._centre + joint.std()[axis] * _SPREAD)
        else:
            along = int(np.flatnonzero(frame.inverse[axis])[0])
            marks.append(joint.edges[along] * frame.inverse[axis, along])
        edges = np.unique(np.clip(np.concatenate(marks), *np.clip(marks[0], borders[0], borders[-1])))
        table = resolve(lambda at: in_chunks(lambda part: _across(joint, axis, part), at, 64), edges, 1e-9)
        values = table.values[0] / table.integrals[0]
        # The log keeps the digits of a far tail, but cannot follow a density down to zero.
        logs, plain = np.log(np.maximum(values, 1e-305)) @ TO_CHEBYSHEV, values @ TO_CHEBYSHEV
        errors = np.abs(logs[:, -2:]).sum(axis=1) * values.max(axis=1) * np.diff(table.edges)
        self._logged = values.any(axis=1) & (errors < 1e-9)
        self._edges, self._terms = table.edges, np.where(self._logged[:, None], logs, plain).T
        alive = np.flatnonzero(values.min(axis=1) > 1e-250)[[0, -1]]
        self._last = self._edges[alive + np.array([0, 1])]
        self._heights = np.log(values[alive, [0, -1]])
        self._decay = np.maximum(np.log(values.max()) - self._heights, 1) / np.ptp(self._last) * 2
        self._open = np.abs(borders[[0, -1]] - self._last) > 1e-6 * np.ptp(self._last)
        self._open &= self._heights < np.log(values.max()) - 25

    def _logpdf(self, points: Array) -> Array:
        at = points - self._centre
        panel = np.searchsorted(self._edges[1:-1], at)
        t = np.clip(2 * (at - self._edges[panel]) / np.diff(self._edges)[panel] - 1, -1, 1)
        values = chebyshev.chebval(t, self._terms[:, panel], tensor=False)
        with np.errstate(divide="ignore"):
            values = np.where(self._logged[panel], values, np.log(np.maximum(values, 0)))
        for side in np.flatnonzero(self._open):  # past the table there is no mass to speak of, only a slope
            beyond = (2 * side - 1) * (at - self._last[side])
            values = np.where(beyond > 0, self._heights[side] - self._decay[side] * beyond, values)
        return np.where((points >= self._support[0]) & (points <= self._support[1]), values, -np.inf)

    def support(self) -> tuple[float, float]:
        return self._support

    def landmarks(self) -> Array:
        return self._edges + self._centre


def _across(joint: Joint, axis: int, offsets: Array) -> Array:
    """The density's integral along each line on which `axis` is fixed."""
    frame, cuts = joint.spline.basis.frame, _crossings(joint, axis, offsets)

    def points(row: Array, other: Array) -> Array:
        return np.column_stack([offsets[row], other][:: 1 - 2 * axis])

    row, piece = np.nonzero(np.diff(cuts) > 0)
    starts, widths = cuts[row, piece], np.diff(cuts)[row, piece]
    middles = points(row, starts + widths / 2)
    u, (first, second) = middles @ frame.matrix.T, joint.edges
    kept = joint.area.allows(middles + frame.centre)
    kept &= np.all((u >= [first[0], second[0]]) & (u <= [first[-1], second[-1]]), axis=1)
    nodes, weights = gauss(np.array([0.0, 1.0]), 8)
    at = points(row[kept].repeat(len(nodes)), (starts[kept, None] + widths[kept, None] * nodes).ravel())
    values = np.exp(joint.log_in_frame(at @ frame.matrix.T)).reshape(-1, len(nodes))
    return np.bincount(row[kept], values @ weights * widths[kept], len(offsets))
