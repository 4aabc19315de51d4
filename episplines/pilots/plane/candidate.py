"""What each of the pilot's models hands to the average."""

from typing import NamedTuple, Protocol

from episplines.inputs import Array
from episplines.pilots.fading import ramp

_LEAST_SHARE = 0.015


class Part(Protocol):
    """A density on the support."""

    def logpdf(self, x: Array) -> Array: ...

    def nodes(self) -> tuple[Array, Array]:
        """A rough quadrature: (m, 2) points and their probabilities."""


class Candidate(NamedTuple):
    """A fitted model of some `kind`, and its `share` of that kind's prior.

    `fitted` is its log-likelihood, and `optimism` how much of that leaving each point out takes away.
    """

    kind: str
    part: Part
    fitted: float
    optimism: float
    share: float = 1.0
    smoothing: float = 0.0


def pruned(shares: Array) -> Array:
    """`shares` with those that hardly matter faded to zero, so that they need not be evaluated."""
    kept = shares * ramp(shares / shares.max(), _LEAST_SHARE, 4 * _LEAST_SHARE)
    return kept / kept.sum()
