"""The likelihood of a sample, reduced to the grid so that its cost does not grow with the sample."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import log10

import numpy as np

from episplines.constraints.facts import Facts
from episplines.inputs import Array
from episplines.numerics.vectors import mid_levels
from episplines.observations.sample import Sample, Spans
from episplines.observations.ties import untie
from episplines.pilots.line.grid import Grid, split_counts
from episplines.pilots.line.learned import LEARNED, prior_terms
from episplines.pilots.line.outline import Outline

MAX_SPANS = 300
MAX_POOLED = 200_000  # more distinct spans than this would take the faint pattern of their pools for detail
TINY = 1e-200
ATOM_SPREAD = 2.0  # the prior deviation of an atom's log odds


@dataclass(frozen=True, eq=False)
class Likelihood:
    """counts @ log(p) + span_counts @ log(spans @ p), for the probabilities p of the bins and atoms.

    Censored and noisy values are spans, and so are truncation windows, with negative counts. `rough`
    shows where the `known` values lie that were seen closely, and sums to one. Each candidate has
    `extras` parameters beside its own: one for each permitted jump, then the atoms' log odds against
    the curve, which are measured from `odds`. `clarity` is the chance that a value in a bin escapes
    censoring.
    """

    grid: Grid
    counts: Array
    spans: Array
    span_counts: Array
    size: float
    rough: Array
    known: float
    odds: Array
    clarity: Array

    @classmethod
    def of(cls, sample: Sample, outline: Outline, grid: Grid, facts: Facts) -> Likelihood:
        """Bin a sample."""
        size, bins, places = sample.size, len(grid.x), sample.atom_places
        kept, spread = untie(sample, facts)
        counts = grid.tally(kept.points, kept.counts)
        if sample.is_exact and not len(spread.counts) and not len(places):
            return cls(
                grid, counts, np.empty((0, bins)), places, size, counts / size, size, places, np.ones(bins)
            )
        narrow, shares, repeats = _bin_spans(spread, grid, grid.widths / grid.widths.sum(), places[:0])
        shares *= grid.open_widths
        counts = counts + narrow + (repeats / shares.sum(axis=1)) @ shares
        rough = grid.tally(outline.points, outline.counts) if not sample.is_exact else counts
        rough = rough / rough.sum()
        narrow, seen, repeats = _bin_spans(kept.intervals, grid, rough, places)
        windows, window_counts = _cover(sample.windows, grid, rough, places)
        # A beta prior on the share that the windows show: as if a few values had been seen through none.
        window_counts = window_counts * size / (size + LEARNED["unhidden values"])
        blocks = [(seen, repeats), (windows, -window_counts)]
        blocks.append((np.eye(len(places), bins + len(places), bins), sample.atom_counts))
        if sample.noise:
            noise = sample.noise.pooled
            kernel = np.hstack([noise.kernel(grid.x, grid.edges), noise.kernel(places)])
            blocks.append((kernel / (kernel.max(axis=1, keepdims=True) + TINY), noise.counts))
        spans, span_counts = (np.concatenate(part) for part in zip(*blocks, strict=True))
        # An atom starts with half of each closed span that holds it, or of what lies beyond the last value.
        closed = sample.intervals.counts * np.isfinite(sample.intervals.upper - sample.intervals.lower)
        doubtful = closed @ _holds(sample.intervals, places) + np.isinf(places) * size * outline.hidden[1]
        if sample.noise:  # these spans hold the true value about a third of the time
            located = Spans(*sample.noise.located())
            doubtful += (
                2 * located.counts @ ((located.lower[:, None] <= places) & (places <= located.upper[:, None]))
            )
        held = sample.atom_counts + doubtful / 2 + 0.5
        # Who says that some never fail expects the test to have shown a fair share of those that do.
        running = size * outline.hidden[1]
        held += np.isposinf(places) * max(running / 2 - (size - running) / 2, 0)
        odds = np.log(held / max(size - held.sum(), 0.5))
        trust = MAX_POOLED / max(len(sample.intervals.counts), MAX_POOLED)
        counts, span_counts = trust * (counts + narrow), trust * span_counts
        return cls(
            grid,
            counts,
            spans,
            span_counts,
            trust * size,
            rough,
            trust * outline.size,
            odds,
            outline.clarity(grid.x),
        )

    @property
    def is_costly(self) -> bool:
        """Whether there are so many spans that each step is slow, and the search must be kept short."""
        return len(self.spans) > MAX_SPANS / 4

    @cached_property
    def censored(self) -> float:
        """About the share of the values that are known only to lie beyond a point."""
        return max(1 - self.known / self.size, 0) * bool(self.clarity.min() < 1)

    @cached_property
    def _counted(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def extras(self) -> int:
        """The number of parameters that every candidate has beside its own."""
        return len(self.grid.steps) + len(self.odds)

    @cached_property
    def levels(self) -> Array:
        """A rough cdf on the grid, strictly between 0 and 1: a few steps toward Turnbull's estimate."""
        masses = self.rough
        if len(self.spans):
            bins, unseen = len(masses), max(self.size - self.known, 0) / self.size
            masses = np.append(masses * (1 - unseen), np.exp(self.odds) * (1 - unseen / 2))
            masses[[0, bins - 1]] += unseen / 2 * (self.grid.open_widths == self.grid.widths)[[0, -1]]
            counts = np.maximum(self.span_counts, 0)
            for _ in range(6):
                masses = masses * ((counts / (self.spans @ masses + TINY)) @ self.spans)
                masses[:bins] += self.counts + self.rough
            masses = masses[:bins] / masses[:bins].sum()
        return (self.size * mid_levels(masses) + 0.125) / (self.size + 0.25)

    @cached_property
    def visibility(self) -> Array:
        """For each bin, the share of the observations whose truncation windows would have shown it."""
        return 1 + np.minimum(self.span_counts, 0) @ (1 - self.spans[:, : len(self.counts)]) / self.size

    @cached_property
    def amounts(self) -> Array:
        """How many times a learned constant counts: once, by the share censored, or by decades of size."""
        return np.array([1, self.censored, min(max(log10(self.known) - 2, -1), 1)])

    def log_priors(self, tags: list[tuple[str, ...]]) -> Array:
        """For each candidate, the sum of the learned constants that it names."""
        return prior_terms(tuple(tags)) @ self.amounts

    def sight(self, masses: Array) -> Array:
        """Rows of bin probabilities, weighed by the chance that a value there is seen closely."""
        seen = masses * self.clarity
        return seen / seen.sum(axis=1, keepdims=True)

    def atoms(self, extras: Array) -> Array:
        """The atoms' masses, for each row of parameters."""
        odds = np.exp(self.odds + ATOM_SPREAD * extras[:, len(self.grid.steps) :])
        return odds / (1 + odds.sum(axis=1, keepdims=True))

    def _joint(self, masses: Array, extras: Array) -> Array:
        if not len(self.odds):
            return masses
        atoms = self.atoms(extras)
        return np.hstack([masses * (1 - atoms.sum(axis=1, keepdims=True)), atoms])

    def weigh(self, log_shapes: Array, extras: Array) -> tuple[Array, Array]:
        """The log-likelihood and the curve's bin probabilities, for rows of unnormalised log densities."""
        if jumps := len(self.grid.steps):
            log_shapes = log_shapes + extras[:, :jumps] @ self.grid.steps
        log_density = log_shapes - log_shapes.max(axis=1, keepdims=True)
        masses = np.exp(np.maximum(log_density, -200))
        total = masses @ self.grid.open_widths
        masses *= self.grid.open_widths / total[:, None]
        if len(self.odds):
            total /= np.maximum(1 - self.atoms(extras).sum(axis=1), TINY)
        value = log_density @ self.counts - np.log(total) * self._counted
        if len(self.spans):
            value += np.log(self._joint(masses, extras) @ self.spans.T + TINY) @ self.span_counts
        return value, masses

    def completed(self, masses: Array, extras: Array) -> Array:
        """The counts that each bin is expected to hold, given the sample and one model of it."""
        if not len(self.spans):
            return self.counts
        joint = self._joint(masses[None], extras[None])[0]
        rates = self.span_counts / (joint @ self.spans.T + TINY)
        # Each truncated value stands for others that fell outside its window.
        shared = joint * (
            np.maximum(rates, 0) @ self.spans + np.minimum(rates, 0) @ np.minimum(self.spans - 1, 0)
        )
        return self.counts + shared[: len(self.counts)]

    def derivatives(self, masses: Array, scores: Array, extras: Array) -> tuple[Array, Array]:
        """The gradient and the information, given d log density / d own parameters as (rows, p, bins)."""
        if len(self.grid.steps):
            scores = np.hstack([scores, np.tile(self.grid.steps, (len(masses), 1, 1))])
        scores = scores - scores @ masses[:, :, None]
        if not len(self.spans):
            return scores @ self.counts, (scores * (self.size * masses[:, None])) @ scores.mT
        bins, masses = len(self.counts), self._joint(masses, extras)
        if atoms := len(self.odds):
            scores = np.pad(scores, ((0, 0), (0, atoms), (0, atoms)))
            scores[:, -atoms:] = ATOM_SPREAD * (np.eye(atoms, bins + atoms, bins) - masses[:, bins:, None])
        chances = masses @ self.spans.T + TINY
        unseen = self.size - self._counted - self.span_counts.sum()
        shared = masses * ((self.span_counts / chances) @ self.spans + unseen)
        gradient = (scores @ shared[..., None])[..., 0] + scores[..., :bins] @ self.counts
        # Louis's formula: the information of the complete data, less that of what is missing.
        weighted = (scores * masses[:, None]).reshape(-1, masses.shape[1])
        means = (weighted @ self.spans.T).reshape(*scores.shape[:2], -1) / chances[:, None]
        net = self.size * masses - shared
        information = (scores * net[:, None]) @ scores.mT + (means * self.span_counts) @ means.mT
        with suppress(np.linalg.LinAlgError):  # it is usually positive, which is far quicker to confirm
            np.linalg.cholesky(information + 1e-9 * np.eye(information.shape[1]))
            return gradient, information
        values, vectors = np.linalg.eigh(information)
        return gradient, (vectors * np.abs(values[:, None])) @ vectors.mT


