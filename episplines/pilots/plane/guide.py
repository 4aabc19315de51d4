"""The density that shows a 2-D fit where to put its mesh and what to stay near."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from episplines.constraints import records
from episplines.inputs import Array
from episplines.observations.cloud import Cloud, robust_moments, whitening


@dataclass(frozen=True, eq=False)
class Guide:
    """A roughly normalised `logpdf`, a `cloud` that shows where it lives, and its robust moments.

    `nodes` gives a rough quadrature: points and their probabilities. `freedom` is about how many parameters
    were fitted to make it, and `smoothing` its surface's weight.
    """

    logpdf: Callable[[Array], Array]
    nodes: Callable[[], tuple[Array, Array]]
    cloud: Cloud
    mean: Array
    covariance: Array
    description: str
    freedom: float = 5.0
    smoothing: float = 0.0

    def mirrored(self, symmetry: records.Symmetry) -> Guide:
        """An even mixture with its mirror image."""

        def logpdf(x: Array) -> Array:
            return np.logaddexp(self.logpdf(x), self.logpdf(symmetry.mirror(x))) - np.log(2)

        def nodes() -> tuple[Array, Array]:
            points, masses = self.nodes()
            return np.concatenate([points, symmetry.mirror(points)]), np.tile(masses / 2, 2)

        points, counts = self.cloud.points, self.cloud.counts
        cloud = Cloud(np.concatenate([points, symmetry.mirror(points)]), np.tile(counts / 2, 2))
        return self.changed(logpdf, nodes, cloud)

    def changed(
        self, logpdf: Callable[[Array], Array], nodes: Callable[[], tuple[Array, Array]], cloud: Cloud
    ) -> Guide:
        """Another density under the same description, with the moments of its own `cloud`."""
        mean, covariance = robust_moments(cloud.points, cloud.counts)
        return replace(self, logpdf=logpdf, nodes=nodes, cloud=cloud, mean=mean, covariance=covariance)


def rough_guide(cloud: Cloud) -> Guide:
    """A broad hump over the sample: only a start, for fits that use the likelihood itself."""
    frame = whitening(*cloud.moments)

    def logpdf(x: Array) -> Array:
        return np.log(frame.area / 0.96) - 2 * np.sqrt(1 + np.sum(frame.to_frame(x) ** 2, axis=1))

    return Guide(
        logpdf,
        lambda: (cloud.points, cloud.counts / cloud.size),
        cloud,
        *cloud.moments,
        "penalised likelihood",
    )
