"""Averages of candidate densities: over their parameters, and over the candidates by their evidence."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from episplines.inputs import Array
from episplines.pilots.fading import log_total, ramp, shares
from episplines.pilots.line.hints import Hints
from episplines.pilots.line.laplace import Posterior
from episplines.pilots.line.learned import LEARNED
from episplines.pilots.line.mixtures import Mixtures

NEGLIGIBLE = -5.0, -3.0  # a candidate fades out as its log weight falls this far behind the leader's
DESIGN_SIZE = 16
MAX_LOG_RATIO = 1.5  # importance ratios are capped, so that no single draw decides
PROPOSALS = 3  # for each random draw that is kept
LEANINGS = [trait + case for case in ("", ", when hidden") for trait in ("width", "tail weight")]
# An average over widely different scales has a heavier tail than any of its members.
LEANINGS += ["odd width, when hidden", "odd width, when hidden and light"]
_LEANINGS = np.array([LEARNED[f"leaning: {name}"] for name in LEANINGS])
_TO_TRAITS = np.array([[1, -1], [0, 0.5]])


@dataclass(frozen=True, eq=False)
class Average:
    """The candidates that matter, each a row of a posterior, and a few densities that stand for each.

    `masses` is (members, points, bins), and `log_weights` (members, points) adds up to the evidence.
    """

    members: list[tuple[Posterior, int]]
    log_weights: Array
    masses: Array
    hints: Hints

    @classmethod
    def of(cls, posteriors: list[Posterior], hints: Hints, sampled: bool = False) -> Average:
        """Integrate over the parameters: on a fixed design if `sampled`, or else by Laplace's method."""
        standings = [p.log_evidence + hints.log_plausibility(p.masses) for p in posteriors]
        best = max(standing.max() for standing in standings)
        members, log_weights, masses = [], [], []
        for posterior, standing in zip(posteriors, standings, strict=True):
            presence = ramp(standing - best, *NEGLIGIBLE)
            rows = presence.nonzero()[0]
            if not len(rows):
                continue
            members += [(posterior, row) for row in rows.tolist()]
            if sampled:
                noise = np.concatenate([_design(posterior.modes.shape[1])] * len(rows))
                found, logs = _importance(posterior, rows.repeat(DESIGN_SIZE), noise, hints)
                logs = logs.reshape(len(rows), -1) + posterior.log_evidence[rows, None] - np.log(DESIGN_SIZE)
            else:
                kind, logs = posterior.candidates, standing[rows, None]
                found = (
                    kind.predictive(posterior, rows) if isinstance(kind, Mixtures) else posterior.masses[rows]
                )
            log_weights.append(logs + np.log(presence[rows, None]))
            masses.append(found.reshape(*logs.shape, -1))
        return cls(members, np.concatenate(log_weights), np.concatenate(masses), hints)

    @cached_property
    def _log_totals(self) -> Array:
        return log_total(self.log_weights)

    @cached_property
    def log_evidence(self) -> float:
        """The evidence for all the members together."""
        return float(log_total(self._log_totals))

    @cached_property
    def weights(self) -> Array:
        """The members' posterior probabilities."""
        return np.exp(self._log_totals - self.log_evidence)

    @property
    def leader(self) -> tuple[Posterior, int]:
        """The member of most weight."""
        return self.members[self.weights.argmax()]

    def traits(self) -> tuple[Array, Array]:
        """For each density, its log mean height, and the traits that `LEANINGS` names."""
        likelihood = self.members[0][0].likelihood
        x, masses = likelihood.grid.x, self.masses
        x = x - x[likelihood.rough.argmax()]
        distance = np.abs(x - likelihood.rough @ x)
        distance /= likelihood.rough @ distance
        # The log of the mean distance is the width; its excess in the root mean square is the tail's weight.
        traits = np.log(masses.reshape(-1, len(x)) @ np.array([distance, distance**2]).T) @ _TO_TRAITS
        weights = shares(self.log_weights.ravel())
        traits -= weights @ traits
        traits /= np.sqrt(1 + weights @ traits**2)
        hidden = 1 - (1 - likelihood.censored) * (likelihood.visibility[0] + likelihood.visibility[-1]) / 2
        # Bounded, or a member that is most unlikely would decide by being far narrower than the rest.
        # Where all is guesswork, to lean would be to bias the extrapolation.
        oddness, traits = hidden * traits[:, :1] ** 2, np.tanh(traits) * (1 - hidden**8)
        traits = np.concatenate([traits, hidden * traits, oddness, self.hints.is_light * oddness], axis=1)
        height = np.log(masses**2 @ (likelihood.grid.widths.min() / likelihood.grid.open_widths))
        return height, traits.reshape(*height.shape, -1)

    @cached_property
    def estimate(self) -> Array:
        """The bin probabilities that do best when errors are judged in relative terms.

        Squared error grows with the true density's height, and errors in quantiles with its width, so
        the best estimate is a posterior mean that leans away from both.
        """
        height, traits = self.traits()
        caution = LEARNED["leaning: height"] * min(self.members[0][0].likelihood.known / 10, 1)
        logs = self.log_weights + caution * height
        logs += (self._log_totals - log_total(logs))[:, None]
        logs += traits @ _LEANINGS
        return shares(logs.ravel()) @ self.masses.reshape(logs.size, -1)

    def draw(self, chosen: Array, rng: np.random.Generator, heat: float = 1.0) -> Array:
        """Bin probabilities from the posterior of each `chosen` member, by importance resampling."""
        drawn = np.empty((len(chosen), self.masses.shape[-1]))
        for posterior in dict.fromkeys(posterior for posterior, _ in self.members):
            rows = np.array([row if owner is posterior else -1 for owner, row in self.members])[chosen]
            wanted = (rows >= 0).nonzero()[0]
            if not len(wanted):
                continue
            rows = rows[wanted].repeat(PROPOSALS)
            noise = rng.standard_normal((len(rows), posterior.modes.shape[1]))
            masses, log_ratios = _importance(posterior, rows, noise, self.hints, heat)
            # Each draw picks among all the proposals for its own member.
            odds = np.where(rows[::PROPOSALS, None] == rows, log_ratios.clip(-300), -np.inf)
            drawn[wanted] = masses[
                (shares(odds).cumsum(axis=1) > rng.random((len(wanted), 1))).argmax(axis=1)
            ]
        return drawn


