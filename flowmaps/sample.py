"""Turning observations into points that a flow can fit: distinct, of full rank, and off the bounds.

A flow would spend itself on a spike at every tie, and sends a point on a bound to infinity.
"""

import numpy as np

from episplines.constraints.facts import Facts
from episplines.constraints.kinds import CentralProduct
from episplines.errors import InputError
from episplines.inputs import Array
from episplines.observations.cloud import Cloud as Sample
from flowmaps.columns.copula import imputed
from flowmaps.maps.flow import Cloud, Flow
from flowmaps.region import Region

_MOST_COPIES = 30_000
_LEAST_POINTS = 8


def prepare(
    sample: Sample, steps: Array, facts: Facts, region: Region, laws: Flow, rng: np.random.Generator
) -> Cloud:
    """Latent points in random order, with weights that add up to the effective size.

    `steps` are the widths to which the columns were rounded, and `laws` the maps of those with cells.
    """
    points, counts = sample.points, sample.counts
    widths = _widths(sample, steps, facts, region)
    if widths.any() or region.cells.axes:
        points, counts = _spread(points, counts, widths, facts, rng)
    if region.cells.axes:
        points = imputed(points, counts, laws, region, rng)
    _check_rank(points)
    if len(region.support.walls) and not region.in_support(points).all():
        facts.refuse(facts.symmetries, facts.walls, because="together they rule out some observations")
    order = rng.permutation(len(points))
    points, counts = _off_the_bounds(points[order], region), counts[order] / counts.max()
    # Kish's size: a heavy weight on one row says no more about the shape near it than a light one.
    most = max(sample.size, _LEAST_POINTS) / counts.sum() if sample.size > 2 else np.inf
    counts = counts * min(counts.sum() / (counts @ counts), most)
    # A point's stand-ins stay next to it, so that it and they are held out together.
    copies = np.concatenate([region.images(stand_in) for stand_in in _with_holes_filled(points, region)])
    kept = np.isfinite(copies[..., 0]).T
    weights = np.broadcast_to(counts[:, None] / len(region.flips), kept.shape)
    return Cloud.at(region.interior(copies.transpose(1, 0, 2)[kept]), weights[kept])


def _widths(sample: Sample, steps: Array, facts: Facts, region: Region) -> Array:
    """For each value, the width of the rounding cell that it stands for: zero if it is exact."""
    widths = np.zeros_like(sample.points)
    for axis in np.flatnonzero(region.cells.steps == 0).tolist():
        free = ~np.isin(sample.points[:, axis], region.cells.places(axis))
        values, position, rows = np.unique(sample.points[free, axis], return_inverse=True, return_counts=True)
        if steps[axis]:
            widths[free, axis] = steps[axis]
        elif len(values) > 1:
            totals = np.bincount(
                position, (sample.counts if sample.repeats is None else sample.repeats)[free]
            )
            widths[free, axis] = _tie_widths(values, totals, rows)[position]
        else:
            widths[free, axis] = _stated_scale(facts, axis, values[0])
    return widths


def _tie_widths(values: Array, totals: Array, rows: Array) -> Array:
    """Off a lattice, a tie reaches towards its nearer neighbour, and a heap as far as its share needs."""
    gaps = np.diff(values)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    heaped = (totals >= 5 * np.median(totals)) & (totals >= 0.02 * totals.sum())
    spread = np.subtract(*np.quantile(values, [0.75, 0.25]))
    return np.maximum(nearest * (rows > 1), heaped * spread * totals / totals.sum() / 2)


def _stated_scale(facts: Facts, axis: int, value: float) -> float:
    """A width for a constant column, from a variance, or from the distance to a bound or a kink."""
    for statistic in facts.statistics:
        limits = [limit for limit in (statistic.lower, statistic.upper) if 0 < limit < np.inf]
        if limits and statistic.kind == CentralProduct((axis, axis)):
            return np.sqrt(12 * limits[0])
    kinks = [plane[-1] / plane[axis] for stated in facts.statistics for plane in stated.kinks if plane[axis]]
    distances = np.abs(np.array([facts.lower[axis], facts.upper[axis], *kinks]) - value)
    distances = distances[np.isfinite(distances) & (distances > 0)]
    if not len(distances):
        raise InputError(
            f"every value in column {axis} is {value:g}, and one sample value gives no scale: "
            "drop the column, pass resolution=, or add a Variance or a Support"
        )
    return 2 * distances.min()