def _bin_spans(spans: Spans, grid: Grid, rough: Array, places: Array) -> tuple[Array, Array, Array]:
    """The tally of the spans narrower than a bin, which are as good as points; the cover of the others."""
    lower, upper, counts = spans
    narrow = (grid.position(upper) - grid.position(lower) < 1) & np.isfinite(upper - lower)
    narrow &= ~_holds(spans, places).any(axis=1)
    tally = grid.tally((lower[narrow] + upper[narrow]) / 2, counts[narrow])
    wide = ~narrow & (counts > 0)
    return tally, *_cover(Spans(lower[wide], upper[wide], counts[wide]), grid, rough, places)


def _holds(spans: Spans, places: Array) -> Array:
    return (spans.lower[:, None] < places) & (places <= spans.upper[:, None])


def _cover(spans: Spans, grid: Grid, rough: Array, places: Array) -> tuple[Array, Array]:
    """The share of each bin and each atom that each span covers, and its count.

    Too many spans are pooled with those that end near them. The chance that a value falls in a pool
    is the mean of its spans' covers, once each is weighed against its own chance of holding a value,
    for which `rough` stands in. Any other mean would show in the fit as a comb.
    """
    size, held = len(grid.knots), _holds(spans, places)
    if not len(held):
        return np.empty((0, size + len(places))), spans.counts
    lower = np.minimum(grid.position(spans.lower), size - 2)
    upper = np.clip(grid.position(spans.upper), lower + 1e-6, size - 1)
    if len(lower) <= MAX_SPANS:
        return np.hstack([grid.shares_below(upper) - grid.shares_below(lower), held]), spans.counts
    pairs, pair_of = np.unique(lower.astype(int) * size + upper.astype(int), return_inverse=True)
    for step in range(1, size):
        pools, pool_of = np.unique(pairs // size // step * size + pairs % size // step, return_inverse=True)
        if len(pools) <= MAX_SPANS:
            break
    starts, cells = pool_of[pair_of] * size, len(pools) * size
    below = grid.shares_below(np.arange(size))
    chances = np.diff(np.interp([lower, upper], np.arange(size), below @ rough), axis=0)[0]
    weights = spans.counts / (chances + 1e-6)
    ends = split_counts(starts + upper, weights, cells) - split_counts(starts + lower, weights, cells)
    atoms = [np.bincount(pool_of[pair_of], weights * column) for column in held.T]
    covers = np.maximum(np.column_stack([ends.reshape(-1, size) @ below, *atoms]), TINY)
    return covers / covers.max(axis=1, keepdims=True), np.bincount(pool_of[pair_of], spans.counts)
