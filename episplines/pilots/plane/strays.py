"""Parting the bulk of a sample from its strays: lone points so far out that no smooth model serves both."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from episplines.inputs import Array
from episplines.numerics.frame import Frame
from episplines.observations.cloud import Cloud, moments, robust_moments, whitening
from episplines.pilots.fading import ramp

_STRAYING = 12.0, 24.0
"""Robust deviations between which a lone point becomes a stray."""
_COMPANY = 4.0, 8.0
"""Numbers of neighbours between which far points become a cluster, which is for the models to describe."""
_RESOLVED = 200.0, 500.0
"""Robust deviations between which a mesh that also resolves the bulk stops resolving such a cluster."""
_BLUR = 0.3
"""A lone stray's deviation as a share of its distance: about the narrowest hump that the mesh can follow."""


@dataclass(frozen=True, eq=False)
class Bulk:
    """Points with `counts`, of which leaving one observation out takes `own`.

    `outline` has the same points, drawn toward the centre as far as they stray, so its range never jumps.
    """

    points: Array
    counts: Array
    own: Array
    outline: Array

    @cached_property
    def size(self) -> float:
        """The number of observations."""
        return float(self.counts.sum())

    @cached_property
    def frame(self) -> Frame:
        """Robust standard scores."""
        return whitening(*robust_moments(self.points, self.counts))

    def frame_for(self, t: Array) -> Frame:
        """Standard scores for the same points in other coordinates."""
        return whitening(*moments(t, self.counts))


@dataclass(frozen=True, eq=False)
class Strays:
    """Each stray's count, and the mean and covariance of the hump that holds its mass."""

    counts: Array
    means: Array
    covariances: Array


def parted(cloud: Cloud, centre: Array, covariance: Array) -> tuple[Bulk, Strays]:
    """The bulk and the strays, given robust moments. A point on the way out counts partly as each."""
    offsets = cloud.points - centre
    distances = np.hypot(*whitening(centre, covariance).to_frame(cloud.points).T)
    straying = ramp(distances, *_STRAYING)
    far = np.flatnonzero(straying)
    widths = np.hypot(_BLUR * offsets[far], np.sqrt(np.diag(covariance)))
    squares = sum(
        ((at[far, None] - at) / width[:, None]) ** 2 for at, width in zip(offsets.T, widths.T, strict=True)
    )
    company = np.maximum(np.exp(-squares / 2) @ cloud.counts, 1)
    straying[far] *= 1 - ramp(company, *_COMPANY) * (1 - ramp(distances[far], *_RESOLVED))
    blurs = _BLUR * np.maximum(company**-0.2, 0.4)[:, None] * offsets[far]
    strays = Strays(
        (cloud.counts * straying)[far], cloud.points[far], covariance + blurs[..., None] ** 2 * np.eye(2)
    )
    staying = 1 - straying
    kept, outline = staying > 0, cloud.points - offsets * straying[:, None]
    return Bulk(
        cloud.points[kept], (cloud.counts * staying)[kept], (cloud.own * staying)[kept], outline[kept]
    ), strays