def _spread(
    points: Array, counts: Array, widths: Array, facts: Facts, rng: np.random.Generator
) -> tuple[Array, Array]:
    """One copy of a row for each count, spread over the row's cell."""
    wanted = np.clip(counts.sum(), _LEAST_POINTS + 2 * points.shape[1], _MOST_COPIES)
    copies = np.ceil(counts * wanted / counts.sum() - 1e-9).clip(1).astype(int)
    points, widths, counts = (np.repeat(part, copies, axis=0) for part in (points, widths, counts / copies))
    lower = np.maximum(points - widths / 2, facts.lower)
    upper = np.minimum(points + widths / 2, facts.upper)
    moved = points.copy()
    for axis in np.flatnonzero(widths.any(axis=0)):
        moved[:, axis] = lower[:, axis] + (upper - lower)[:, axis] * _fractions(
            points[:, axis], widths[:, axis], counts, rng
        )
    return np.where(facts.allows(moved)[:, None], moved, points), counts


def _fractions(column: Array, widths: Array, counts: Array, rng: np.random.Generator) -> Array:
    """Evenly spaced places in each cell, in random order, tilted so that the cells do not form steps."""
    values, first, position, sizes = np.unique(column, True, True, True)
    ranks = np.argsort(np.lexsort([rng.random(len(column)), position])) - (np.cumsum(sizes) - sizes)[position]
    even = (ranks + np.where(sizes[position] > 1, 0.5, rng.random(len(column)))) / sizes[position]
    totals = np.bincount(position, counts)
    rises = np.pad(np.diff(totals) * (np.diff(values) < 1.5 * widths[first][1:]), 1)
    agree = rises[1:] * rises[:-1] > 0
    slope = np.clip(agree * (rises[1:] + rises[:-1]) / (2 * totals), -1.5, 1.5)[position]
    # The quantile of the density 1 + slope * (t - 1/2) on [0, 1].
    return 2 * even / (1 - slope / 2 + np.sqrt((1 - slope / 2) ** 2 + 2 * slope * even))


def _check_rank(points: Array) -> None:
    count, dimension = points.shape
    if count <= dimension:
        raise InputError(
            f"{count} distinct observations cannot fill {dimension} dimensions: each observation is a row, "
            "so transpose the data if they have shape (d, n); otherwise add rows or pass resolution="
        )
    centred = points - np.median(points, axis=0)
    if not np.ptp(centred, axis=0).all():
        raise InputError("resolution is below the precision of the values themselves")
    # Rows of (1, x) are scaled to one length, which keeps the rank and stops an outlier from hiding it.
    rows = np.column_stack([centred / np.quantile(np.abs(centred), 0.9, axis=0).clip(1e-300), np.ones(count)])
    _, singular, directions = np.linalg.svd(rows / np.abs(rows).max(axis=1)[:, None], full_matrices=False)
    if singular[-1] < 1e-6 * singular[0]:
        columns = np.flatnonzero(np.abs(directions[-1, :-1]) > 1e-3).tolist()
        raise InputError(
            f"columns {columns} are collinear, so the data have no density: drop one, or pass resolution="
        )


def _off_the_bounds(points: Array, region: Region) -> Array:
    """Move the points on a bound or a wall up to halfway to the nearest one off it."""
    points, support = points.copy(), region.support
    for column, *bounds in zip(points.T, support.lower, support.upper, strict=True):
        for bound in bounds:
            if (on := column == bound).any():
                nearest = column[~on][np.abs(column[~on] - bound).argmin()]
                column[on] += (nearest - bound) * _halfway(on)
    for wall in support.walls:
        room, middle = wall[-1] - points @ wall[:-1], points.mean(axis=0)
        if (on := room <= 1e-9 * room.mean()).any():
            points[on] += (middle - points[on]) * (min(room[~on].min() / room.mean(), 1) * _halfway(on))[
                :, None
            ]
    return points


def _halfway(on: Array) -> Array:
    return np.arange(1, on.sum() + 1) / (on.sum() + 1) / 2


def _with_holes_filled(points: Array, region: Region) -> list[Array]:
    """The points, and their reflections in the faces of each hole; NaN where they do not land in it.

    The flow then has no cliff to smooth over at a hole's edge, and the hole is cut out afterwards.
    """
    copies = [points]
    for corners in region.support.holes:
        is_face = (corners > region.support.lower) & (corners < region.support.upper)
        for side, axis in np.argwhere(is_face):
            image = points.copy()
            image[:, axis] = 2 * corners[side, axis] - points[:, axis]
            depths = np.where(is_face, (image[:, None] - corners) * [[1], [-1]], np.inf)
            lands = (depths.min(axis=(1, 2)) == depths[:, side, axis]) & (depths[:, side, axis] > 0)
            copies.append(np.where((lands & region.in_support(image))[:, None], image, np.nan))
    return copies