def _importance(
    posterior: Posterior, rows: Array, noise: Array, hints: Hints, heat: float = 1.0
) -> tuple[Array, Array]:
    """Bin probabilities of draws from the normal approximation, and the log ratios of the posterior to it."""
    value, masses = posterior.weigh(
        posterior.modes.take(rows, 0) + heat**0.5 * (noise[:, None] @ posterior.roots.take(rows, 0))[:, 0],
        rows,
    )
    log_ratios = np.minimum(
        (value - posterior.peaks[rows]) / heat + np.vecdot(noise, noise) / 2, MAX_LOG_RATIO
    )
    return masses, log_ratios + hints.log_plausibility(masses)


@cache
def _design(size: int) -> Array:
    """A stand-in for standard normal draws of a family's four parameters, with their mean and covariance.

    Mirroring a family turns the signs of its first and last parameters, and leaves this set as it is.
    """
    count = DESIGN_SIZE // 4
    order = np.arange(count)
    turn, radius = (
        (order * (5**0.5 - 1) / 2 + 0.3) % 1 * np.pi / 2,
        np.sqrt(-2 * np.log((order + 0.5) / count)),
    )
    points = np.random.default_rng(0).standard_normal((count, 4))
    points[:, :2] = radius[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    for pair in [0, 3], [1, 2]:
        points[:, pair] = np.linalg.qr(points[:, pair])[0] * count**0.5
    points = np.vstack([points, points * [-1, 1, 1, -1]])
    return np.pad(np.vstack([points, -points]), ((0, 0), (0, size - 4)))
